//! Buffers the states that a client has received for one actor, and samples between them.

use std::{collections::VecDeque, time::Duration};

use bevy::{math::DVec3, prelude::*};

use super::link::stream::SnapshotStream;
use crate::actor::plan::Mover;
use crate::core::time::ageing::{bring_forward, is_ancient};
use crate::core::time::clock::{Tick, TickTime};
use crate::core::{motion::path::hermite, motion::state::RigidBodyState, time::timeline::Timeline};
use crate::smoothing::time::Delays;
use crate::wire::record::{KEPT_STATES, Record};
use crate::wire::{extra_values::ExtraValues, state::Packed};

#[derive(Debug)]
struct Buffered {
    state: Packed,
    /// Up to this tick, the actor followed the path implied by the previous state.
    departs: Tick,
    /// Whether this state's implied path has been searched for walls.
    searched: bool,
}

/// One actor's received states, oldest first. Never empty.
#[derive(Component, Debug)]
pub(crate) struct SnapshotBuffer {
    states: VecDeque<Buffered>,
    /// An inline copy of the last state, so that a pass over all actors follows no pointers.
    newest: Packed,
    /// The tick of the latest snapshot with a record of this actor.
    heard: Tick,
    /// The tick since which the server has withheld the actor's movement. The newest state is then one that `stop_at`
    /// made.
    withheld: Option<Tick>,
    /// The tick of the newest state, if that is the client's own prediction.
    predicted: Option<Tick>,
}

impl SnapshotBuffer {
    pub fn new(first: Packed) -> Self {
        Self {
            newest: first.clone(),
            heard: first.tick,
            withheld: None,
            predicted: None,
            states: [Buffered {
                departs: first.tick,
                searched: false,
                state: first,
            }]
            .into(),
        }
    }

    pub fn newest(&self) -> &Packed {
        &self.newest
    }

    /// Whether no state has arrived since the spawn.
    pub fn is_new(&self) -> bool {
        self.states.len() == 1
    }

    /// Sets the seconds after which the newest state's implied path hits a wall, if it does.
    pub fn limit_newest(&mut self, seconds: Option<f32>) {
        self.newest.blocked_after = seconds;
        if let Some(known) = self.states.back_mut() {
            (known.state.blocked_after, known.searched) = (seconds, true);
        }
    }

    /// Sets the wall limit of states that were superseded before their paths were searched.
    pub fn limit_overtaken(&mut self, mut limit: impl FnMut(&Packed) -> Option<f32>) {
        let older = self.states.iter_mut().rev().skip(1);
        for known in older.filter(|known| !known.searched) {
            (known.state.blocked_after, known.searched) = (limit(&known.state), true);
        }
    }

    /// Whether `moment` is earlier than the oldest buffered state.
    pub fn starts_after(&self, moment: TickTime) -> bool {
        moment.since(self.states[0].state.tick) < 0.0
    }

    pub fn at_tick(&self, tick: Tick) -> Option<&Packed> {
        self.states
            .iter()
            .rev()
            .map(|known| &known.state)
            .find(|state| state.tick == tick)
    }

    /// Decodes a record against its delta baseline. `None` if the baseline is not buffered.
    pub fn decode(&self, record: &Record, step: Duration) -> Option<Packed> {
        let baseline = record
            .baseline()
            .map(|tick| self.at_tick(tick).ok_or(()))
            .transpose()
            .ok()?;
        Some(record.resolve(baseline, step))
    }

    /// Returns whether the state was kept. A duplicate, or a state older than all others, is not.
    pub fn insert(&mut self, state: Packed, departs: Tick) -> bool {
        let Some(before) = self
            .states
            .iter()
            .rposition(|known| state.tick.since(known.state.tick) >= 0)
        else {
            return false;
        };
        if self.states[before].state.tick == state.tick {
            return false;
        }
        if before + 1 == self.states.len() {
            self.newest.clone_from(&state);
        }
        self.states.insert(
            before + 1,
            Buffered {
                state,
                departs,
                searched: false,
            },
        );
        if self.states.len() > KEPT_STATES {
            self.states.pop_front();
        }
        true
    }

    /// Drops the ancient states. The newest stays under a later tick, if the server has not renewed it. Returns whether
    /// that changed.
    pub fn forget_ancient(&mut self, now: Tick) -> bool {
        while self.states.len() > 1 && is_ancient(self.states[0].state.tick, now) {
            self.states.pop_front();
        }
        bring_forward(&mut self.heard, now);
        if let Some(since) = &mut self.withheld {
            bring_forward(since, now);
        }
        let is_moved = bring_forward(&mut self.newest.tick, now);
        if is_moved && let Some(last) = self.states.back_mut() {
            (last.state.tick, last.departs) = (self.newest.tick, self.newest.tick);
        }
        is_moved
    }

    /// Adds a state that the server is expected to send, with the newest one's extra values.
    pub fn predict(&mut self, state: Packed) {
        self.predicted
            .into_iter()
            .for_each(|tick| _ = self.retract_by(tick));
        let state = Packed {
            tick: state.tick.later(self.newest.tick + 1),
            extra: self.newest.extra.clone(),
            ..state
        };
        let tick = state.tick;
        self.predicted = (self.withheld.is_none() && self.insert(state, tick - 1)).then_some(tick);
    }

    pub fn is_predicted(&self) -> bool {
        self.predicted.is_some()
    }

    /// Drops a predicted state of `tick` or before. Returns whether there was one.
    pub fn retract_by(&mut self, tick: Tick) -> bool {
        let is_due = self
            .predicted
            .take_if(|own| tick.since(*own) >= 0)
            .is_some();
        if is_due {
            self.drop_newest();
        }
        is_due
    }

    fn drop_newest(&mut self) {
        if self.states.len() > 1 {
            self.states.pop_back();
            self.newest
                .clone_from(&self.states[self.states.len() - 1].state);
        }
    }

    /// Stops the actor at `tick` by adding a state at rest, unless a record has arrived since. Returns whether it
    /// stopped.
    pub fn stop_at(&mut self, tick: Tick, step: Duration) -> bool {
        if self.heard.since(tick) >= 0 || self.withheld.is_some() {
            return false;
        }
        self.predicted
            .into_iter()
            .for_each(|tick| _ = self.retract_by(tick));
        let (last, origin) = (&self.newest, self.newest.exact_location());
        let end = tick.later(last.tick + 1);
        let state = last
            .path(origin)
            .at(end.since(last.tick) as f32 * step.as_secs_f32());
        let stopped = Packed {
            extra: last.extra.clone(),
            ..Packed::new(end, last.meta.clone(), &state.stopped(), origin)
        };
        self.withheld = Some(tick);
        self.insert(stopped, end - 1)
    }

    /// Whether the newest state is one that [`stop_at`](Self::stop_at) made.
    pub fn is_withheld(&self) -> bool {
        self.withheld.is_some()
    }

    /// Notes a record in the snapshot of `tick`. Returns whether the actor was withheld until then.
    pub fn resume_at(&mut self, tick: Tick) -> bool {
        self.heard = self.heard.later(tick);
        let resumes = self
            .withheld
            .take_if(|since| tick.since(*since) >= 0)
            .is_some();
        if resumes {
            self.drop_newest();
        }
        resumes
    }

    /// The latest state at or before `tick`, or else the oldest.
    pub fn until(&self, tick: Tick) -> &Packed {
        if tick.since(self.newest.tick) >= 0 {
            return &self.newest;
        }
        &self
            .states
            .iter()
            .rfind(|known| tick.since(known.state.tick) >= 0)
            .unwrap_or(&self.states[0])
            .state
    }

    /// The states after `tick` that the server has sent, oldest first.
    pub fn received_after(&self, tick: Tick) -> impl Iterator<Item = &Packed> {
        let states = self.states.iter().map(|known| &known.state);
        states.filter(move |state| state.tick.since(tick) > 0 && Some(state.tick) != self.predicted)
    }

    /// The states that are shown from `tick` on, newest first.
    pub fn shown_since(&self, tick: Tick) -> impl Iterator<Item = &Packed> {
        let states = self.states.iter().rev().map(|known| &known.state);
        (states.take_while(move |state| state.tick.since(tick) > 0)).chain([self.until(tick)])
    }

    /// The received state from which `timeline` shows `moment` on the client's `tick`.
    pub fn source(&self, timeline: Timeline, tick: Tick, moment: TickTime) -> &Packed {
        match timeline {
            Timeline::Interpolation | Timeline::Lagged => self.until(moment.tick),
            Timeline::Local | Timeline::Present | Timeline::Arrival => self.until(tick + 1),
        }
    }

    /// The received state whose attachment and extra values an actor with this `mover` has on `tick`.
    pub fn shown(&self, mover: Mover, delays: &Delays, tick: Tick) -> &Packed {
        match mover {
            Mover::Path(timeline) => self.source(timeline, tick, delays.time(timeline, tick)),
            _ => &self.newest,
        }
    }

    /// Whether the actor can follow its path while out of reach. An actor whose newest state the player's rules predicted
    /// is not loose, since that state is of the present.
    pub fn is_loose(&self, mover: Mover, needs_rules: bool) -> bool {
        (mover.predicts() || mover == Mover::OUT_OF_REACH)
            && !needs_rules
            && self.newest.meta.frame.is_none()
            && !self.is_predicted()
    }

    /// The state that `timeline` shows at `moment`, and the received state that it derives from.
    pub fn sample(
        &self,
        timeline: Timeline,
        tick: Tick,
        moment: TickTime,
        step: f32,
        origin: DVec3,
    ) -> (RigidBodyState, &Packed) {
        if matches!(timeline, Timeline::Interpolation | Timeline::Lagged) {
            return self.interpolate(moment, step, origin);
        }
        let source = self.source(timeline, tick, moment);
        (
            source.path(origin).at(moment.since(source.tick) * step),
            source,
        )
    }

    /// The received states on either side of `moment`, and its share of the way between them.
    pub fn around(&self, moment: TickTime) -> ([&Packed; 2], f32) {
        let from = self.until(moment.tick);
        let later = self.states.iter().rev();
        let Some(next) = (later.take_while(|next| next.state.tick.since(from.tick) > 0)).last()
        else {
            return ([from; 2], 0.0);
        };
        let departs = next.departs.later(from.tick);
        let share = moment.since(departs) / next.state.tick.since(departs).max(1) as f32;
        ([from, &next.state], share.clamp(0.0, 1.0))
    }

    /// Like [`around`](Self::around), with only the extra values.
    pub fn extras_around(&self, moment: TickTime) -> ([&ExtraValues; 2], f32) {
        let (states, share) = self.around(moment);
        (states.map(|state| &state.extra), share)
    }

    /// Whether interpolation must guess at `moment`, because a snapshot is late or was lost.
    pub fn is_guess(&self, moment: TickTime, stream: &SnapshotStream) -> bool {
        if moment.since(self.newest.tick) >= 0.0 {
            return !self.newest.asleep
                && stream.confirmed.is_none_or(|tick| moment.since(tick) > 0.0);
        }
        let ahead = self.states.iter().rev();
        ahead
            .take_while(|next| moment.since(next.state.tick) < 0.0)
            .last()
            .is_some_and(|next| next.state.tick.since(next.departs) > stream.interval.into())
    }

    /// The state at `moment`: between two received states, or on the path of the newest.
    pub fn interpolate(
        &self,
        moment: TickTime,
        step: f32,
        origin: DVec3,
    ) -> (RigidBodyState, &Packed) {
        let ahead = moment.since(self.newest.tick);
        if ahead >= 0.0 {
            return (self.newest.path(origin).at(ahead * step), &self.newest);
        }
        let index = self
            .states
            .iter()
            .rposition(|known| moment.since(known.state.tick) >= 0.0);
        let from = &self.states[index.unwrap_or(0)].state;
        let path = from.path(origin);
        let Some(index) = index else {
            return (path.start, from);
        };
        let continuous = |next: &&Buffered| {
            next.state.meta.teleports == from.meta.teleports
                && next.state.meta.same_space(&from.meta)
        };
        if let Some(next) = self.states.get(index + 1).filter(continuous) {
            let departs = next.departs.later(from.tick);
            if moment.since(departs) > 0.0 {
                let span = next.state.tick.since(departs) as f32;
                let start = path.at(departs.since(from.tick) as f32 * step);
                return (
                    hermite(
                        &start,
                        &next.state.unpack(origin),
                        span * step,
                        moment.since(departs) / span,
                    ),
                    from,
                );
            }
        }
        (path.at(moment.since(from.tick) * step), from)
    }
}
