//! Skips the steps of a character that stands still.
//!
//! A step of the built-in rules depends only on the character, its input and the colliders near it. If a step changed
//! nothing, neither will the next, until one of those three differs.

use bevy::prelude::*;

use super::history::RulesState;
use crate::physics::{body::Body, scene::Scene};
use crate::simulation::character::{abilities::CharacterAbilities, capsule::Character};
use crate::simulation::input::relayed::{StepInputs, Trust};
use crate::wire::extra_values::ExtraValues;

/// Everything that a character's last step depended on, kept if that step changed nothing.
#[derive(Component)]
#[component(storage = "SparseSet")]
pub(crate) struct Dormant {
    character: Character,
    abilities: Option<CharacterAbilities>,
    inputs: Option<(ExtraValues, Trust)>,
    rules: RulesState,
    surroundings: u64,
}

/// The actor, physics scene and inputs that one step depends on.
#[derive(Clone, Copy)]
pub(crate) struct Conditions<'a> {
    pub actor: EntityRef<'a>,
    pub scene: Scene<'a>,
    pub body: Body<'a>,
    pub inputs: Option<&'a StepInputs>,
}

impl Conditions<'_> {
    /// Whether these conditions match the actor's `Dormant`, so that the step can be skipped.
    pub fn are_dormant(self, rules: &RulesState) -> bool {
        self.actor.get::<Dormant>().is_some_and(|last| {
            last.rules == *rules
                && last.inputs.as_ref().map(|(values, trust)| (values, *trust))
                    == self.inputs.map(|inputs| (&inputs.values, inputs.trust))
                && self.actor.get() == Some(&last.character)
                && self.actor.get() == last.abilities.as_ref()
                && self.surroundings(&last.character) == Some(last.surroundings)
        })
    }

    /// Records the conditions of a step that changed nothing. `None` unless the actor is a character with no joint, and
    /// with no moving collider, sensor or collider with hooks near it.
    pub fn to_dormant(self, rules: &RulesState) -> Option<Dormant> {
        let character = *self.actor.get()?;
        Some(Dormant {
            surroundings: self.surroundings(&character)?,
            character,
            abilities: self.actor.get().copied(),
            inputs: self
                .inputs
                .map(|inputs| (inputs.values.clone(), inputs.trust)),
            rules: rules.clone(),
        })
    }

    fn surroundings(self, character: &Character) -> Option<u64> {
        // The furthest that a still character's collision queries reach, as a share of its height.
        let share = (character.step_height + character.radius) / character.height;
        self.scene.fingerprint_around(self.body, share)
    }
}
