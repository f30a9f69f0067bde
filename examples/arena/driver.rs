//! Getting into a car and out of it. Both answer at once, since rules decide them.

use bevy::prelude::*;
use bevy_replicon_actors::grab::Grip;
use bevy_replicon_actors::prelude::*;

use crate::car::Car;

/// Metres, between centres.
const REACH: f32 = 3.5;
const SEAT: Vec3 = Vec3::new(0.0, 0.6, 0.3);
/// A driver leaps out upwards, where no wall can be. Metres, and metres a second.
const EXIT_HEIGHT: f32 = 1.6;
const LEAP: Vec3 = Vec3::new(-3.5, 5.0, 0.0);

/// In a runner's rules.
pub fn enter(context: &mut MoveContext) {
    let near = context.actors_within(context.body.position, REACH);
    let is_free_car =
        |car: &&OtherActor| !car.is_controlled && context.world().get::<Car>(car.entity).is_some();
    let has_empty_hands = context
        .get::<Grip>()
        .is_none_or(|grip| grip.held().is_none());
    if let Some(car) = near.iter().find(is_free_car).filter(|_| has_empty_hands) {
        context.board(car.entity, SEAT.into());
    }
}

/// In a car's rules.
pub fn leave(context: &mut MoveContext) {
    let upright = Quat::from_rotation_y(context.body.rotation.to_euler(EulerRot::YXZ).0);
    let exit = Isometry3d::new(context.body.position + Vec3::Y * EXIT_HEIGHT, upright);
    for driver in context.attached() {
        context.alight(driver, exit, upright * LEAP);
    }
}
