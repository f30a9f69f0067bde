//! How the course looks, and a character that rolls.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::{
    common::view::{Figure, KeyHelpExt, Orbit, Workshop, meshes},
    course::layout::{Kind, Part},
    course::rules::ROLL_TIME,
};

/// Metres from one rung of a ladder to the next.
const RUNG_GAP: f32 = 0.4;

pub fn plugin(app: &mut App) {
    app.player_help("C", "crouch, dive")
        .add_observer(dress)
        .add_systems(PostStartup, avoid_scenery)
        .add_systems(Update, tumble);
}

/// The course has a roof, and a ledge that hangs over the planet.
fn avoid_scenery(mut camera: Single<&mut Orbit>) {
    camera.avoids_scenery = true;
}

fn dress(add: On<Add, Part>, parts: Query<&Part>, mut commands: Commands, mut workshop: Workshop) {
    let Ok(&Part { kind, size }) = parts.get(add.entity) else {
        return;
    };
    let mut block = |colour| vec![workshop.block(size, colour, Vec3::ZERO)];
    let pieces = match kind {
        Kind::Block => block(Color::srgb_u8(150, 163, 196)),
        Kind::Water => block(Color::srgba_u8(40, 140, 255, 130)),
        Kind::JumpPad => block(Color::srgb_u8(255, 79, 139)),
        Kind::Lift => block(Color::srgb_u8(95, 227, 255)),
        Kind::Door => block(Color::srgb_u8(255, 157, 60)),
        Kind::Ladder => (0..(size.y / RUNG_GAP) as u8)
            .map(|rung| Vec3::Y * (size.y / 2.0 - (f32::from(rung) + 0.5) * RUNG_GAP))
            .map(|at| workshop.block(size.with_y(0.08), Color::srgb_u8(255, 201, 60), at))
            .collect(),
        Kind::Planet => vec![workshop.shape(
            meshes::banded_ball(size.x / 2.0),
            Color::srgb_u8(155, 224, 82),
            Vec3::ZERO,
        )],
        Kind::GravityField => return,
    };
    let mesh = (SmoothedMesh, Visibility::default(), Children::spawn(pieces));
    commands
        .entity(add.entity)
        .insert(Visibility::default())
        .with_child(mesh);
}

/// Every peer knows how far a roll has got, so the somersault keeps step with it.
fn tumble(characters: Query<&CharacterMotion>, mut figures: Query<(&Figure, &mut Transform)>) {
    for (figure, mut pose) in &mut figures {
        if let Some(roll) = characters
            .get(figure.0)
            .ok()
            .and_then(CharacterMotion::root_motion)
        {
            pose.rotation =
                Quat::from_rotation_x(-TAU * roll.elapsed().div_duration_f32(ROLL_TIME));
        }
    }
}
