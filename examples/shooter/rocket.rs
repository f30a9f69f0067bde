//! Rockets, which their owner's client spawns at once and the server then takes over.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::blast::{Detonated, STAND_OFF};

/// Metres a second.
const SPEED: f32 = 100.0;
/// Metres from the eye, which is clear of the shooter's capsule even when aiming down.
const MUZZLE: f32 = 1.5;
/// A rocket that is this many metres from the middle has missed.
const LOST: f32 = 250.0;

pub fn plugin(app: &mut App) {
    app.replicate_and_record::<Rocket>("rocket")
        .add_shared_force::<Rocket>()
        .add_observer(launch)
        .add_observer(add_body)
        .add_observer(explode);
}

#[derive(Event)]
pub struct RocketFired {
    pub spawn: PredictedSpawn,
    pub ray: Ray3d,
}

#[derive(Component, Serialize, Deserialize)]
pub struct Rocket;

#[derive(Event)]
struct Arrived {
    rocket: Entity,
    at: Vec3,
}

/// Runs on the server and on the shooter's client.
fn launch(fired: On<RocketFired>, mut commands: Commands) {
    let RocketFired { spawn, ray } = *fired;
    commands.spawn((
        Rocket,
        spawn,
        Transform::from_translation(ray.get_point(MUZZLE)).looking_to(ray.direction, Vec3::Y),
        Velocity::linear(ray.direction * SPEED),
    ));
}

fn add_body(add: On<Add, Rocket>, mut commands: Commands) {
    commands.entity(add.entity).insert((
        RigidBody::Dynamic,
        Collider::ball(0.1),
        Sensor,
        Ccd::enabled(),
        GravityScale(0.0),
    ));
}

/// Every peer stops a rocket at what it meets, where a solid one would glance off while a client
/// waits for the server's word.
impl SharedForce for Rocket {
    fn apply(&self, context: &mut MoveContext) {
        let (at, ahead) = (context.body.position, context.body.rotation * Vec3::NEG_Z);
        let step = context.step.as_secs_f32();
        let reach = SPEED * step + STAND_OFF;
        let hit = context.scene().cast_ray(at, ahead, reach, true);
        let room = hit.map_or(reach, |(_, distance)| distance) - STAND_OFF;
        context.body.linear_velocity = ahead * room.max(0.0) / step;
        if room < 0.01 || at.length() > LOST {
            let rocket = context.entity;
            context.raise(Arrived { rocket, at });
        }
    }
}

/// Only the server and the owner have the `PredictedSpawn`. Other clients wait to be told.
fn explode(arrived: On<Arrived>, mut commands: Commands, rockets: Query<&PredictedSpawn>) {
    if let Ok(spawn) = rockets.get(arrived.rocket) {
        commands.trigger(Detonated {
            source: arrived.rocket,
            at: arrived.at,
            culprit: Some(spawn.owner()),
        });
        commands.entity(arrived.rocket).despawn();
    }
}
