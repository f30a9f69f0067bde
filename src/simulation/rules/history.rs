//! The step history: an actor's recent inputs, rules' state and events, kept for replays.

use std::time::Duration;
use std::{any::TypeId, collections::VecDeque};

use bevy::platform::collections::HashMap;
use bevy::prelude::*;

use crate::core::time::clock::{Tick, ticks_in};
use crate::physics::queries::{flight::ColliderId, seen_colliders::MAX_SEEN};
use crate::simulation::character::{contacts::Contacts, motion::CharacterMotion};
use crate::wire::extra_values::ExtraValues;

/// The longest time that is ever replayed.
const MAX_REPLAY: Duration = Duration::from_millis(1067);
/// A replayed event within this time of the original counts as the same event.
const EVENT_SLACK: Duration = Duration::from_millis(100);

/// The most ticks of this length that are ever replayed.
pub(crate) fn max_replay(step: Duration) -> i32 {
    ticks_in(MAX_REPLAY, step).clamp(64, 512)
}

/// One tick's inputs, and the state that they led to.
#[derive(Debug)]
pub(crate) struct RulesStep {
    pub tick: Tick,
    pub inputs: ExtraValues,
    /// The rules' state after the step.
    pub rules: RulesState,
}

/// An event that was already triggered for the game.
#[derive(Debug)]
struct Delivered {
    tick: Tick,
    kind: TypeId,
    /// Set once a replay rewinds past the event, so that raising it again triggers nothing.
    undone: bool,
    /// Whether the server has announced it too.
    announced: bool,
}

/// Recent steps and their events. Present on each character, and each actor with rules or shared
/// forces, but filled only on clients.
#[derive(Component, Debug, Default)]
pub(crate) struct StepHistory {
    steps: VecDeque<RulesStep>,
    events: Vec<Delivered>,
    /// The colliders that the actor's queries have lately looked at, each with the latest tick on which they did.
    seen: HashMap<ColliderId, Tick>,
    /// The fixed timestep of the recorded steps.
    length: Option<Duration>,
}

impl StepHistory {
    pub fn at(&self, tick: Tick) -> Option<&RulesStep> {
        self.steps.iter().rfind(|step| step.tick == tick)
    }

    /// Records a step, replacing any steps from its tick on.
    pub fn push(&mut self, step: RulesStep, length: Duration) {
        let (tick, kept) = (step.tick, max_replay(length));
        self.length = Some(length);
        while self
            .steps
            .pop_back_if(|old| tick.since(old.tick) < 1)
            .is_some()
        {}
        while self
            .steps
            .pop_front_if(|old| tick.since(old.tick) > kept)
            .is_some()
        {}
        self.steps.push_back(step);
        self.seen
            .retain(|_, &mut then| tick.since(then).abs() <= kept);
        self.events
            .retain(|event| tick.since(event.tick).unsigned_abs() <= 2 * kept as u32);
    }

    pub fn note_seen(&mut self, tick: Tick, colliders: &[ColliderId]) {
        for &collider in colliders {
            if self.seen.len() < MAX_SEEN || self.seen.contains_key(&collider) {
                let latest = self.seen.entry(collider).or_insert(tick);
                *latest = latest.later(tick);
            }
        }
    }

    /// The colliders that the actor's queries have looked at after `tick`.
    pub fn seen_since(&self, tick: Tick) -> impl Iterator<Item = ColliderId> {
        self.seen
            .iter()
            .filter_map(move |(&collider, then)| (then.since(tick) > 0).then_some(collider))
    }

    /// Marks the events after `from` as undone. Call it before replaying those ticks.
    pub fn rewind(&mut self, from: Tick) {
        self.events
            .iter_mut()
            .for_each(|event| event.undone |= event.tick.since(from) > 0);
    }

    /// [`EVENT_SLACK`] in ticks, and never fewer than at 60 a second.
    fn slack(&self) -> i32 {
        self.length
            .map_or(0, |length| ticks_in(EVENT_SLACK, length))
            .max(6)
    }

    /// Records an event. Returns false if it repeats one that was already triggered.
    pub fn is_new_event(&mut self, tick: Tick, kind: TypeId) -> bool {
        let slack = self.slack();
        let apart = |event: &Delivered| tick.since(event.tick).unsigned_abs();
        let same = self
            .events
            .iter_mut()
            .filter(|event| event.undone && event.kind == kind && apart(event) <= slack as u32);
        match same.min_by_key(|event| apart(event)) {
            Some(event) => (event.tick, event.undone) = (tick, false),
            None => {
                self.events.push(Delivered {
                    tick,
                    kind,
                    undone: false,
                    announced: false,
                });
                return true;
            }
        }
        false
    }

    /// Whether an event that the server announced was not already raised by a step on this client. Each event raised
    /// here matches at most one announcement.
    pub fn is_new_announcement(&mut self, tick: Tick, kind: TypeId) -> bool {
        let (slack, kept) = (self.slack(), self.length.map_or(0, max_replay));
        // A press that reached the server late acts there later than it was predicted, and a replay then undoes the
        // prediction.
        let is_same = |event: &&mut Delivered| {
            let latest = if event.undone { kept } else { slack };
            !event.announced
                && event.kind == kind
                && (-slack..=latest).contains(&tick.since(event.tick))
        };
        let same = self
            .events
            .iter_mut()
            .filter(is_same)
            .min_by_key(|event| tick.since(event.tick).abs());
        let is_new = same.map(|event| event.announced = true).is_none();
        if is_new {
            self.events
                .retain(|event| tick.since(event.tick).abs() <= 2 * kept);
            self.events.push(Delivered {
                tick,
                kind,
                undone: false,
                announced: true,
            });
        }
        is_new
    }

    /// Notes a guessed event that is drawn on `tick`. Returns whether it is new, and so must be triggered.
    pub fn is_new_guess(&mut self, tick: Tick, kind: TypeId) -> bool {
        let slack = self.slack();
        let is_new = !self
            .events
            .iter()
            .any(|event| event.kind == kind && tick.since(event.tick).abs() <= slack);
        self.events.extend(is_new.then_some(Delivered {
            tick,
            kind,
            undone: false,
            announced: false,
        }));
        is_new
    }

    /// The steps that have lately been drawn, up to that of `drawn`. A replay may have put an event into any of them.
    pub fn lately_drawn(&self, drawn: Tick) -> impl Iterator<Item = &RulesStep> {
        let recent = self
            .steps
            .iter()
            .rev()
            .take_while(move |step| drawn.since(step.tick) <= 3 * self.slack());
        recent.filter(move |step| drawn.since(step.tick) >= 0)
    }

    /// The server did not apply the input of `tick` in time, so its events may be raised again, and
    /// must not be triggered twice.
    pub fn expect_repeats(&mut self, tick: Tick) {
        self.rewind(tick - self.slack());
    }
}

/// All that rules keep from step to step, apart from the body's state.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RulesState {
    pub motion: CharacterMotion,
    pub contacts: Contacts,
    pub state: ExtraValues,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_new_once_even_if_a_replay_moves_it() {
        let (mut steps, shot) = (StepHistory::default(), TypeId::of::<u8>());
        assert!(steps.is_new_event(Tick::new(10), shot));
        assert!(steps.is_new_event(Tick::new(12), shot));

        steps.rewind(Tick::new(8));
        assert!(!steps.is_new_event(Tick::new(11), shot));
        assert!(!steps.is_new_event(Tick::new(13), shot));
        assert!(steps.is_new_event(Tick::new(14), shot));
        assert!(steps.is_new_event(Tick::new(14), TypeId::of::<u16>()));
    }
}
