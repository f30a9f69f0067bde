//! A game's movement rules and shared forces.

use bevy::ecs::entity::EntityHashMap;
use bevy::{ecs::component::Mutable, prelude::*};
use serde::{Serialize, de::DeserializeOwned};

use super::{context::MoveContext, history::StepHistory};
use crate::actor::replication::extra_values::{self, KeyOf, Merge};
use crate::actor::replication::translate::translated;
use crate::simulation::input::{components::ActorInput, sampling, types::InputTypes};
use crate::wire::{codec, extra_values::ExtraValues, extra_values::Key};

/// How input moves a [`Character`](crate::Character) or a dynamic body.
///
/// The rules run on the server, in the owner's prediction, in replays and on other clients. The component that
/// implements this is their extra state, such as a cooldown. It takes up to 64 bytes, travels with the pose, and is
/// corrected with it. To refer to entities, mark those fields `#[entities]`. An entity that a client does not have is
/// `Entity::PLACEHOLDER` there.
///
/// Different actors' rules may run at the same time, on different threads.
///
/// A `#[serde(skip)]` field stays on its own peer, and keeps its value from step to step. A replay
/// sees its default, and a correction resets it unless [`merge`](Self::merge) keeps it.
pub trait MovementRules: Component<Mutability = Mutable> + Serialize + DeserializeOwned {
    /// The input component that the rules read. Adding the rules to an actor adds this too.
    type Input: ActorInput;

    /// Runs one fixed step. It may run many times for one tick, so it must change nothing but
    /// `self` and the context.
    ///
    /// On a client, another player's actor gets that player's input if the input is
    /// [relayed](crate::ActorAppExt::relay_actor_input). Otherwise a body gets the input without its presses, and a
    /// character gets the default input.
    fn step(&mut self, input: &Self::Input, context: &mut MoveContext);

    /// Takes on a corrected or received state, on a client. Implement it to keep fields that are
    /// `#[serde(skip)]`, and take all the others from `corrected`.
    fn merge(&mut self, corrected: Self) {
        *self = corrected;
    }
}

/// A force that every peer can work out, such as buoyancy or the curve of a spinning ball.
///
/// It acts on each step, replays included, on each awake dynamic actor that has the component.
/// Add the component on every peer.
pub trait SharedForce: Component {
    /// Applies the force through the context.
    fn apply(&self, context: &mut MoveContext);
}

/// The type-erased functions of one `MovementRules` type. Replays hold its state as bytes, and the
/// live step borrows the component.
#[derive(Clone, Copy)]
pub(crate) struct Rules {
    key: Key,
    input_key: Option<Key>,
    translate: fn(&[u8], &EntityHashMap<Entity>) -> Option<codec::Value>,
    correct: fn(&mut World, Entity, &[u8]),
    replay: fn(&[u8], &ExtraValues, &mut MoveContext) -> Option<codec::Value>,
    borrow: fn(&mut World, Entity, Key) -> Option<Box<dyn BorrowedRules>>,
}

/// An actor's `MovementRules` component, taken out of the world for the live step so that its `#[serde(skip)]` fields
/// survive. A decoded copy takes its place meanwhile, since rules read the world.
pub(crate) trait BorrowedRules: Send {
    fn step(&mut self, inputs: &ExtraValues, context: &mut MoveContext);
    /// Writes the component's encoding from before the step into `state`.
    fn write_state_before(&self, state: &mut ExtraValues);

    /// Puts the component back on the actor, and writes its new encoding into `state`.
    fn give_back(self: Box<Self>, world: &mut World, actor: Entity, state: &mut ExtraValues);
}

struct Borrowed<R> {
    rules: R,
    key: Key,
    before: Option<codec::Value>,
}

impl<R: MovementRules> BorrowedRules for Borrowed<R> {
    fn step(&mut self, inputs: &ExtraValues, context: &mut MoveContext) {
        self.rules.step(&input_in(inputs, context.world()), context);
    }

    fn write_state_before(&self, state: &mut ExtraValues) {
        state.set(self.key, self.before.as_deref());
    }

    fn give_back(self: Box<Self>, world: &mut World, actor: Entity, state: &mut ExtraValues) {
        let after = codec::encode(&self.rules);
        state.set(self.key, after.as_deref());
        if let Some(mut current) = world.get_mut::<R>(actor) {
            *current.bypass_change_detection() = self.rules;
            if after.is_none() || after != self.before {
                current.set_changed();
            }
        }
    }
}

fn borrow<R: MovementRules>(
    world: &mut World,
    actor: Entity,
    key: Key,
) -> Option<Box<dyn BorrowedRules>> {
    let mut current = world.get_mut::<R>(actor)?;
    let current = current.bypass_change_detection();
    let before = codec::encode(current);
    let copy = before
        .as_ref()
        .and_then(|bytes| codec::read_back(current, bytes))
        .or_else(|| codec::copy(current))?;
    let rules = std::mem::replace(current, copy);
    Some(Box::new(Borrowed { rules, key, before }))
}

fn correct<R: MovementRules>(world: &mut World, actor: Entity, bytes: &[u8]) {
    if let (Some(mut current), Some(state)) = (world.get_mut::<R>(actor), codec::decode(bytes)) {
        if codec::encode(&*current).as_deref() != Some(bytes) {
            current.set_changed();
        }
        current.bypass_change_detection().merge(state);
    }
}

#[derive(Resource, Default)]
pub(crate) struct RulesRegistry {
    pub rules: Vec<Rules>,
    pub forces: Vec<fn(&mut MoveContext)>,
}

impl RulesRegistry {
    /// Steps each type of rules whose encoded state is in `state`, and updates that state.
    pub fn replay(&self, state: &mut ExtraValues, inputs: &ExtraValues, context: &mut MoveContext) {
        for rules in &self.rules {
            if let Some(next) = state
                .get(rules.key)
                .and_then(|own| (rules.replay)(own, inputs, context))
            {
                state.set(rules.key, Some(&next));
            }
        }
    }

    /// Whether a record holds the state of any of the game's rules.
    pub fn has_any(&self, record: &ExtraValues) -> bool {
        (self.rules.iter()).any(|rules| record.get(rules.key).is_some())
    }

    /// Whether a record holds the input of each type of rules whose state it holds.
    pub fn has_all_inputs(&self, record: &ExtraValues) -> bool {
        let has = |key| record.get(key).is_some();
        self.rules
            .iter()
            .all(|rules| !has(rules.key) || rules.input_key.is_some_and(has))
    }

    /// The rules' state among a record's extra values, with a client's entities.
    pub fn state_in(&self, record: &ExtraValues, map: &EntityHashMap<Entity>) -> ExtraValues {
        let mut state = ExtraValues::default();
        for rules in &self.rules {
            let own = record
                .get(rules.key)
                .and_then(|bytes| (rules.translate)(bytes, map));
            state.set(rules.key, own.as_deref());
        }
        state
    }
}

/// Takes all of an actor's rules out of the world, in the order in which they run.
pub(crate) fn borrow_all(
    world: &mut World,
    actor: Entity,
    all: &[Rules],
) -> Vec<Box<dyn BorrowedRules>> {
    let borrow = |rules: &Rules| (rules.borrow)(world, actor, rules.key);
    all.iter().filter_map(borrow).collect()
}

/// Merges a corrected state into the actor's rules.
pub(crate) fn correct_state(world: &mut World, actor: Entity, state: &ExtraValues) {
    for (key, bytes) in state.iter() {
        let all = &world.resource::<RulesRegistry>().rules;
        if let Some(&rules) = all.iter().find(|rules| rules.key == key) {
            (rules.correct)(world, actor, bytes);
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
    let input_key = app
        .world()
        .get_resource::<KeyOf<R::Input>>()
        .map(|key| key.0);
    if let Some(mut types) = app.world_mut().get_resource_mut::<InputTypes>()
        && let Some(input) = input_key.and_then(|input| types.get_mut(input))
    {
        input.readers.push(key);
    }
    app.insert_resource(Merge(R::merge))
        .world_mut()
        .get_resource_or_init::<RulesRegistry>()
        .rules
        .push(Rules {
            key,
            input_key,
            correct: correct::<R>,
            translate: |bytes, map| codec::encode(&translated(codec::decode::<R>(bytes)?, map)),
            borrow: borrow::<R>,
            replay: |state, inputs, context| {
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
