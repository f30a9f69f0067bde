//! A player's weapons. They are movement rules, so the owner predicts each shot, and each rocket jump.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::{
    blast::{self, Blast, Detonated},
    rifle::RifleFired,
    rocket::RocketFired,
};

/// How far below a character's crown its shots start, in metres.
const BROW: f32 = 0.4;
const RIFLE_COOLDOWN_STEPS: u8 = 15;
const ROCKET_COOLDOWN_STEPS: u8 = 45;
/// A rocket aimed at something within this many metres goes off at once.
const POINT_BLANK: f32 = 2.4;

pub fn plugin(app: &mut App) {
    app.add_movement_rules::<Weapons>()
        .record::<Weapons>("weapons");
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
pub struct Triggers {
    pub rifle: bool,
    pub rocket: bool,
}

impl ActorInput for Triggers {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.rifle, &mut self.rocket]
    }
}

#[derive(Component, Serialize, Deserialize, Default)]
pub struct Weapons {
    /// Steps until either weapon may fire.
    cooldown: u8,
    rockets_fired: u32,
}

/// Where shots start, from a character's centre.
pub fn eye(motion: &CharacterMotion) -> Vec3 {
    Vec3::Y * (motion.height(&Character::default()) / 2.0 - BROW)
}

/// Turns a character's view along a direction.
pub fn aim(input: &mut CharacterInput, way: Vec3) {
    input.yaw = f32::atan2(-way.x, -way.z);
    input.pitch = f32::atan2(way.y, way.xz().length());
}

impl MovementRules for Weapons {
    type Input = Triggers;

    fn step(&mut self, triggers: &Triggers, context: &mut MoveContext) {
        context.walk();
        self.cooldown = self.cooldown.saturating_sub(1);
        if self.cooldown > 0 {
            return;
        }
        let view = Dir3::new(context.motion.view()).unwrap_or(Dir3::NEG_Z);
        let (shooter, ray) = (
            context.entity,
            Ray3d::new(context.body.position + eye(&context.motion), view),
        );
        if triggers.rocket {
            self.cooldown = ROCKET_COOLDOWN_STEPS;
            self.fire_rocket(ray, context);
        } else if triggers.rifle {
            self.cooldown = RIFLE_COOLDOWN_STEPS;
            context.raise(RifleFired { shooter, ray });
        }
    }
}

impl Weapons {
    fn fire_rocket(&mut self, ray: Ray3d, context: &mut MoveContext) {
        let shooter = context.entity;
        let near = context
            .scene()
            .cast_ray(ray.origin, *ray.direction, POINT_BLANK, true);
        if let Some((_, distance)) = near {
            // The rules throw the shooter themselves, so a rocket jump does not wait for the server.
            let at = ray.get_point(distance - blast::STAND_OFF);
            context
                .motion
                .launch(Blast { at }.push(context.body.position));
            context.raise(Detonated {
                source: shooter,
                at,
                culprit: Some(shooter),
            });
        } else {
            self.rockets_fired = self.rockets_fired.wrapping_add(1);
            let spawn = PredictedSpawn::new(shooter, self.rockets_fired);
            context.raise(RocketFired { spawn, ray });
        }
    }
}
