//! Adds each step's result to the history of the actors that moved.

use bevy::prelude::*;

use crate::actor::{dirty::DirtyActors, origin::OriginShifted};
use crate::client::{
    history::History,
    lag::behind::Behind,
    proxy_state::{MovedBy, ProxyState},
    sampler::{Frames, ride_of},
    snapshot_buffer::SnapshotBuffer,
};
use crate::physics::live::Physics;
use crate::simulation::character::motion::CharacterMotion;

pub(crate) fn record_step(
    dirty: Res<DirtyActors>,
    physics: Physics,
    (frames, behind): (Frames, Res<Behind>),
    mut actors: Query<(
        &SnapshotBuffer,
        &mut ProxyState,
        &mut History,
        Option<&CharacterMotion>,
    )>,
) {
    for &actor in &dirty.moved {
        if let Ok((buffer, mut proxy, mut history, motion)) = actors.get_mut(actor)
            && proxy.is_simulated()
            && let Some(body) = physics.body(actor)
        {
            let motion = motion.filter(|_| {
                proxy.moved_by == MovedBy::Character || proxy.is_lent && !body.is_dynamic()
            });
            let ride = ride_of(&frames, buffer, motion);
            // A resting body joins the time of whatever sets it moving.
            if proxy.behind > 0 && !history.holds(frames.clock.tick() - 1 - proxy.behind) {
                proxy.behind = behind.of(actor);
            }
            history.push(
                frames.clock.tick() - proxy.behind,
                body.state(),
                ride,
                frames.timestep(),
            );
            proxy.ride = ride.map(Box::new);
        }
    }
}

/// Applies an origin shift to the stored world-space states.
pub(crate) fn shift(shift: On<OriginShifted>, mut actors: Query<(&mut History, &mut ProxyState)>) {
    for (mut history, mut proxy) in &mut actors {
        history.shift(-shift.by);
        if let Some(ride) = &mut proxy.ride {
            ride.state.position -= shift.by;
        }
    }
}
