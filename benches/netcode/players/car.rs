//! The examples' car, and how a scripted player drives it.

#[expect(dead_code, reason = "these cars never leave the ground")]
#[path = "../../../examples/common/chassis.rs"]
mod chassis;

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

use self::chassis::{CHASSIS, DENSITY};
use super::script::{self, Hands, PLAYERS, ROAM};
use crate::owner::OWNER;

/// Metres from the player who watches. A car needs room to turn back.
const DISTANCE: f32 = 45.0;

/// The homes are on a ring, since a row would reach out of the watcher's range.
pub fn home(player: usize) -> Vec3 {
    let turn = Quat::from_rotation_y(TAU * player as f32 / (PLAYERS - 1) as f32);
    script::home(OWNER) + turn * Vec3::X * DISTANCE
}

#[derive(Component, Serialize, Deserialize)]
pub struct Car;

#[derive(Component, Serialize, Deserialize, Clone, Default, PartialEq)]
pub struct Controls {
    pub throttle: i8,
    pub steer: i8,
}

impl ActorInput for Controls {}

impl Controls {
    /// The keys steer, and the back key lifts the throttle. A car that has strayed steers for home.
    pub fn new(hands: &Hands, from_home: Vec3, rotation: Quat) -> Self {
        let home = rotation.inverse() * -from_home;
        let is_homeward = -home.z > home.x.abs();
        let steer = if home.length() > ROAM && !is_homeward {
            home.x.signum() as i8
        } else {
            hands.keys.x as i8
        };
        Self {
            throttle: (hands.keys.y <= 0).into(),
            steer,
        }
    }
}

impl MovementRules for Car {
    type Input = Controls;

    fn step(&mut self, input: &Controls, context: &mut MoveContext) {
        context.drive(input.throttle.into(), input.steer.into());
    }
}

pub fn plugin(app: &mut App) {
    app.add_movement_rules::<Car>()
        .add_observer(|add: On<Add, Car>, mut commands: Commands| {
            let Vec3 { x, y, z } = CHASSIS / 2.0;
            let mass = ColliderMassProperties::Density(DENSITY);
            commands
                .entity(add.entity)
                .insert((
                    RigidBody::Dynamic,
                    Collider::cuboid(x, y, z),
                    mass,
                    chassis::wheels(),
                ))
                .with_child(SmoothedMesh);
        });
}
