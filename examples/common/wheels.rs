//! Four sprung wheels, for a car's movement rules.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

pub const CHASSIS: Vec3 = Vec3::new(1.7, 0.6, 3.0);
pub const DENSITY: f32 = 20.0;
/// Where the springs are fixed. The front is towards -Z.
pub const WHEELS: [Vec3; 4] = [
    vec3(-0.85, 0.0, -1.05),
    vec3(0.85, 0.0, -1.05),
    vec3(-0.85, 0.0, 1.05),
    vec3(0.85, 0.0, 1.05),
];
pub const WHEEL_RADIUS: f32 = 0.4;
/// How far the springs hold the chassis above the axles.
pub const AXLE_DROP: f32 = 0.21;
/// Metres a second.
pub const TOP_SPEED: f32 = 14.0;
/// Metres, with no load.
const SPRING_LENGTH: f32 = 0.75;
// These forces are per kilogram, so they are accelerations.
const STIFFNESS: f32 = 70.0;
const DAMPING: f32 = 10.0;
const GRIP: f32 = 9.0;
const ENGINE: f32 = 13.0;
/// Below this many metres or radians a second, an idle car is parked. Even at rest it ends each step
/// sinking a little, as the springs push once and gravity pulls throughout.
const STILL: f32 = 0.1;
/// Radians.
const STEERING_LOCK: f32 = 0.55;

#[derive(Clone, Copy, PartialEq)]
pub enum Footing {
    OnWheels,
    /// In the air, or on its side or roof.
    Aloft,
}

/// Applies a step of springs, grip and engine. `throttle` and `steer` are -1, 0 or 1. A car whose
/// driver is `idle` may be put to sleep.
pub fn roll(context: &mut MoveContext, throttle: i8, steer: i8, idle: bool) -> Footing {
    let body = context.body;
    if body.asleep && idle {
        return Footing::OnWheels;
    }

    let (mut footing, mut lift, mut on_scenery) = (Footing::Aloft, Vec3::ZERO, 0);
    for wheel in WHEELS {
        let at = body.position + body.rotation * wheel;
        let Some(ground) = context.cast_ray(at, body.rotation * Dir3::NEG_Y, SPRING_LENGTH) else {
            continue;
        };
        let lock = if wheel.z < 0.0 { STEERING_LOCK } else { 0.0 };
        let heading = body.rotation * Quat::from_rotation_y(-lock * f32::from(steer));
        let velocity = heading.inverse() * (context.velocity_at(at) - ground.velocity);
        let push = heading * tyre(velocity, ground.distance, throttle) / WHEELS.len() as f32;
        context.apply_force_at(push * context.mass(), at);
        footing = Footing::OnWheels;
        lift += push;
        on_scenery += usize::from(ground.is_fixed);
    }

    // Springs never rest, so Rapier would not put it to sleep.
    context.body.asleep = idle
        && on_scenery == WHEELS.len()
        && body.linear_velocity.length() + body.angular_velocity.length() < STILL
        && (lift + context.gravity).length() < 0.3;
    footing
}

/// Turns a car that is aloft back towards its wheels.
pub fn level(context: &mut MoveContext) {
    let body = &mut context.body;
    let tilt = Quat::from_rotation_arc(body.rotation * Vec3::Y, Vec3::Y).to_scaled_axis();
    body.angular_velocity = (4.0 * tilt).with_y(body.angular_velocity.y);
}

/// The acceleration that a wheel asks for. It and the velocity are in the wheel's axes.
fn tyre(velocity: Vec3, spring_length: f32, throttle: i8) -> Vec3 {
    let spring = STIFFNESS * (SPRING_LENGTH - spring_length) - DAMPING * velocity.y;
    let forwards = -velocity.z;
    let drive = match throttle {
        0 => (-4.0 * forwards).clamp(-ENGINE / 2.0, ENGINE / 2.0),
        _ => ENGINE * (f32::from(throttle) - forwards / TOP_SPEED),
    };
    Vec3::new(-GRIP * velocity.x, spring.max(0.0), -drive)
}
