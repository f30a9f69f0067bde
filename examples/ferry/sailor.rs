//! A player. It is a dynamic body rather than a `Character`, so that a joint can pull on it: two
//! who walk apart hold each other back.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::grab::Grab;
use bevy_replicon_actors::recording::RecordingAppExt;
use bevy_replicon_actors::{
    prelude::*,
    quantize::{pack_signed, unpack_signed},
};
use serde::{Deserialize, Serialize};

use crate::{
    cargo::{BAYS, GRIP, HALF_POLE, REACH},
    common::players::Player,
    ship::Berth,
};

pub const RADIUS: f32 = 0.35;
pub const HEIGHT: f32 = 1.8;
/// Kilograms.
const MASS: f32 = 70.0;
/// Metres a second, against the deck.
const SPEED: f32 = 2.8;
const JUMP_SPEED: f32 = 3.8;
/// Metres a second squared.
const ACCELERATION: f32 = 25.0;
const TURN_PER_SECOND: f32 = 10.0;

pub fn plugin(app: &mut App) {
    app.add_movement_rules::<Sailor>()
        .record::<Sailor>("sailor");
}

/// The first two start by the ends of the pole, and the rest in rows where nobody blocks their way.
pub fn sailor(Player(number): Player) -> impl Bundle {
    let side = if number % 2 == 0 { -1.0 } else { 1.0 };
    let (layer, row) = (f32::from(number / 8), f32::from(number / 2 % 4));
    let aside = HALF_POLE + 0.9 * row.min(1.0);
    let place = vec3(side * aside, 1.0 + 2.0 * layer, 0.3 + 0.9 * row);
    let grab = Grab::with(|grab| {
        (grab.eye, grab.hand, grab.reach, grab.rigid) = (GRIP, Vec3::ZERO, REACH, true)
    });
    (
        (NetActor::default(), Sailor, grab, Berth(BAYS[0] + place)),
        RigidBody::Dynamic,
        Collider::capsule_y(HEIGHT / 2.0 - RADIUS, RADIUS),
        ColliderMassProperties::Mass(MASS),
        LockedAxes::ROTATION_LOCKED,
        Friction::coefficient(0.2),
    )
}

#[derive(Component, Serialize, Deserialize, Clone, Default)]
pub struct Orders {
    way: [i8; 2],
    pub jump: bool,
}

impl Orders {
    /// In the world's axes. A length of 1 is full speed.
    pub fn walk(&mut self, way: Vec3) {
        self.way = [way.x, way.z].map(|part| pack_signed(part, 1.0));
    }

    fn way(&self) -> Vec3 {
        let [x, z] = self.way.map(|part| unpack_signed(part, 1.0));
        vec3(x, 0.0, z).clamp_length_max(1.0)
    }
}

impl ActorInput for Orders {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.jump]
    }
}

#[derive(Component, Serialize, Deserialize)]
pub struct Sailor;

impl MovementRules for Sailor {
    type Input = Orders;

    fn step(&mut self, orders: &Orders, context: &mut MoveContext) {
        let ground = context.cast_ray(context.body.position, Dir3::NEG_Y, HEIGHT / 2.0 + 0.08);
        let (way, body) = (orders.way(), &mut context.body);
        let (facing, ..) = body.rotation.to_euler(EulerRot::YXZ);
        body.rotation = Quat::from_rotation_y(facing);
        body.angular_velocity = Vec3::ZERO;
        let Some(ground) = ground else {
            return;
        };

        let wanted = (ground.velocity + way * SPEED).with_y(body.linear_velocity.y);
        let most = ACCELERATION * context.step.as_secs_f32();
        body.linear_velocity = body.linear_velocity.move_towards(wanted, most);
        if orders.jump {
            body.linear_velocity.y = ground.velocity.y + JUMP_SPEED;
        }
        body.angular_velocity.y = ground.angular_velocity.y;
        if way != Vec3::ZERO {
            let ahead = body.rotation * Vec3::NEG_Z;
            body.angular_velocity.y += TURN_PER_SECOND * way.xz().angle_to(ahead.xz());
        }
    }
}
