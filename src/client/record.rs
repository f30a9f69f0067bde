//! Adds each step's result to the history of the actors that moved.

use bevy::prelude::*;

use super::{
    frames::{Frames, ride_of},
    history::History,
    proxy_state::{Follow, Follower},
    snapshot_buffer::Track,
};
use crate::{
    actor::{dirty::Stirring, origin::OriginShifted},
    physics::live::Physics,
    simulation::character::motion::CharacterMotion,
};

pub(crate) fn record(
    stirring: Res<Stirring>,
    physics: Physics,
    frames: Frames,
    mut actors: Query<(
        &Track,
        &mut Follower,
        &mut History,
        Option<&CharacterMotion>,
    )>,
) {
    for &actor in &stirring.moved {
        if let Ok((track, mut follower, mut history, motion)) = actors.get_mut(actor)
            && matches!(follower.follow, Follow::Body(_) | Follow::Character)
            && let Some(body) = physics.body(actor)
        {
            let ride = ride_of(&frames, track, motion);
            history.push(frames.clock.tick(), body.state(), ride);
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
