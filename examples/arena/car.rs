//! A car: a dynamic body on four springs, driven by rules that every peer runs.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

pub use crate::common::chassis::{CHASSIS, DENSITY};
use crate::{common::chassis, driver};

/// Metres a second.
const HOP_SPEED: f32 = 5.0;
const HOP_COOLDOWN_STEPS: u8 = 75;

pub fn plugin(app: &mut App) {
    app.add_movement_rules::<Car>()
        .record::<Car>("car")
        .add_observer(|add: On<Add, Car>, mut commands: Commands| {
            commands.entity(add.entity).insert(chassis::wheels());
        });
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
pub struct CarInput {
    /// From -1, backwards, to 1.
    pub throttle: i8,
    /// From -1, left, to 1.
    pub steer: i8,
    pub hop: bool,
    pub leave: bool,
}

impl ActorInput for CarInput {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.hop, &mut self.leave]
    }

    fn validate(&mut self) -> bool {
        (self.throttle, self.steer) = (self.throttle.signum(), self.steer.signum());
        true
    }
}

#[derive(Component, Serialize, Deserialize, Default)]
pub struct Car {
    /// Steps until the next hop is allowed.
    cooldown: u8,
}

impl MovementRules for Car {
    type Input = CarInput;

    fn step(&mut self, input: &CarInput, context: &mut MoveContext) {
        self.cooldown = self.cooldown.saturating_sub(1);
        let on_ground = context.drive(input.throttle.into(), input.steer.into());
        if input.leave {
            driver::leave(context);
        }
        if input.hop && self.cooldown == 0 {
            self.cooldown = HOP_COOLDOWN_STEPS;
            context.apply_impulse(Vec3::Y * HOP_SPEED * context.mass());
        }
        // A hop also puts it back on its wheels.
        if self.cooldown > 0 && on_ground == 0 {
            chassis::level(context);
        }
    }
}
