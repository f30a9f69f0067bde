//! The player aims at whatever is under the mouse.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::{
    common::view::{KeyHelpExt, Orbit, Pointer, ReadControls},
    weapons::{Triggers, aim, eye},
};

/// How far off the sky is taken to be, in metres.
const SKY: f32 = 200.0;
/// A player who has come further than this many metres in a frame has started again.
const LEAP: f32 = 8.0;

pub fn plugin(app: &mut App) {
    app.player_help("click", "rifle")
        .player_help("C", "crouch")
        .player_help("E", "rocket")
        .player_help("Q", "rocket jump")
        // After the shared controls, which turn the view with the camera.
        .add_systems(PreUpdate, (point, fire).chain().after(ReadControls))
        .add_systems(Update, face_the_fight);
}

/// Players start near the rim, so the camera turns to the middle when they do.
fn face_the_fight(
    own: Single<&DrawnPose, With<LocallyControlled>>,
    mut camera: Single<&mut Orbit>,
    mut last: Local<Option<Vec3>>,
) {
    let at = own.translation;
    if last.replace(at).is_none_or(|last| last.distance(at) > LEAP) {
        camera.yaw = at.x.atan2(at.z);
    }
}

/// Aims at actors where they are drawn, which is where the server will look for them.
fn point(
    pointer: Pointer,
    own: Single<(&Transform, &CharacterMotion, &mut CharacterInput), With<LocallyControlled>>,
    actors: Query<(&Collider, &DrawnPose), (Without<LocallyControlled>, Without<Sensor>)>,
) {
    let Some(ray) = pointer.ray() else { return };
    let hits = actors.iter().filter_map(|(collider, drawn)| {
        let (at, turn) = (drawn.translation, drawn.rotation);
        collider.cast_ray(at, turn, ray.origin, *ray.direction, SKY, true)
    });
    let target = ray.get_point(hits.fold(SKY, f32::min));
    let (pose, motion, mut input) = own.into_inner();
    aim(&mut input, target - (pose.translation + eye(motion)));
}

fn fire(
    keys: Res<ButtonInput<KeyCode>>,
    buttons: Res<ButtonInput<MouseButton>>,
    own: Single<(&mut Triggers, &mut CharacterInput), With<LocallyControlled>>,
) {
    let (mut triggers, mut input) = own.into_inner();
    triggers.rifle |= buttons.just_pressed(MouseButton::Left);
    triggers.rocket |= keys.any_just_pressed([KeyCode::KeyE, KeyCode::KeyQ]);
    if keys.pressed(KeyCode::KeyQ) || keys.just_pressed(KeyCode::KeyQ) {
        input.pitch = -FRAC_PI_2;
    }
}
