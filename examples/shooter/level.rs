//! The floor, the walls and the barrels. The server places them, and their bodies replicate.

use std::time::Duration;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::{health::Health, scene::ShooterScene};

pub const BARREL_RADIUS: f32 = 0.45;
pub const BARREL_HEIGHT: f32 = 1.3;
const RESTOCK: Duration = Duration::from_secs(8);
const RIM_HEIGHT: f32 = 1.6;

pub fn plugin(app: &mut App) {
    app.replicate_and_record::<Block>("block")
        .replicate_and_record::<Barrel>("barrel")
        .add_systems(OnEnter(ServerState::Running), build)
        .add_systems(FixedPreUpdate, restock);
}

#[derive(Component, Serialize, Deserialize)]
pub struct Block {
    pub size: Vec3,
    pub is_floor: bool,
}

#[derive(Component, Serialize, Deserialize)]
pub struct Barrel;

/// Where the server puts a barrel, and another some time after that has gone.
#[derive(Component)]
struct Stand {
    at: Vec3,
    barrel: Entity,
    empty_for: Duration,
}

fn build(mut commands: Commands, scene: Res<ShooterScene>) {
    let mut block = |underside: Vec3, size: Vec3, is_floor| {
        let pose = Transform::from_translation(underside + Vec3::Y * size.y / 2.0);
        let Vec3 { x, y, z } = size / 2.0;
        let body = (RigidBody::Fixed, Collider::cuboid(x, y, z));
        commands.spawn((NetActor::default(), Block { size, is_floor }, body, pose));
    };
    block(Vec3::NEG_Y, vec3(scene.floor, 1.0, scene.floor), true);
    for out in [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z] {
        let size = out.abs() * 0.5 + out.zyx().abs() * scene.floor + Vec3::Y * RIM_HEIGHT;
        block(out * (scene.floor / 2.0 + 0.25), size, false);
    }
    for plan in &scene.blocks {
        block(plan.at.0, plan.size.map(|length| length.0).into(), false);
    }
    for place in &scene.barrels {
        commands.spawn(Stand {
            at: place.0 + Vec3::Y * BARREL_HEIGHT / 2.0,
            barrel: Entity::PLACEHOLDER,
            empty_for: RESTOCK,
        });
    }
}

fn restock(
    mut commands: Commands,
    mut stands: Query<&mut Stand>,
    barrels: Query<(), With<Barrel>>,
    time: Res<Time>,
) {
    for mut stand in &mut stands {
        if !barrels.contains(stand.barrel) {
            stand.empty_for += time.delta();
        }
        if stand.empty_for >= RESTOCK {
            let pose = Transform::from_translation(stand.at);
            let barrel = commands.spawn((
                (NetActor::default(), Barrel, Health::BARREL, pose),
                (RigidBody::Dynamic, Velocity::zero()),
                Collider::cylinder(BARREL_HEIGHT / 2.0, BARREL_RADIUS),
                ColliderMassProperties::Mass(60.0),
                Damping {
                    linear_damping: 0.0,
                    angular_damping: 1.5,
                },
            ));
            (stand.barrel, stand.empty_for) = (barrel.id(), Duration::ZERO);
        }
    }
}
