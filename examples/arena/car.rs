//! A car: a dynamic body on four springs, driven by rules that every peer runs.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

pub const CHASSIS: Vec3 = Vec3::new(1.7, 0.6, 3.0);
pub const DENSITY: f32 = 20.0;
/// Where the springs are fixed. The front is towards -Z.
pub const WHEELS: [Vec3; 4] = [
    vec3(-0.85, 0.0, -1.05),
    vec3(0.85, 0.0, -1.05),
    vec3(-0.85, 0.0, 1.05),
    vec3(0.85, 0.0, 1.05),
];
/// Metres, with no load.
const SPRING_LENGTH: f32 = 0.75;
// These forces are per kilogram, so they are accelerations.
const STIFFNESS: f32 = 70.0;
const DAMPING: f32 = 10.0;
const GRIP: f32 = 9.0;
const ENGINE: f32 = 13.0;
/// Metres a second.
const TOP_SPEED: f32 = 14.0;
const HOP_SPEED: f32 = 5.0;
/// Below this many metres or radians a second, an idle car is parked. Even at rest it ends each step
/// sinking a little, as the springs push once and gravity pulls throughout.
const STILL: f32 = 0.1;
/// Radians.
const STEERING_LOCK: f32 = 0.55;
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
        let (body, idle) = (context.body, *input == CarInput::default());
        if body.asleep && idle {
            return;
        }
        context.body.asleep = false;

        // Every wheel is worked out before any pushes, or the car would pull to one side.
        let wheels = WHEELS.map(|wheel| touch(wheel, input, context));
        let is_firm = |wheel: &Option<Touch>| wheel.is_some_and(|wheel| wheel.on_fixed_ground);
        let speed = body.linear_velocity.length() + body.angular_velocity.length();
        let lift: Vec3 = wheels.iter().flatten().map(|wheel| wheel.force).sum();
        let balanced = (lift / context.mass() + context.gravity).length() < 0.3;
        if idle && speed < STILL && balanced && wheels.iter().all(is_firm) {
            // Springs never rest, so Rapier would not put it to sleep.
            context.body.asleep = true;
            return;
        }
        for wheel in wheels.iter().flatten() {
            context.apply_force_at(wheel.force, wheel.at);
        }

        if input.hop && self.cooldown == 0 {
            self.cooldown = HOP_COOLDOWN_STEPS;
            context.apply_impulse(Vec3::Y * HOP_SPEED * context.mass());
        }
        // A hop also puts it back on its wheels.
        if self.cooldown > 0 && wheels.iter().all(Option::is_none) {
            let tilt = Quat::from_rotation_arc(body.rotation * Vec3::Y, Vec3::Y).to_scaled_axis();
            context.body.angular_velocity = (4.0 * tilt).with_y(body.angular_velocity.y);
        }
    }
}

/// What the ground does to one wheel.
#[derive(Clone, Copy)]
struct Touch {
    force: Vec3,
    at: Vec3,
    on_fixed_ground: bool,
}

fn touch(wheel: Vec3, input: &CarInput, context: &MoveContext) -> Option<Touch> {
    let body = context.body;
    let (at, up) = (
        body.position + body.rotation * wheel,
        body.rotation * Vec3::Y,
    );
    let (ground, length) = context.scene().cast_ray(at, -up, SPRING_LENGTH, true)?;
    let velocity = context.velocity_at(at);
    let spring = (STIFFNESS * (SPRING_LENGTH - length) - DAMPING * velocity.dot(up)).max(0.0);

    let lock = if wheel.z < 0.0 { STEERING_LOCK } else { 0.0 };
    let heading = body.rotation * Quat::from_rotation_y(-lock * f32::from(input.steer));
    let (ahead, across) = (heading * Vec3::NEG_Z, heading * Vec3::X);
    let drive = match input.throttle {
        0 => (-4.0 * velocity.dot(ahead)).clamp(-ENGINE / 2.0, ENGINE / 2.0),
        throttle => ENGINE * (f32::from(throttle) - velocity.dot(ahead) / TOP_SPEED),
    };
    let acceleration = up * spring + ahead * drive - across * GRIP * velocity.dot(across);
    Some(Touch {
        force: acceleration * context.mass() / WHEELS.len() as f32,
        at,
        on_fixed_ground: context.world().get(ground) == Some(&RigidBody::Fixed),
    })
}
