//! The `Character` component, and the collider that it brings.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::{input::CharacterInput, motion::CharacterMotion};
use crate::actor::net_actor::NetActor;
use crate::core::problems::ActorProblems;
use crate::core::settings::{Setting, SettingError, check};
use crate::simulation::history::StepHistory;

/// Makes an actor a character: an upright kinematic capsule, centred on its `Transform`.
///
/// Insert it on the server; it replicates, and brings its own body and collider. It walks by its
/// [`CharacterInput`], or by the game's [`MovementRules`](crate::MovementRules) if it has any.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[reflect(Component)]
#[serde(default, deny_unknown_fields)]
#[require(
    NetActor,
    RigidBody::KinematicPositionBased,
    CharacterMotion,
    CharacterInput,
    StepHistory
)]
pub struct Character {
    /// Metres.
    pub radius: f32,
    /// From sole to crown, in metres. At least twice the radius.
    pub height: f32,
    /// Kilograms, which decide how hard it pushes dynamic bodies.
    pub mass: f32,
    /// Metres a second.
    pub max_speed: f32,
    /// Metres a second squared, towards the velocity that the input asks for.
    pub acceleration: f32,
    /// Metres a second squared, with no input.
    pub braking: f32,
    /// The share of its acceleration that it has in the air.
    pub air_control: f32,
    /// Metres a second, upwards.
    pub jump_speed: f32,
    /// Multiplies the world's gravity.
    pub gravity_scale: f32,
    /// The highest step that it walks up or down, in metres.
    pub step_height: f32,
    /// The steepest ground that it stands on, in radians.
    pub max_slope: f32,
    /// Radians a second at which it turns to face its movement. Zero makes it face its view
    /// instead.
    pub turn_speed: f32,
}

impl Default for Character {
    fn default() -> Self {
        Self {
            radius: 0.4,
            height: 1.8,
            mass: 80.0,
            max_speed: 6.0,
            acceleration: 20.0,
            braking: 20.0,
            air_control: 0.3,
            jump_speed: 5.0,
            gravity_scale: 1.0,
            step_height: 0.4,
            max_slope: 46f32.to_radians(),
            turn_speed: 12.0,
        }
    }
}

impl Setting for Character {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, radius in 0.05..=50.0, height in self.radius * 2.0..=200.0, mass in 0.001..=1e6,
            max_speed in 0.0..=300.0, acceleration in 0.0..=1e4, braking in 0.0..=1e4, air_control in 0.0..=1.0,
            jump_speed in 0.0..=300.0, gravity_scale in 0.0..=100.0, step_height in 0.0..=self.height,
            max_slope in 0.0..=1.5, turn_speed in 0.0..=1e4)
    }
}

impl Character {
    /// From the centre to the centre of either round end.
    pub(crate) fn half_spine(&self) -> f32 {
        self.height / 2.0 - self.radius
    }

    pub(crate) fn capsule(&self) -> Capsule3d {
        Capsule3d {
            radius: self.radius,
            half_length: self.half_spine(),
        }
    }
}

/// The last valid `Character`, which the collider was built from.
#[derive(Component, PartialEq)]
pub(crate) struct Fitted(Character);

/// Reverts an invalid `Character`, and rebuilds the collider when its size changes.
pub(crate) fn fit_capsules(
    mut commands: Commands,
    mut characters: Query<(Entity, &mut Character, Option<&Fitted>), Changed<Character>>,
    problems: Res<ActorProblems>,
) {
    for (actor, mut character, fitted) in &mut characters {
        if let Err(error) = character.validate() {
            problems.report("character", || {
                format!("in the `Character` of {actor}, {error}. The last good values stay in use.")
            });
            *character = fitted.map_or_else(default, |fitted| fitted.0);
        }
        if fitted.is_none_or(|fitted| {
            (fitted.0.radius, fitted.0.height) != (character.radius, character.height)
        }) {
            commands.entity(actor).insert(Collider::capsule_y(
                character.half_spine(),
                character.radius,
            ));
        }
        commands.entity(actor).insert(Fitted(*character));
    }
}
