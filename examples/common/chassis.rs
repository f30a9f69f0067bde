//! The body that the examples' cars share.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::vehicle::Vehicle;

pub const CHASSIS: Vec3 = Vec3::new(1.7, 0.6, 3.0);
pub const DENSITY: f32 = 20.0;

pub fn wheels() -> Vehicle {
    Vehicle::car(CHASSIS.x, 2.1)
}

/// Turns a car that is aloft back towards its wheels.
pub fn level(context: &mut MoveContext) {
    let body = &mut context.body;
    let tilt = Quat::from_rotation_arc(body.rotation * Vec3::Y, Vec3::Y).to_scaled_axis();
    body.angular_velocity = (4.0 * tilt).with_y(body.angular_velocity.y);
}
