//! Adds each step's result to the history of the actors that moved.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{
    frames::{Frames, ride_of},
    history::History,
    proxy_state::{Follow, Follower},
    snapshot_buffer::Track,
};
use crate::{
    actor::{dirty::Moved, origin::OriginShifted},
    physics::scene::{self, Physics},
    simulation::character::motion::CharacterMotion,
};

pub(crate) fn record(
    moved: Res<Moved>,
    physics: Physics,
    frames: Frames,
    mut actors: Query<(
        &RapierRigidBodyHandle,
        &Track,
        &mut Follower,
        &mut History,
        Option<&CharacterMotion>,
    )>,
) {
    let Some((bodies, ..)) = physics.get() else {
        return;
    };
    for &actor in &moved.actors {
        if let Ok((handle, track, mut follower, mut history, motion)) = actors.get_mut(actor)
            && matches!(follower.follow, Follow::Body(_) | Follow::Character)
            && let Some(body) = scene::body_of(bodies, actor, handle)
        {
            let ride = ride_of(&frames, track, motion);
            history.push(
                frames.clock.tick(),
                scene::state_of(body),
                ride.map(|ride| (ride.frame, ride.state)),
            );
            follower.ride = ride.map(Box::new);
        }
    }
}

pub(crate) fn shift(shift: On<OriginShifted>, mut actors: Query<(&mut History, &mut Follower)>) {
    for (mut history, mut follower) in &mut actors {
        history.shift(-shift.by);
        if let Some(ride) = &mut follower.ride {
            ride.state.position -= shift.by;
        }
    }
}
