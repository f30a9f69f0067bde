//! Samples reference frames (the actors that others ride on) at any tick.

use std::time::Duration;

use bevy::{ecs::system::SystemParam, prelude::*};

use super::{link::stream::SnapshotStream, proxies::Proxies, snapshot_buffer::SnapshotBuffer};
use crate::actor::origin::WorldOrigin;
use crate::core::{
    correction::Correction,
    motion::state::RigidBodyState,
    settings::{ActorOverride, or_shared},
    time::clock::{ActorClock, Tick, TickTime},
};
use crate::simulation::character::motion::CharacterMotion;
use crate::smoothing::time::Delays;
use crate::wire::state::{Meta, Mode, Packed};

/// Samples reference frames from their snapshot buffers, which is also where the client shows them.
#[derive(SystemParam)]
pub(crate) struct Frames<'w, 's> {
    pub proxies: Res<'w, Proxies>,
    pub stream: Res<'w, SnapshotStream>,
    pub delays: Res<'w, Delays>,
    pub clock: Res<'w, ActorClock>,
    pub origin: Res<'w, WorldOrigin>,
    time: Res<'w, Time<Fixed>>,
    correction: Res<'w, Correction>,
    buffers: Query<
        'w,
        's,
        (
            &'static SnapshotBuffer,
            Option<&'static ActorOverride<Correction>>,
        ),
    >,
}

/// A rider's reference frame, and the state in which it was sampled.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ride {
    pub frame: Entity,
    moment: TickTime,
    pub state: RigidBodyState,
}

impl Frames<'_, '_> {
    pub fn timestep(&self) -> Duration {
        self.time.timestep()
    }

    /// The fixed step, in seconds.
    pub fn step(&self) -> f32 {
        self.time.timestep().as_secs_f32()
    }

    pub fn sample<'a>(
        &self,
        buffer: &'a SnapshotBuffer,
        correction: Correction,
        tick: Tick,
        moment: TickTime,
    ) -> (RigidBodyState, &'a Packed) {
        buffer.sample(correction, tick, moment, self.step(), self.origin.0)
    }

    fn at_moment(
        &self,
        frame: Entity,
        tick: Tick,
        moment: impl FnOnce(Correction) -> TickTime,
    ) -> Option<Ride> {
        let (buffer, own) = self.buffers.get(frame).ok()?;
        let correction = *or_shared(own, &self.correction);
        let moment = moment(correction);
        let (mut state, source) = self.sample(buffer, correction, tick, moment);
        // When snapshots stop and the reference frame halts, its riders must halt too.
        if self.delays.stalled > 0.0 {
            (state.linear_velocity, state.angular_velocity) = default();
        }
        (source.meta.frame.is_none() && source.meta.mode != Mode::Off).then_some(Ride {
            frame,
            moment,
            state,
        })
    }

    /// A reference frame as the client shows it on `tick`. `None` if its own pose is relative to
    /// another actor, or its movement is not replicated.
    pub fn at(&self, frame: Entity, tick: Tick) -> Option<Ride> {
        self.at_moment(frame, tick, |correction| self.delays.time(correction, tick))
    }

    /// A reference frame as the client draws it on `tick`.
    pub fn drawn(&self, frame: Entity, tick: Tick) -> Option<RigidBodyState> {
        let (buffer, own) = self.buffers.get(frame).ok()?;
        if *or_shared(own, &self.correction) != Correction::Auto {
            return Some(self.at(frame, tick)?.state);
        }
        let moment = TickTime::before(tick, self.delays.drawn(Correction::Auto, Some(frame)));
        Some(self.sample_lagged(buffer, moment).0)
    }

    /// A plain actor's state at a `moment` before the present.
    pub fn sample_lagged<'a>(
        &self,
        buffer: &'a SnapshotBuffer,
        moment: TickTime,
    ) -> (RigidBodyState, &'a Packed) {
        buffer.interpolate(moment, self.step(), self.origin.0)
    }

    /// The reference frame that a state rides on. An attached actor's parent does not count.
    pub fn ridden(&self, meta: &Meta) -> Option<Entity> {
        self.proxies.get(meta.ridden()?)
    }

    /// Converts a rider's received state to world space, and returns any other state unchanged.
    /// `None` if the reference frame has not arrived.
    pub fn to_world(
        &self,
        state: RigidBodyState,
        meta: &Meta,
        tick: Tick,
    ) -> Option<RigidBodyState> {
        if meta.frame.is_none() || meta.mode.is_attached() {
            return Some(state);
        }
        Some(state.out_of(&self.at(self.ridden(meta)?, tick)?.state))
    }

    /// The reference frame's state at the previous step, if a snapshot has changed it since `ride`.
    pub fn revised(&self, ride: &Ride) -> Option<RigidBodyState> {
        let tick = self.clock.tick();
        let moment = |correction| self.delays.time(correction, tick).step_from(ride.moment);
        Some(self.at_moment(ride.frame, tick - 1, moment)?.state)
            .filter(|state| *state != ride.state)
    }
}

/// The plain actor that a simulated actor rides after this step. A character's rules find its base,
/// while a body's comes from its newest record.
pub(crate) fn ride_of(
    frames: &Frames,
    buffer: &SnapshotBuffer,
    motion: Option<&CharacterMotion>,
) -> Option<Ride> {
    let frame = motion.map_or_else(
        || frames.ridden(&buffer.newest().meta),
        |motion| motion.base,
    )?;
    let is_plain = frames
        .buffers
        .get(frame)
        .is_ok_and(|(buffer, _)| buffer.newest().meta.mode == Mode::Plain);
    frames.at(frame, frames.clock.tick()).filter(|_| is_plain)
}
