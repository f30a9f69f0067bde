//! Holds one client's inputs until their ticks.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;

use crate::core::time::clock::{Tick, ticks_in};
use crate::wire::inputs::{Inputs, MAX_EARLY, MAX_TICKS};
use crate::wire::{extra_values::ExtraValues, id::ActorId, snapshot::Sequence, view::VIEW_KEY};

/// How long the last input is repeated when no new one arrives.
pub(crate) const REPEAT: Duration = Duration::from_millis(250);

/// One actor's received inputs whose ticks have not come yet.
#[derive(Debug)]
pub(crate) struct InputBuffer {
    pub actor: Entity,
    pub id: ActorId,
    pub waiting: VecDeque<(Tick, ExtraValues)>,
    /// How long the actor has gone without an input.
    pub silence: Duration,
    /// The tick of the last input that was relayed.
    pub relayed: Option<Tick>,
    /// The newest input received, without its view.
    latest: ExtraValues,
    /// Changes of input that are yet to be relayed, as (tick, previous input, new input).
    pub changes: Vec<(Tick, ExtraValues, ExtraValues)>,
}

/// One client's input state, with a buffer for each actor that it controls.
#[derive(Debug, Default)]
pub(crate) struct ClientInputs {
    /// The controller number that identifies the client in records. Never zero.
    pub number: u32,
    pub actors: Vec<InputBuffer>,
    /// Inputs for actors that the client expects to control. Each is dropped when its tick comes.
    expected: Vec<(ActorId, VecDeque<(Tick, ExtraValues)>)>,
    /// The newest input received.
    pub newest: Option<Sequence>,
    /// The tick of that input.
    newest_tick: Tick,
    /// A moving average of how many ticks early inputs arrive.
    pub early: f32,
    /// How many inputs arrived after their tick. An unchanged input does not count while the server is repeating it.
    pub late: u64,
}

impl ClientInputs {
    pub fn add_actor(&mut self, actor: Entity, id: ActorId) {
        let expected = self.expected.iter_mut().find(|(own, _)| *own == id);
        self.actors.push(InputBuffer {
            actor,
            id,
            waiting: expected.map_or_else(default, |(_, inputs)| std::mem::take(inputs)),
            silence: default(),
            relayed: None,
            latest: default(),
            changes: default(),
        });
    }

    /// Drops the inputs up to `tick` for actors that the client does not control.
    pub fn drop_expected(&mut self, tick: Tick) {
        for (_, waiting) in &mut self.expected {
            waiting.retain(|(own, _)| own.since(tick) > 0);
        }
    }

    /// Buffers the inputs in a message that are new. `now` is the latest tick that was simulated.
    pub fn receive(&mut self, inputs: Inputs, now: Tick, step: Duration) {
        let horizon = ticks_in(MAX_EARLY, step).clamp(1, 2 * MAX_TICKS as i32);
        let new = self
            .newest
            .map_or(MAX_TICKS as i32, |newest| inputs.newest.since(newest));
        // Drop duplicates. A far older sequence number with a later tick has wrapped.
        if new <= 0 && (new >= -2 * MAX_TICKS as i32 || inputs.tick.since(self.newest_tick) <= 0) {
            return;
        }
        self.newest = Some(inputs.newest);
        // Inputs stamped too far ahead are rebased to the next tick, so a fast clock gains nothing.
        let newest = if inputs.tick.since(now) > horizon {
            now + 1
        } else {
            inputs.tick
        };
        self.newest_tick = newest;
        self.early += (newest.since(now + 1).max(-horizon) as f32 - self.early) * 0.05;
        let mut expected = std::mem::take(&mut self.expected);
        for (id, ticks) in inputs.actors {
            let Some(buffer) = self.actors.iter_mut().find(|buffer| buffer.id == id) else {
                let mut waiting = expected
                    .iter_mut()
                    .find(|(own, _)| *own == id)
                    .map_or_else(default, |(_, inputs)| std::mem::take(inputs));
                let first = newest - (ticks.len() as i32 - 1);
                waiting.retain(|(tick, _): &(Tick, _)| tick.since(first) < 0);
                waiting.extend((0..).map(|index| first + index).zip(ticks));
                self.expected.push((id, waiting));
                self.drop_expected(now);
                continue;
            };
            let count = ticks.len().min(new.unsigned_abs() as usize);
            let skipped = ticks.len() - count;
            let is_outage = buffer.silence > REPEAT;
            if is_outage {
                self.late += (new.abs() - newest.since(now).max(0)).max(0) as u64;
            }
            for (input, before) in ticks.into_iter().skip(skipped).zip((0..count as i32).rev()) {
                let tick = newest - before;

                let mut values = input.clone();
                values.set(VIEW_KEY, None);
                // An unchanged input is often sent late, since the server repeats it anyway.
                if values != buffer.latest {
                    self.late += u64::from(tick.since(now) <= 0 && !is_outage);
                    let before = std::mem::replace(&mut buffer.latest, values.clone());
                    if buffer.changes.len() < MAX_TICKS {
                        buffer.changes.push((tick, before, values));
                    }
                }
                // If the client's clock went back, its earlier inputs must not be due after this
                // one.
                buffer
                    .waiting
                    .iter_mut()
                    .rev()
                    .take_while(|(old, _)| old.since(tick) > 0)
                    .for_each(|(old, _)| *old = tick);
                if buffer.waiting.len() == 2 * MAX_TICKS {
                    buffer.waiting.pop_front();
                }
                buffer.waiting.push_back((tick, input));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: Duration = Duration::from_millis(16);

    fn inputs(newest: u16, tick: u32, count: usize) -> Inputs {
        Inputs {
            newest: Sequence(newest),
            tick: Tick::new(tick),
            actors: vec![(ActorId(0), vec![ExtraValues::default(); count])],
        }
    }

    fn controlling_one() -> ClientInputs {
        let mut control = ClientInputs::default();
        control.add_actor(Entity::PLACEHOLDER, ActorId(0));
        control
    }

    #[test]
    fn each_input_is_taken_once_as_both_counters_wrap() {
        let (mut control, now) = (controlling_one(), Tick::new(u32::MAX - 5));
        for message in [
            inputs(u16::MAX, u32::MAX, 2),
            inputs(2, 2, 5),
            inputs(1, 1, 4),
        ] {
            control.receive(message, now, STEP);
        }
        let ticks = control.actors[0].waiting.iter().map(|(tick, _)| tick.get());
        assert!(ticks.eq([u32::MAX - 1, u32::MAX, 0, 1, 2]));
    }

    #[test]
    fn a_flood_of_inputs_is_not_all_kept() {
        let mut control = controlling_one();
        (1..100).for_each(|n| {
            control.receive(inputs(n * 64, 1_000_000, MAX_TICKS), Tick::new(0), STEP)
        });
        assert_eq!(control.actors[0].waiting.len(), 2 * MAX_TICKS);
        assert!(
            control.actors[0]
                .waiting
                .iter()
                .all(|(tick, _)| tick.since(Tick::new(1)) <= 0)
        );
    }
}
