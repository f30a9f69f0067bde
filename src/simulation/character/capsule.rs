//! The `Character` component, and the capsule collider that is fitted to it.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::{contacts::Contacts, input::CharacterInput, motion::CharacterMotion};
use crate::actor::net_actor::NetActor;
use crate::core::problems::ActorProblems;
use crate::core::settings::{Setting, SettingError, check};
use crate::simulation::rules::history::StepHistory;

/// Makes an actor a character: a kinematic capsule, centred on its `Transform` and scaled by it.
///
/// Insert it on the server; it replicates, and adds its own body and collider. The character walks by its
/// [`CharacterInput`], or by the game's [`MovementRules`](crate::MovementRules) if it has any.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::character::capsule"]
#[reflect(Component)]
#[serde(default, deny_unknown_fields)]
#[require(
    NetActor,
    RigidBody::KinematicPositionBased,
    ActiveCollisionTypes = ActiveCollisionTypes::all() - ActiveCollisionTypes::STATIC_STATIC,
    Contacts,
    CharacterMotion,
    CharacterInput,
    StepHistory
)]
pub struct Character {
    /// Metres.
    pub radius: f32,
    /// From sole to crown, in metres. At least twice the radius.
    pub height: f32,
    /// Kilograms. The mass decides how the character and dynamic bodies push each other.
    pub mass: f32,
    /// Metres a second.
    pub max_speed: f32,
    /// Metres a second squared, towards the velocity that the input asks for.
    pub acceleration: f32,
    /// Metres a second squared, with no input.
    pub braking: f32,
    /// The share of `acceleration` that applies in the air.
    pub air_control: f32,
    /// Metres a second, upwards.
    pub jump_speed: f32,
    /// Multiplies the world's gravity.
    pub gravity_scale: f32,
    /// The highest step that the character walks up or down, in metres.
    pub step_height: f32,
    /// The steepest ground that the character can stand on, in radians.
    pub max_slope: f32,
    /// Radians a second at which the character turns to face its movement. With zero, it faces its view instead.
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

impl CharacterMotion {
    /// The character's height now, in metres before scaling. Crouching lowers it.
    pub fn height(&self, character: &Character) -> f32 {
        let capsule = self.capsule(character, Vec3::ONE);
        2.0 * (capsule.half_length + capsule.radius)
    }

    pub(crate) fn capsule(&self, character: &Character, scale: Vec3) -> Capsule3d {
        let metres = |millimetres: u32| millimetres.min(200_000) as f32 / 1000.0;
        let [radius, height] = self
            .memory
            .size
            .map_or([character.radius, character.height], |size| {
                size.map(metres)
            });
        let radius = radius.max(0.05) * scale.x.max(scale.z);
        let height = (height - metres(self.memory.lowered)) * scale.y;
        Capsule3d {
            radius,
            half_length: (height / 2.0 - radius).max(0.0),
        }
    }
}

/// A step has changed a character's size.
#[derive(Event)]
pub(crate) struct Resized {
    pub actor: Entity,
    pub from: Capsule3d,
}

/// The last valid `Character`, and the size that the collider was given.
#[derive(Component)]
pub(crate) struct Fitted(Character, Capsule3d);

impl Fitted {
    /// The mass that the collider was given, unless the game had set its own.
    pub fn mass(&self) -> ColliderMassProperties {
        ColliderMassProperties::Mass(self.0.mass)
    }
}

/// Reverts an invalid `Character`, and keeps the collider's size and mass up to date.
pub(crate) fn fit_capsules(
    mut commands: Commands,
    mut characters: Query<
        (
            Entity,
            &mut Character,
            &CharacterMotion,
            Option<&mut Fitted>,
            Option<&ColliderMassProperties>,
        ),
        Or<(Changed<Character>, Changed<CharacterMotion>)>,
    >,
    problems: Res<ActorProblems>,
) {
    for (actor, mut character, motion, fitted, mass) in &mut characters {
        if character.is_changed()
            && let Err(error) = character.validate()
        {
            problems.report("character", || {
                format!("in the `Character` of {actor}, {error}. The last good values stay in use.")
            });
            *character = fitted.as_ref().map_or_else(default, |fitted| fitted.0);
        }
        let size = motion.capsule(&character, Vec3::ONE);
        if fitted.as_ref().is_none_or(|fitted| fitted.1 != size) {
            commands
                .entity(actor)
                .insert(Collider::capsule_y(size.half_length, size.radius));
        }
        // Rapier uses this mass once the character is a ragdoll. Mass properties that the game has set are kept.
        let given = fitted.as_deref().map(Fitted::mass);
        let wanted = ColliderMassProperties::Mass(character.mass);
        if mass.is_none_or(|&mass| Some(mass) == given && mass != wanted) {
            commands.entity(actor).insert(wanted);
        }
        match fitted {
            Some(mut fitted) => *fitted = Fitted(*character, size),
            None => drop(commands.entity(actor).insert(Fitted(*character, size))),
        }
    }
}
