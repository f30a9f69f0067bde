//! A player's character, and its dash: the game's own extension of the plugin's walking.

use bevy::prelude::*;
use bevy_replicon_actors::grab::Grab;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::{common::players::Player, course::rules::athlete, level::Home, scene::ArenaScene};

/// Metres a second.
const DASH_SPEED: f32 = 16.0;
const DASH_STEPS: u8 = 12;
/// From the start of one dash to the start of the next.
const COOLDOWN_STEPS: u8 = 60;

pub fn plugin(app: &mut App) {
    // Other players see a dash as soon as its key reaches the server, and not a send tick later.
    app.add_movement_rules::<Dash>()
        .relay_actor_input::<Actions>()
        .record::<Dash>("dash");
}

/// Players start in rows along the near wall, from the middle outwards.
pub fn runner(Player(number): Player, scene: &ArenaScene) -> impl Bundle + use<> {
    let (row, place) = (number / 9, number % 9);
    let side = if place % 2 == 0 { 1.0 } else { -1.0 };
    let pose = Transform::from_xyz(
        side * f32::from(place.div_ceil(2)) * scene.floor / 22.0,
        1.0 + 2.0 * f32::from(row),
        0.38 * scene.floor,
    );
    let character = Character {
        // A crate weighs about a kilogram.
        mass: 6.0,
        jump_speed: 8.0,
        gravity_scale: 2.0,
        acceleration: 35.0,
        braking: 35.0,
        ..default()
    };
    // The camera looks down, so the hand and the throw are well above its line.
    let grab =
        Grab::with(|grab| (grab.hand, grab.throw) = (vec3(0.0, 0.7, -1.4), vec3(0.0, 7.0, -8.0)));
    (
        character,
        athlete(),
        Dash::default(),
        grab,
        pose,
        Home::at(pose),
    )
}

/// What a player can do beside walking and jumping.
#[derive(Component, Serialize, Deserialize, Clone, Default)]
pub struct Actions {
    pub dash: bool,

    pub enter_car: bool,
}

impl ActorInput for Actions {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.dash, &mut self.enter_car]
    }
}

/// The rules' state, which the plugin predicts and corrects with the pose.
#[derive(Component, Serialize, Deserialize, Default)]
pub struct Dash {
    /// Steps until the next dash is allowed.
    cooldown: u8,
}

impl MovementRules for Dash {
    type Input = Actions;

    fn step(&mut self, input: &Actions, context: &mut MoveContext) {
        self.cooldown = self.cooldown.saturating_sub(1);
        if input.enter_car {
            crate::driver::enter(context);
        }
        if input.dash && self.cooldown == 0 {
            self.cooldown = COOLDOWN_STEPS;
        }
        let since_start = COOLDOWN_STEPS.saturating_sub(self.cooldown);
        if since_start > DASH_STEPS {
            return context.walk();
        }

        let facing = context.body.rotation * Vec3::NEG_Z;
        context.walk_input.movement = context.walk_input.movement.normalize_or(facing);
        context.walk_with(|character| {
            // Speed changes at once, and the last step drops it back to a run.
            (character.acceleration, character.air_control) = (1000.0, 1.0);
            if since_start < DASH_STEPS {
                character.max_speed = DASH_SPEED;
            }
        });
    }
}
