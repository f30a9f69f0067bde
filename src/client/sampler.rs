//! The one answer to where a proxy was at a time: by its received states, or by the client's own simulation.
//!
//! A rider's states are relative to its reference frame, and the `Sampler` resolves them into the world.

use std::time::Duration;

use bevy::{ecs::system::SystemParam, prelude::*};

use super::{
    correct::rest_rule::is_in_place,
    history::{History, Ride},
    link::stream::SnapshotStream,
    proxies::Proxies,
    proxy_state::ProxyState,
    snapshot_buffer::SnapshotBuffer,
};
use crate::actor::{
    origin::WorldOrigin,
    plan::{Mover, Plan},
};
use crate::core::{
    motion::state::RigidBodyState,
    time::{
        clock::{ActorClock, Tick, TickTime},
        timeline::Timeline,
    },
};
use crate::simulation::character::motion::CharacterMotion;
use crate::smoothing::time::Delays;
use crate::wire::state::{Meta, Mode, Packed};

#[derive(SystemParam)]
pub(crate) struct Sampler<'w, 's> {
    pub proxies: Res<'w, Proxies>,
    pub stream: Res<'w, SnapshotStream>,
    pub delays: Res<'w, Delays>,
    pub clock: Res<'w, ActorClock>,
    pub origin: Res<'w, WorldOrigin>,
    time: Res<'w, Time<Fixed>>,
    actors: Query<'w, 's, (&'static SnapshotBuffer, &'static Plan)>,
}

/// An actor's state at one time, by its received states.
pub(crate) struct Sample<'a> {
    /// Relative to the reference frame, if `source` has one.
    pub own: RigidBodyState,
    /// The received state that `own` derives from.
    pub source: &'a Packed,
    /// The reference frame that the actor rides, if it has arrived.
    pub ride: Option<Ride>,
}

impl Sample<'_> {
    /// The state in the world, or relative to the parent of an attached actor. `None` if the reference frame
    /// has not arrived.
    pub fn resolved(&self) -> Option<RigidBodyState> {
        match self.source.meta.ridden() {
            Some(_) => Some(self.own.out_of(&self.ride?.state)),
            None => Some(self.own),
        }
    }
}

impl Sampler<'_, '_> {
    pub fn timestep(&self) -> Duration {
        self.time.timestep()
    }

    /// The fixed step, in seconds.
    pub fn step(&self) -> f32 {
        self.time.timestep().as_secs_f32()
    }

    /// Where the received states put an actor at `moment` of `timeline`, on the client's `tick`. A rider on
    /// [`Timeline::Lagged`] is on its reference frame as drawn, and any other on the frame's body.
    pub fn received_at<'a>(
        &self,
        buffer: &'a SnapshotBuffer,
        timeline: Timeline,
        tick: Tick,
        moment: TickTime,
    ) -> Sample<'a> {
        let (own, source) = buffer.sample(timeline, tick, moment, self.step(), self.origin.0);
        let ride = self.ridden(&source.meta).and_then(|frame| match timeline {
            Timeline::Lagged => self.drawn_frame(frame, tick),
            _ => self.frame_at(frame, tick),
        });
        Sample { own, source, ride }
    }

    /// The state at `moment` on the curve through an actor's received states, relative to any reference frame.
    pub fn curve_at<'a>(
        &self,
        buffer: &'a SnapshotBuffer,
        moment: TickTime,
    ) -> (RigidBodyState, &'a Packed) {
        buffer.interpolate(moment, self.step(), self.origin.0)
    }

    /// Resolves a state `own` that derives from `source`, with the reference frame as it is on `tick`.
    pub fn resolve(
        &self,
        own: RigidBodyState,
        source: &Packed,
        tick: Tick,
    ) -> Option<RigidBodyState> {
        let ride = self
            .ridden(&source.meta)
            .and_then(|frame| self.frame_at(frame, tick));
        Sample { own, source, ride }.resolved()
    }

    /// Where the client's own simulation had an actor after `tick`.
    pub fn simulated_at(&self, history: &History, tick: Tick) -> Option<RigidBodyState> {
        history.at(tick, |frame| Some(self.frame_at(frame, tick)?.state))
    }

    /// Where an actor's body was after `tick`, whatever moves it. `None` if the game does.
    pub fn body_at(
        &self,
        mover: Mover,
        buffer: &SnapshotBuffer,
        history: &History,
        tick: Tick,
    ) -> Option<RigidBodyState> {
        match mover {
            Mover::Game => None,
            Mover::Path(timeline) => self
                .received_at(buffer, timeline, tick, self.delays.time(timeline, tick))
                .resolved(),
            _ => self.simulated_at(history, tick),
        }
    }

    /// The pose to draw `lag` ticks behind the step of `tick`, and its teleport count.
    pub fn lagged_at(
        &self,
        actor: (Mover, &SnapshotBuffer, &ProxyState, &History),
        tick: Tick,
        lag: f32,
    ) -> Option<(Isometry3d, u8)> {
        let (mover, buffer, proxy, history) = actor;
        if let Mover::Path(_) = mover {
            let moment = TickTime::before(tick, lag + self.delays.stalled);
            let sample = self.received_at(buffer, Timeline::Lagged, tick, moment);
            let meta = &sample.source.meta;
            let state = sample.resolved().filter(|_| !meta.mode.is_attached())?;
            return Some((state.pose(), meta.teleports));
        }
        let moment = TickTime::before(tick, lag);
        let [source, next] = [0, 1].map(|ticks| buffer.until(moment.tick + ticks));
        let teleports = source.meta.teleports;
        // The rest rule puts a body back at the present, which its `History` would show late.
        let rests = source.asleep
            && source.meta.frame.is_none()
            && source.tick == buffer.newest().tick
            && proxy.rest.disturbed.is_none();
        let is_at_rest = |now| is_in_place(&now, &source.unpack(self.origin.0));
        if rests && self.simulated_at(history, tick - 1).is_none_or(is_at_rest) {
            return Some((self.simulated_at(history, tick)?.pose(), teleports));
        }
        let place = |frame| Some(self.drawn_frame(frame, tick)?.state);
        let from = history.at(moment.tick, place)?;
        if moment.fraction == 0.0 || next.meta.teleports != teleports {
            return Some((from.pose(), teleports));
        }
        let to = history.at(moment.tick + 1, place)?;
        Some((from.towards(&to, moment.fraction).pose(), teleports))
    }

    /// Where an actor is drawn `short` ticks before a pause that `began` on that tick.
    pub fn paused_at(
        &self,
        buffer: &SnapshotBuffer,
        began: Tick,
        short: f32,
    ) -> Option<RigidBodyState> {
        let own = |buffer: &SnapshotBuffer| {
            // Nothing moves on the ticks of a pause, so nothing is extrapolated over them.
            let last = buffer.until(self.clock.tick());
            let (earlier, source) = self.curve_at(buffer, TickTime::before(began, short));
            let is_edited = last.tick.since(began) > 0 && short == 0.0
                || source.meta.teleports != last.meta.teleports
                || !source.meta.same_space(&last.meta);
            if is_edited {
                last.unpack(self.origin.0)
            } else {
                earlier
            }
        };
        let meta = &buffer.until(self.clock.tick()).meta;
        Some(match meta.ridden() {
            Some(_) => own(buffer).out_of(&own(self.actors.get(self.ridden(meta)?).ok()?.0)),
            None => own(buffer),
        })
    }

    /// The reference frame that a state rides. An attached actor's parent does not count.
    pub fn ridden(&self, meta: &Meta) -> Option<Entity> {
        self.proxies.get(meta.ridden()?)
    }

    /// A reference frame's body on `tick`. `None` if its own pose is relative to another actor, or its
    /// movement is not replicated.
    pub fn frame_at(&self, frame: Entity, tick: Tick) -> Option<Ride> {
        self.frame_when(frame, tick, |timeline| self.delays.time(timeline, tick))
    }

    fn frame_when(
        &self,
        frame: Entity,
        tick: Tick,
        moment: impl FnOnce(Timeline) -> TickTime,
    ) -> Option<Ride> {
        let (buffer, plan) = self.actors.get(frame).ok()?;
        let timeline = plan.mover.timeline();
        let moment = moment(timeline);
        let (mut state, source) = buffer.sample(timeline, tick, moment, self.step(), self.origin.0);
        // When snapshots stop and the reference frame halts, its riders must halt too.
        if self.delays.stalled > 0.0 {
            (state.linear_velocity, state.angular_velocity) = default();
        }
        let is_in_world = source.meta.frame.is_none() && source.meta.mode != Mode::Off;
        is_in_world.then_some(Ride {
            frame,
            moment,
            state,
        })
    }

    /// A reference frame as it is drawn on `tick`.
    fn drawn_frame(&self, frame: Entity, tick: Tick) -> Option<Ride> {
        let (buffer, plan) = self.actors.get(frame).ok()?;
        if plan.timeline != Timeline::Lagged {
            return self.frame_at(frame, tick);
        }
        let moment = TickTime::before(tick, self.delays.of_actor(plan.timeline, frame));
        let (state, _) = self.curve_at(buffer, moment);
        Some(Ride {
            frame,
            moment,
            state,
        })
    }

    /// The reference frame's state on the previous step, if a snapshot has changed it since `ride`.
    pub fn revised(&self, ride: &Ride) -> Option<RigidBodyState> {
        let tick = self.clock.tick();
        let moment = |timeline| self.delays.time(timeline, tick).step_from(ride.moment);
        Some(self.frame_when(ride.frame, tick - 1, moment)?.state)
            .filter(|state| *state != ride.state)
    }

    /// The plain actor that a simulated actor rides after this step. A character's rules find its base, and a
    /// body's comes from its newest record.
    pub fn ride_of(
        &self,
        buffer: &SnapshotBuffer,
        motion: Option<&CharacterMotion>,
    ) -> Option<Ride> {
        let frame =
            motion.map_or_else(|| self.ridden(&buffer.newest().meta), |motion| motion.base)?;
        let is_plain = self.actors.get(frame).ok()?.0.newest().meta.mode == Mode::Plain;
        self.frame_at(frame, self.clock.tick()).filter(|_| is_plain)
    }
}
