//! A character with the speed, acceleration, braking and jump of the crate's, on a level floor.

use std::f32::consts::TAU;

use avian3d::prelude::*;
use bevy::{ecs::entity::MapEntities, prelude::*};
use lightyear::prelude::input::native::ActionState;
use serde::{Deserialize, Serialize};

use super::script::Hands;

const MAX_SPEED: f32 = 6.0;
/// It brakes as hard.
const ACCELERATION: f32 = 20.0;
const AIR_CONTROL: f32 = 0.3;
const JUMP_SPEED: f32 = 5.0;
const GRAVITY: f32 = 9.81;

/// Rounded as the crate rounds its own.
#[derive(Serialize, Deserialize, Reflect, Clone, Debug, Default, PartialEq)]
pub struct Controls {
    movement: [i8; 2],
    yaw: [u8; 2],
    pub jump: bool,
}

impl MapEntities for Controls {
    fn map_entities<M: EntityMapper>(&mut self, _: &mut M) {}
}

impl Controls {
    pub fn new(hands: &Hands, from_home: Vec3) -> Self {
        let movement = (hands.movement(from_home).xz() * 127.0).round();
        let turns = hands.yaw.rem_euclid(TAU) / TAU;
        Self {
            movement: movement.to_array().map(|part| part as i8),
            yaw: ((turns * f32::from(u16::MAX)) as u16).to_le_bytes(),
            jump: hands.jump,
        }
    }
}

/// It touches nothing, so it needs no collider. Its position is that of its feet.
pub fn body() -> impl Bundle {
    (RigidBody::Kinematic, ActionState::<Controls>::default())
}

/// Sets the velocity, by which Avian then moves the body.
pub fn walk(
    time: Res<Time>,
    mut characters: Query<
        (&ActionState<Controls>, &Position, &mut LinearVelocity),
        With<RigidBody>,
    >,
) {
    let seconds = time.delta_secs();
    for (controls, feet, mut velocity) in &mut characters {
        let stands = feet.y < 0.01;
        let grip = if stands { 1.0 } else { AIR_CONTROL };
        let goal = Vec2::from(controls.movement.map(f32::from)) / 127.0 * MAX_SPEED;
        let level = velocity
            .xz()
            .move_towards(goal, ACCELERATION * grip * seconds);
        let rise = if stands && controls.jump {
            JUMP_SPEED
        } else {
            (velocity.y - GRAVITY * seconds).max(-feet.y / seconds)
        };
        velocity.set_if_neq(LinearVelocity(vec3(level.x, rise, level.y)));
    }
}
