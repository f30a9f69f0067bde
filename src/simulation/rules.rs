//! A game's movement rules and shared forces.

use bevy::{ecs::component::Mutable, prelude::*};
use serde::{Serialize, de::DeserializeOwned};

use super::{context::MoveContext, history::StepHistory, input::ActorInput, sampling};
use crate::actor::extra_values::{self, KeyOf};
use crate::wire::{codec, extra_values::ExtraValues};

/// How input moves a [`Character`](crate::Character) or a dynamic body.
///
/// The rules run on the server, in the owner's prediction, in replays and on other clients. The
/// component that implements this is their extra state, such as a cooldown. It takes up to 64
/// bytes, names no entities, travels with the pose, and is corrected with it.
pub trait MovementRules: Component<Mutability = Mutable> + Serialize + DeserializeOwned {
    /// The input that the rules read. It is added to the actor with them.
    type Input: ActorInput;

    /// Runs one fixed step. It may run many times for one tick, so it must change nothing but
    /// `self` and the context.
    ///
    /// Another player's body gets that player's last input, without its presses. Another player's
    /// character gets the default input, and moves by its replicated acceleration.
    fn step(&mut self, input: &Self::Input, context: &mut MoveContext);
}

/// A force that every peer can work out, such as buoyancy or the curve of a spinning ball.
///
/// It acts on each step, replays included, on each awake dynamic actor that has the component.
/// Add the component on every peer.
pub trait SharedForce: Component {
    /// Applies the force through the context.
    fn apply(&self, context: &mut MoveContext);
}

/// One type of rules, with its state as bytes.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub key: u8,
    pub read: fn(EntityRef) -> Option<codec::Value>,
    pub write: fn(&mut EntityWorldMut, &[u8]),
    pub step: fn(&[u8], &ExtraValues, &mut MoveContext) -> Option<codec::Value>,
}

#[derive(Resource, Default)]
pub(crate) struct RulesRegistry {
    pub rules: Vec<Rules>,
    pub forces: Vec<fn(&mut MoveContext)>,
}

impl RulesRegistry {
    /// The state of all of an actor's rules.
    pub fn read(&self, actor: EntityRef) -> ExtraValues {
        let mut state = ExtraValues::default();
        for rules in &self.rules {
            state.set(rules.key, (rules.read)(actor).as_deref());
        }
        state
    }

    /// Runs each type of rules that has a part in `state`.
    pub fn step(&self, state: &mut ExtraValues, inputs: &ExtraValues, context: &mut MoveContext) {
        for rules in &self.rules {
            if let Some(next) = state
                .get(rules.key)
                .and_then(|own| (rules.step)(own, inputs, context))
            {
                state.set(rules.key, Some(&next));
            }
        }
    }

    /// The rules' state among a record's extra values.
    pub fn state_in(&self, record: &ExtraValues) -> ExtraValues {
        let mut state = ExtraValues::default();
        for rules in &self.rules {
            state.set(rules.key, record.get(rules.key));
        }
        state
    }
}

/// Writes encoded rules' state back to those of the actor's components that differ from it.
pub(crate) fn write_state(world: &mut World, actor: Entity, state: &ExtraValues) {
    for (key, bytes) in state.iter() {
        if let Some(&rules) = world
            .resource::<RulesRegistry>()
            .rules
            .iter()
            .find(|rules| rules.key == key)
            && (rules.read)(world.entity(actor)).is_some_and(|current| *current != *bytes)
        {
            (rules.write)(&mut world.entity_mut(actor), bytes);
        }
    }
}

pub(crate) fn register_rules<R: MovementRules>(app: &mut App) {
    sampling::register::<R::Input>(app);
    let Some(key) = extra_values::carry::<R, true>(app) else {
        return;
    };
    let _ = app.try_register_required_components::<R, R::Input>();
    let _ = app.try_register_required_components::<R, StepHistory>();
    app.world_mut()
        .get_resource_or_init::<RulesRegistry>()
        .rules
        .push(Rules {
            key,
            read: |actor| codec::encode(actor.get::<R>()?),
            write: |actor, bytes| {
                if let (Some(mut current), Some(state)) =
                    (actor.get_mut::<R>(), codec::decode(bytes))
                {
                    *current = state;
                }
            },
            step: |state, inputs, context| {
                let mut state = codec::decode::<R>(state)?;
                state.step(&input_in(inputs, context.world()), context);
                codec::encode(&state)
            },
        });
}

/// Decodes `I` from one tick's inputs, or gives its default.
pub(crate) fn input_in<I: ActorInput>(inputs: &ExtraValues, world: &World) -> I {
    let bytes = world
        .get_resource::<KeyOf<I>>()
        .and_then(|key| inputs.get(key.0));
    bytes.and_then(codec::decode).unwrap_or_default()
}

pub(crate) fn register_force<F: SharedForce>(app: &mut App) {
    let _ = app.try_register_required_components::<F, StepHistory>();
    app.world_mut()
        .get_resource_or_init::<RulesRegistry>()
        .forces
        .push(|context| {
            if let Some(force) = context.get::<F>() {
                force.apply(context);
            }
        });
}
