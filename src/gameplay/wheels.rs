//! Poses the meshes of a vehicle's wheels.

use std::f32::consts::TAU;

use bevy::prelude::*;
use bevy_rapier3d::prelude::CollisionGroups;

use super::vehicle::{Steering, Vehicle};
use crate::actor::smoother::{DrawnPose, Smoother};
use crate::actor::ties::hierarchy::Hierarchy;
use crate::physics::live::Physics;
use crate::smoothing::meshes::AnimatedPart;

/// The exponential rate, per second, at which a wheel's mesh follows the steering.
const STEERING_RATE: f32 = 20.0;

/// Marks a child of a [`Vehicle`]'s [`SmoothedMesh`](crate::SmoothedMesh) as one of its wheels.
///
/// The crate sets the wheel's translation and rotation on each frame, to show its suspension, steering and roll about
/// X. That works on every peer and under any correction.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::presentation::wheels"]
#[reflect(Component)]
#[require(Transform, AnimatedPart)]
#[non_exhaustive]
pub struct WheelMesh {
    /// The index into [`wheels`](Vehicle::wheels).
    pub index: usize,
    /// Whether the wheel touches the ground.
    pub on_ground: bool,
    steer: f32,
    /// How far the wheel has rolled, in radians.
    roll: f32,
}

impl WheelMesh {
    /// The wheel with this index.
    pub fn new(index: usize) -> Self {
        Self { index, ..default() }
    }
}

pub(crate) fn pose_wheels(
    mut meshes: Query<(Entity, &mut WheelMesh, &mut Transform)>,
    vehicles: Query<(
        &Vehicle,
        &DrawnPose,
        Option<&Steering>,
        Option<&CollisionGroups>,
        &Smoother,
    )>,
    (physics, hierarchy, time): (Physics, Hierarchy, Res<Time<Virtual>>),
) {
    for (entity, mut mesh, mut transform) in &mut meshes {
        let found = hierarchy
            .ancestors(entity)
            .find_map(|above| Some((above, vehicles.get(above).ok()?)));
        let Some((actor, (vehicle, drawn, steering, groups, smoother))) = found else {
            continue;
        };
        let Some(wheel) = vehicle.wheels.get(mesh.index) else {
            continue;
        };
        let (at, down) = (drawn.pose() * wheel.at, drawn.rotation * Vec3::NEG_Y);
        let ground = physics
            .scene()
            .solids(physics.body(actor), groups)
            .cast_ray(at, down, vehicle.spring_length, true);
        let length = ground
            .as_ref()
            .map_or(vehicle.spring_length, |hit| hit.along);
        let deck = ground
            .as_ref()
            .and_then(|hit| Some(hit.body?.velocity_at(hit.point)));
        let speed = (smoother.mesh.drawn_velocity() - deck.unwrap_or_default())
            .dot(drawn.rotation * Vec3::NEG_Z);
        mesh.on_ground = ground.is_some();
        mesh.roll = (mesh.roll + speed * time.delta_secs() / vehicle.wheel_radius.max(0.01)) % TAU;
        mesh.steer.smooth_nudge(
            &steering.map_or(0.0, |own| own.get()),
            STEERING_RATE,
            time.delta_secs(),
        );
        transform.translation = wheel.at + Vec3::Y * (vehicle.wheel_radius - length);
        transform.rotation = vehicle.heading(wheel, mesh.steer) * Quat::from_rotation_x(-mesh.roll);
    }
}
