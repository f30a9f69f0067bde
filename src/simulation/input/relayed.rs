//! The inputs that an actor's rules run with. For another player's actor, the server relays them.

use bevy::prelude::*;

use super::components::Sampled;
use crate::actor::net_actor::NetRole;
use crate::core::time::clock::Tick;
use crate::wire::extra_values::ExtraValues;

/// The most relayed inputs that are buffered for one actor.
const MAX_WAITING: usize = 32;

/// How well this peer can reproduce a character's movement from the inputs that it has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Trust {
    /// Not at all, so the character moves by its replicated acceleration.
    #[default]
    None,
    /// The character's rules read an input that is not relayed. The relayed `CharacterInput` is used only on steps on
    /// which the rules leave it unchanged.
    Unchanged,
    Full,
}

/// One relayed input, with this peer's entities.
#[derive(Debug)]
pub(crate) struct Timed {
    pub tick: Tick,
    pub values: ExtraValues,
    /// `values` without presses, for the ticks after `tick`.
    pub held: ExtraValues,
}

/// What a client knows of the inputs of another player's actor.
#[derive(Component, Debug, Default)]
pub(crate) struct RelayedInputs {
    /// The inputs in the actor's newest record.
    pub held: ExtraValues,
    pub trust: Trust,
    /// The inputs relayed for ticks after that record, oldest first.
    later: Vec<Timed>,
    /// The tick of the earliest input that no replay has used.
    first_new: Option<Tick>,
}

impl RelayedInputs {
    /// Buffers a relayed input. Returns false if it is a duplicate, or the buffer is full.
    pub fn insert(&mut self, input: Timed) -> bool {
        let at = self
            .later
            .partition_point(|known| known.tick.since(input.tick) < 0);
        let is_new = self.later.len() < MAX_WAITING
            && self
                .later
                .get(at)
                .is_none_or(|known| known.tick != input.tick);
        if is_new {
            self.first_new = Some(
                self.first_new
                    .map_or(input.tick, |tick| tick.earlier(input.tick)),
            );
            self.later.insert(at, input);
        }
        is_new
    }

    /// Drops the inputs up to `tick`, since the client has the server's state for those ticks.
    pub fn settle(&mut self, tick: Tick) {
        self.later.retain(|input| input.tick.since(tick) > 0);
    }

    /// The tick of the oldest buffered input, if a new input has arrived for a tick that was
    /// already simulated, and so calls for a replay.
    pub fn take_first_new(&mut self, present: Tick) -> Option<Tick> {
        self.first_new
            .take()
            .filter(|&tick| present.since(tick) >= 0)?;
        Some(self.later.first()?.tick)
    }

    fn apply(&self, tick: Tick, values: &mut ExtraValues) {
        let latest = self.later.iter().rfind(|input| tick.since(input.tick) >= 0);
        let latest = latest.map(|input| {
            if input.tick == tick {
                &input.values
            } else {
                &input.held
            }
        });
        for (key, value) in self
            .held
            .iter()
            .chain(latest.into_iter().flat_map(ExtraValues::iter))
        {
            values.set(key, Some(value));
        }
    }
}

/// The inputs for one step of one actor's rules.
#[derive(Debug, Default)]
pub(crate) struct StepInputs {
    pub values: ExtraValues,
    pub trust: Trust,
    /// The inputs without anything relayed, if they differ from `values`. Events come from a step with these.
    pub unrelayed: Option<ExtraValues>,
}

impl StepInputs {
    /// The inputs of an actor that this peer controls or is the authority for.
    pub fn own(values: ExtraValues) -> Self {
        Self {
            values,
            trust: Trust::Full,
            unrelayed: None,
        }
    }

    /// The latest inputs that were sampled, or for another player's actor those known for `tick`.
    pub fn of(world: &World, actor: Entity, tick: Tick) -> Self {
        let sampled = world.get::<Sampled>(actor);
        if world.get(actor) != Some(&NetRole::SimulatedProxy) {
            let own = sampled.map(|sampled| sampled.delayed.as_ref().unwrap_or(&sampled.local));
            return Self::own(own.cloned().unwrap_or_default());
        }
        let unrelayed = sampled.map_or_else(default, |sampled| sampled.local.clone());
        let Some(relayed) = world.get::<RelayedInputs>(actor) else {
            return Self {
                values: unrelayed,
                ..default()
            };
        };
        let mut values = unrelayed.clone();
        relayed.apply(tick, &mut values);
        Self {
            trust: relayed.trust,
            unrelayed: (unrelayed != values).then_some(unrelayed),
            values,
        }
    }
}
