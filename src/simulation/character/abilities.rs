//! What a character can do beyond walking and jumping, and the input that asks for it.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::problems::ActorProblems;
use crate::core::settings::{Setting, SettingError, check, seconds, up_to, within};
use crate::simulation::input::components::ActorInput;

/// What a [`Character`](crate::Character) can do beyond walking and jumping. By default all is off,
/// except swimming in [`Water`](crate::Water) and climbing a [`Ladder`](crate::Ladder).
///
/// Insert it on the server; it replicates, and adds [`CharacterActions`].
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::character::abilities"]
#[reflect(Component)]
#[serde(default, deny_unknown_fields)]
#[require(CharacterActions)]
pub struct CharacterAbilities {
    /// The character's height when crouched, in metres. `None` disables crouching.
    pub crouch_height: Option<f32>,
    /// Metres a second, when crouched.
    pub crouch_speed: f32,
    /// Metres a second, when sprinting. `None` disables sprinting.
    pub sprint_speed: Option<f32>,
    /// Metres a second, in flight. If set, the character flies exactly while [`CharacterActions::fly`] is held.
    pub fly_speed: Option<f32>,
    /// Metres a second, in water.
    pub swim_speed: f32,
    /// Metres a second, on a ladder.
    pub climb_speed: f32,
    /// The share of its upward speed that a jump keeps when [`CharacterActions::hold_jump`] ends.
    pub jump_cut: f32,
    /// How long after walking off an edge the character can still jump. Up to 1 s.
    #[serde(with = "seconds")]
    pub coyote_time: Duration,
    /// How long a press of jump is remembered in the air, to act on landing. Up to 1 s.
    #[serde(with = "seconds")]
    pub jump_buffer: Duration,
    /// How many more times the character can jump before it lands.
    pub air_jumps: u8,
    /// Which way is up. Gravity then pulls against it. With `None`, up is against gravity.
    pub up: Option<Dir3>,
}

impl Default for CharacterAbilities {
    fn default() -> Self {
        Self {
            crouch_height: None,
            crouch_speed: 3.0,
            sprint_speed: None,
            fly_speed: None,
            swim_speed: 3.0,
            climb_speed: 2.5,
            jump_cut: 1.0,
            coyote_time: Duration::ZERO,
            jump_buffer: Duration::ZERO,
            air_jumps: 0,
            up: None,
        }
    }
}

impl CharacterAbilities {
    /// The defaults, with some fields changed.
    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut abilities = Self::default();
        change(&mut abilities);
        abilities
    }
}

impl Setting for CharacterAbilities {
    fn validate(&self) -> Result<(), SettingError> {
        within(
            "crouch_height",
            self.crouch_height.unwrap_or(1.0),
            0.1..=200.0,
        )?;
        within(
            "sprint_speed",
            self.sprint_speed.unwrap_or(0.0),
            0.0..=300.0,
        )?;
        within("fly_speed", self.fly_speed.unwrap_or(0.0), 0.0..=300.0)?;
        within("up", self.up.map_or(1.0, |up| up.length()), 0.999..=1.001)?;
        check!(self, crouch_speed in 0.0..=300.0, swim_speed in 0.0..=300.0, climb_speed in 0.0..=300.0,
            jump_cut in 0.0..=1.0, coyote_time in up_to(1), jump_buffer in up_to(1))
    }
}

/// The keys that a character with [`CharacterAbilities`] holds down. Write it as you do
/// [`CharacterInput`](crate::CharacterInput). It travels in one byte.
#[derive(
    Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq,
)]
#[type_path = "bevy_replicon_actors::simulation::character::abilities"]
#[reflect(Component)]
#[serde(from = "u8", into = "u8")]
#[non_exhaustive]
pub struct CharacterActions {
    /// Crouch. After this ends, the character stands as soon as there is room.
    pub crouch: bool,
    /// Sprint, unless crouched.
    pub sprint: bool,
    /// Whether the jump key is still down, for [`CharacterAbilities::jump_cut`].
    pub hold_jump: bool,
    /// Fly.
    pub fly: bool,
}

impl ActorInput for CharacterActions {}

impl From<CharacterActions> for u8 {
    fn from(held: CharacterActions) -> Self {
        [held.fly, held.hold_jump, held.sprint, held.crouch]
            .into_iter()
            .fold(0, |bits, key| bits << 1 | u8::from(key))
    }
}

impl From<u8> for CharacterActions {
    fn from(bits: u8) -> Self {
        let [crouch, sprint, hold_jump, fly] = [1, 2, 4, 8].map(|bit| bits & bit != 0);
        Self {
            crouch,
            sprint,
            hold_jump,
            fly,
        }
    }
}

/// Replaces invalid abilities with the defaults.
pub(crate) fn check_abilities(
    mut characters: Query<(Entity, &mut CharacterAbilities), Changed<CharacterAbilities>>,
    problems: Res<ActorProblems>,
) {
    for (actor, mut abilities) in &mut characters {
        if let Err(error) = abilities.validate() {
            problems.report("abilities", || {
                format!(
                    "in the `CharacterAbilities` of {actor}, {error}. It has the defaults instead."
                )
            });
            *abilities = default();
        }
    }
}
