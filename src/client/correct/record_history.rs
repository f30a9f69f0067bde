//! Adds each step's result to the history of the actors that moved.

use bevy::prelude::*;

use crate::actor::plan::{Mover, Plan};
use crate::actor::{dirty::DirtyActors, origin::OriginShifted};
use crate::client::{history::History, proxy_state::ProxyState};
use crate::client::{sampler::Sampler, snapshot_buffer::SnapshotBuffer};
use crate::physics::live::Physics;
use crate::simulation::character::motion::CharacterMotion;

pub(crate) fn record_step(
    dirty: Res<DirtyActors>,
    physics: Physics,
    sampler: Sampler,
    mut actors: Query<(
        &SnapshotBuffer,
        (&Plan, &mut ProxyState),
        &mut History,
        Option<&CharacterMotion>,
    )>,
) {
    for &actor in &dirty.moved {
        if let Ok((buffer, (plan, mut proxy), mut history, motion)) = actors.get_mut(actor)
            && plan.mover.is_simulated()
            && let Some(body) = physics.body(actor)
        {
            let motion = motion.filter(|_| {
                plan.mover == Mover::Character || plan.mover == Mover::Lent && !body.is_dynamic()
            });
            let ride = sampler.ride_of(buffer, motion);
            history.push(sampler.clock.tick(), body.state(), ride, sampler.timestep());
            proxy.on_ride(ride);
        }
    }
}

/// Applies an origin shift to the stored world-space states.
pub(crate) fn shift(shift: On<OriginShifted>, mut actors: Query<(&mut History, &mut ProxyState)>) {
    for (mut history, mut proxy) in &mut actors {
        history.shift(-shift.by);
        proxy.on_origin_shifted(shift.by);
    }
}
