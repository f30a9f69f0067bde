//! Samples a proxy's state at a given time, from its received states or from the client's own `History`.
//!
//! A rider's states are relative to its reference frame, and the `Sampler` resolves them into the world.

use std::time::Duration;

use bevy::{ecs::system::SystemParam, prelude::*};

use super::history::{History, Ride};
use super::{correct::rest_rule::is_in_place, link::stream::SnapshotStream, proxies::Proxies};
use super::{proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::actor::origin::WorldOrigin;
use crate::actor::plan::{Mover, Plan};
use crate::core::time::clock::{ActorClock, Tick, TickTime};
use crate::core::{motion::state::RigidBodyState, time::timeline::Timeline};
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

/// An actor's state at one time, sampled from its received states.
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

    /// Samples an actor's received states at `moment` of `timeline`, on the client's `tick`. A rider on
    /// [`Timeline::Lagged`] is placed on its reference frame's drawn pose, and any other rider on the frame's body.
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

    /// A character's world rotation, interpolated between received states at the `earlier` time. A rider's reference
    /// frame is sampled at the `drawn` time. `None` if the character teleported between the two times, or is attached.
    pub fn facing_at(
        &self,
        buffer: &SnapshotBuffer,
        earlier: TickTime,
        drawn: TickTime,
    ) -> Option<Quat> {
        let (states, share) = buffer.around(earlier);
        let [from, to] = states.map(|state| {
            let mut rotation = state.unpack(self.origin.0).rotation;
            if state.meta.ridden().is_some() {
                let (frame, _) = self.actors.get(self.ridden(&state.meta)?).ok()?;
                rotation = self.curve_at(frame, drawn).0.rotation * rotation;
            }
            let is_current = state.meta.teleports == buffer.until(drawn.tick).meta.teleports;
            (is_current && !state.meta.mode.is_attached()).then_some(rotation)
        });
        Some(from?.slerp(to.or(from)?, share))
    }

    /// Converts `own`, a state derived from `source`, to world space, with the reference frame as it is on `tick`.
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

    /// The state of an actor's body after `tick`, under any `Mover`. `None` for `Mover::Game`.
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
        // The rest rule corrects a body at the present, so draw it there. Its lagged `History` would show that late.
        let rests = source.asleep
            && source.meta.frame.is_none()
            && source.tick == buffer.newest().tick
            && !proxy.is_disturbed();
        // Rest is tested at the clock's tick and not at `tick`, so that both ends of a step take the same branch. The tick
        // before will not do: a body that has just been put back would be drawn making that move in one step.
        if rests {
            let now = self.simulated_at(history, self.clock.tick())?;
            if is_in_place(&now, &source.unpack(self.origin.0)) {
                return Some((now.pose(), teleports));
            }
        }
        let place = |frame| Some(self.drawn_frame(frame, tick)?.state);
        let from = history.at(moment.tick, place)?;
        if moment.fraction == 0.0 || next.meta.teleports != teleports {
            return Some((from.pose(), teleports));
        }
        let to = history.at(moment.tick + 1, place)?;
        Some((from.towards(&to, moment.fraction).pose(), teleports))
    }

    /// An actor's state `short` ticks before `began`, the tick on which a pause began.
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

    /// The platform that a simulated actor rides after this step, if that is in `Mode::Plain`. A character's platform
    /// is the base that its rules found, and a body's comes from its newest record.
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

#[cfg(test)]
mod tests {
    use bevy::ecs::system::RunSystemOnce;

    use super::*;
    use crate::wire::id::ActorId;

    const START: Tick = Tick::new(100);

    /// States at these ticks after `START` and places along X, each moving at a metre a tick.
    fn buffer(frame: Option<ActorId>, states: &[(i32, f32)]) -> SnapshotBuffer {
        let pack = |&(ticks, x): &(i32, f32)| {
            let meta = Meta {
                mode: Mode::Plain,
                frame,
                ..default()
            };
            Packed::new(START + ticks, meta, &moving(x), default())
        };
        let mut buffer = SnapshotBuffer::new(pack(&states[0]));
        states[1..]
            .iter()
            .for_each(|state| _ = buffer.insert(pack(state), START));
        buffer
    }

    fn moving(x: f32) -> RigidBodyState {
        let still = RigidBodyState::still(Isometry3d::from_xyz(x, 0.0, 0.0));
        RigidBodyState {
            linear_velocity: Vec3::X * 10.0,
            asleep: false,
            ..still
        }
    }

    #[test]
    fn an_actor_and_a_rider_are_where_each_mover_and_timeline_has_them() {
        let (mut world, deck_id) = (World::new(), ActorId(1));
        let plan = Plan {
            mover: Mover::Path(Timeline::Present),
            timeline: Timeline::Lagged,
        };
        let deck = world.spawn((buffer(None, &[(0, 100.0)]), plan)).id();
        world.insert_resource(Proxies {
            entities: [(deck_id, deck)].into(),
            ..default()
        });
        world.insert_resource(Delays {
            arrival: 2.0,
            interpolation: 8.0,
            max_lag: 8.0,
            ..default()
        });
        world.insert_resource(Time::<Fixed>::from_hz(10.0));
        world.insert_resource(ActorClock {
            tick: START + 10,
            ..default()
        });
        world.init_resource::<SnapshotStream>();
        world.init_resource::<WorldOrigin>();

        let check = move |sampler: Sampler| {
            let (now, proxy) = (sampler.clock.tick(), ProxyState::default());
            // The second state is 0.4 m beyond the first one's path, and the client's own steps are at 50 m.
            let states = [(0, 0.0), (4, 4.4)];
            let [free, rider, orphan] =
                [None, Some(deck_id), Some(ActorId(2))].map(|frame| buffer(frame, &states));
            let mut history = History::default();
            for ticks in 0..=10 {
                history.push(
                    START + ticks,
                    moving(50.0 + ticks as f32),
                    None,
                    sampler.timestep(),
                );
            }
            let x = |state: RigidBodyState| state.position.x;
            let body = |mover, buffer| sampler.body_at(mover, buffer, &history, now).map(x);
            let drawn = |mover, buffer| {
                Some(
                    sampler
                        .lagged_at((mover, buffer, &proxy, &history), now, 8.0)?
                        .0
                        .translation
                        .x,
                )
            };
            let paused = |buffer| sampler.paused_at(buffer, now, 4.0).map(x);
            let [present, arrival, between] = [
                Timeline::Present,
                Timeline::Arrival,
                Timeline::Interpolation,
            ]
            .map(Mover::Path);

            let table = [
                (body(present, &free), Some(10.4)),
                (body(arrival, &free), Some(8.4)),
                (body(between, &free), Some(2.2)),
                (body(present, &rider), Some(120.4)),
                (body(between, &rider), Some(112.2)),
                (body(present, &orphan), None),
                (body(Mover::Predicted, &free), Some(60.0)),
                (body(Mover::Game, &free), None),
                (drawn(present, &free), Some(2.2)),
                (drawn(present, &rider), Some(104.2)),
                (drawn(present, &orphan), None),
                (drawn(Mover::Predicted, &free), Some(52.0)),
                (paused(&free), Some(6.4)),
                (paused(&rider), Some(112.4)),
            ];
            for (row, (found, expected)) in table.into_iter().enumerate() {
                assert_eq!(
                    found.map(|x| (x * 10.0).round() / 10.0),
                    expected,
                    "row {row}"
                );
            }
        };
        world.run_system_once(check).unwrap();
    }
}
