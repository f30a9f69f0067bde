//! What an actor's rules did on recent ticks, so that a replay can do it again.

use std::{any::TypeId, collections::VecDeque, fmt::Debug};

use bevy::prelude::*;

use super::character::motion::CharacterMotion;
use crate::core::clock::Tick;
use crate::wire::extra_values::ExtraValues;

/// The most ticks that are ever replayed.
pub(crate) const MAX_REPLAY: i32 = 64;
/// A correction may move an event by this many ticks and leave it the same event.
const EVENT_SLACK: i32 = 6;

#[derive(Debug)]
pub(crate) struct RulesStep {
    pub tick: Tick,
    pub inputs: ExtraValues,
    /// As the step left it.
    pub rules: RulesState,
}

#[derive(Debug)]
struct Delivered {
    tick: Tick,
    kind: TypeId,
    /// Set while a replay has undone it, so that the same event may come again unannounced.
    undone: bool,
}

/// On each actor that has rules or shared forces.
#[derive(Component, Debug, Default)]
pub(crate) struct StepHistory {
    steps: VecDeque<RulesStep>,
    events: Vec<Delivered>,
}

impl StepHistory {
    pub fn at(&self, tick: Tick) -> Option<&RulesStep> {
        self.steps.iter().rfind(|step| step.tick == tick)
    }

    /// Replaces anything from that tick on.
    pub fn push(&mut self, step: RulesStep) {
        let tick = step.tick;
        self.steps
            .retain(|old| (1..=MAX_REPLAY).contains(&tick.since(old.tick)));
        self.steps.push_back(step);
        self.events
            .retain(|event| tick.since(event.tick).unsigned_abs() <= 2 * MAX_REPLAY as u32);
    }

    /// Call before replaying the ticks after `from`.
    pub fn rewind(&mut self, from: Tick) {
        self.events
            .iter_mut()
            .for_each(|event| event.undone |= event.tick.since(from) > 0);
    }

    /// Notes an event, and returns whether the game has yet to hear of it.
    pub fn is_new_event(&mut self, tick: Tick, kind: TypeId) -> bool {
        let apart = |event: &Delivered| tick.since(event.tick).unsigned_abs();
        let same = self.events.iter_mut().filter(|event| {
            event.undone && event.kind == kind && apart(event) <= EVENT_SLACK as u32
        });
        match same.min_by_key(|event| apart(event)) {
            Some(event) => (event.tick, event.undone) = (tick, false),
            None => {
                self.events.push(Delivered {
                    tick,
                    kind,
                    undone: false,
                });
                return true;
            }
        }
        false
    }

    /// The server did not apply the input of `tick` in time, so what it caused may come again.
    pub fn allow_repeats(&mut self, tick: Tick) {
        self.rewind(tick - EVENT_SLACK);
    }
}

/// All that rules keep from step to step, beside the body.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RulesState {
    pub motion: CharacterMotion,
    pub state: ExtraValues,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_news_once_even_if_a_replay_moves_it() {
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
