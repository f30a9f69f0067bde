//! Finds where the actors that others ride on are, on any tick.

use std::fmt::Debug;

use bevy::{ecs::system::SystemParam, prelude::*};

use super::{proxies::Proxies, snapshot_buffer::Track, timeline::Timeline};
use crate::{
    actor::origin::WorldOrigin,
    core::{
        clock::{ActorClock, Tick, TickTime},
        correction::Correction,
        settings::{ActorOverride, or_shared},
        state::RigidBodyState,
    },
    presentation::time::Delays,
    simulation::character::motion::CharacterMotion,
    wire::state::{Head, Mode, Packed},
};

/// Where frames are, by their tracks. That is also where the client has them, or had them.
#[derive(SystemParam)]
pub(crate) struct Frames<'w, 's> {
    pub proxies: Res<'w, Proxies>,
    pub timeline: Res<'w, Timeline>,
    pub delays: Res<'w, Delays>,
    pub clock: Res<'w, ActorClock>,
    pub origin: Res<'w, WorldOrigin>,
    time: Res<'w, Time<Fixed>>,
    correction: Res<'w, Correction>,
    tracks: Query<'w, 's, (&'static Track, Option<&'static ActorOverride<Correction>>)>,
}

/// A rider's frame, as it was last thought to be.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ride {
    pub frame: Entity,
    moment: TickTime,
    pub state: RigidBodyState,
}

impl Frames<'_, '_> {
    /// The fixed step, in seconds.
    pub fn step(&self) -> f32 {
        self.time.timestep().as_secs_f32()
    }

    pub fn sample<'a>(
        &self,
        track: &'a Track,
        correction: Correction,
        tick: Tick,
        moment: TickTime,
    ) -> (RigidBodyState, &'a Packed) {
        track.sample(correction, tick, moment, self.step(), self.origin.0)
    }

    fn at_moment(
        &self,
        frame: Entity,
        tick: Tick,
        moment: impl FnOnce(Correction) -> TickTime,
    ) -> Option<Ride> {
        let (track, own) = self.tracks.get(frame).ok()?;
        let correction = *or_shared(own, &self.correction);
        let moment = moment(correction);
        let (mut state, source) = self.sample(track, correction, tick, moment);
        // What rides a halted frame must halt with it.
        if self.delays.starved > 0.0 {
            (state.linear_velocity, state.angular_velocity) = default();
        }
        (source.head.frame.is_none() && source.head.mode != Mode::Off).then_some(Ride {
            frame,
            moment,
            state,
        })
    }

    /// A free actor as the client shows it on a tick.
    pub fn at(&self, frame: Entity, tick: Tick) -> Option<Ride> {
        self.at_moment(frame, tick, |correction| self.delays.time(correction, tick))
    }

    pub fn ridden(&self, head: &Head) -> Option<Entity> {
        self.proxies
            .get(head.frame.filter(|_| !head.mode.is_attached())?)
    }

    /// A received state, out of the frame that it rides. `None` if that has not arrived.
    pub fn to_world(
        &self,
        state: RigidBodyState,
        head: &Head,
        tick: Tick,
    ) -> Option<RigidBodyState> {
        if head.frame.is_none() || head.mode.is_attached() {
            return Some(state);
        }
        Some(state.out_of(&self.at(self.ridden(head)?, tick)?.state))
    }

    /// The frame's state as of the previous step, if news has changed it since.
    pub fn revised(&self, ride: &Ride) -> Option<RigidBodyState> {
        let tick = self.clock.tick();
        let moment = |correction| self.delays.time(correction, tick).step_from(ride.moment);
        Some(self.at_moment(ride.frame, tick - 1, moment)?.state)
            .filter(|state| *state != ride.state)
    }
}

/// What a simulated actor rides after this step: a character knows, and a body is told.
pub(crate) fn ride_of(
    frames: &Frames,
    track: &Track,
    motion: Option<&CharacterMotion>,
) -> Option<Ride> {
    let frame = motion.map_or_else(|| frames.ridden(&track.newest().head), |motion| motion.base)?;
    let is_plain = frames
        .tracks
        .get(frame)
        .is_ok_and(|(track, _)| track.newest().head.mode == Mode::Plain);
    frames.at(frame, frames.clock.tick()).filter(|_| is_plain)
}
