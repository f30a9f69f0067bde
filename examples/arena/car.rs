//! A car: a dynamic body on four springs, driven by rules that every peer runs.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

use crate::common::wheels::{self, Footing};
pub use crate::common::wheels::{CHASSIS, DENSITY};

/// Metres a second.
const HOP_SPEED: f32 = 5.0;
const HOP_COOLDOWN_STEPS: u8 = 75;

pub fn plugin(app: &mut App) {
    app.add_movement_rules::<Car>();
}

#[derive(Component, Serialize, Deserialize, Clone, Default, PartialEq)]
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
        let idle = *input == CarInput::default();
        let footing = wheels::roll(context, input.throttle, input.steer, idle);
        if input.hop && self.cooldown == 0 {
            self.cooldown = HOP_COOLDOWN_STEPS;
            context.apply_impulse(Vec3::Y * HOP_SPEED * context.mass());
        }
        // A hop also puts it back on its wheels.
        if self.cooldown > 0 && footing == Footing::Aloft {
            wheels::level(context);
        }
    }
}
