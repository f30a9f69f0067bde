//! A car with boost and a jump. Its fuel is the state of its rules, so its driver predicts that too.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use bevy_replicon_actors::vehicle::Vehicle;
use serde::{Deserialize, Serialize};

use crate::common::chassis::{self, CHASSIS, DENSITY};

/// Metres a second squared.
const BOOST: f32 = 11.0;
/// Metres a second.
const JUMP_SPEED: f32 = 6.5;
const JUMP_COOLDOWN_STEPS: u8 = 90;
/// Radians a second, when steering in the air.
const AIR_TURN: f32 = 2.5;
/// A step of boost burns this much fuel, and any other step brings one back.
const BURN: u16 = 3;
pub const FULL_TANK: u16 = 360;

pub fn plugin(app: &mut App) {
    app.add_movement_rules::<Car>().record::<Car>("car");
}

pub fn car(pose: Transform) -> impl Bundle {
    let Vec3 { x, y, z } = CHASSIS / 2.0;
    let body = (RigidBody::Dynamic, Collider::cuboid(x, y, z));
    let mass = ColliderMassProperties::Density(DENSITY);
    (NetActor::default(), Car::default(), body, mass, pose)
}

#[derive(Component, Serialize, Deserialize, Clone, Default, PartialEq)]
pub struct Controls {
    /// From -1, backwards, to 1.
    pub throttle: i8,
    /// From -1, left, to 1.
    pub steer: i8,
    /// Held.
    pub boost: bool,
    /// Pressed.
    pub jump: bool,
}

impl ActorInput for Controls {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.jump]
    }

    fn validate(&mut self) -> bool {
        (self.throttle, self.steer) = (self.throttle.signum(), self.steer.signum());
        true
    }
}

#[derive(Component, Serialize, Deserialize, Default)]
#[require(Vehicle = chassis::wheels())]
pub struct Car {
    /// How much is missing from the tank.
    burnt: u16,
    /// Steps until the next jump is allowed.
    cooldown: u8,
    pub boosting: bool,
}

impl Car {
    pub fn fuel(&self) -> u16 {
        FULL_TANK.saturating_sub(self.burnt)
    }
}

impl MovementRules for Car {
    type Input = Controls;

    fn step(&mut self, input: &Controls, context: &mut MoveContext) {
        self.cooldown = self.cooldown.saturating_sub(1);
        self.boosting = input.boost && self.fuel() >= BURN;
        let throttle = if self.boosting { 1 } else { input.throttle };
        let is_aloft = context.drive(throttle.into(), input.steer.into()) == 0;

        if self.boosting {
            self.burnt += BURN;
            context.apply_force(context.body.rotation * Vec3::NEG_Z * BOOST * context.mass());
        } else if !input.boost {
            self.burnt = self.burnt.saturating_sub(1);
        }
        // It works from the roof too, so that an overturned car can get up.
        let is_down = !is_aloft
            || (context.cast_ray(context.body.position, Dir3::NEG_Y, CHASSIS.z)).is_some();
        if input.jump && self.cooldown == 0 && is_down {
            self.cooldown = JUMP_COOLDOWN_STEPS;
            context.apply_impulse(Vec3::Y * JUMP_SPEED * context.mass());
        }
        if is_aloft && self.cooldown > 0 {
            chassis::level(context);
            context.body.angular_velocity.y = -AIR_TURN * f32::from(input.steer);
        }
    }
}
