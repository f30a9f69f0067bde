//! Computes a body's mass and velocity, so that welding and unwelding conserve momentum.
//!
//! Both are read from components, since Rapier's bodies do not reflect this frame's commands yet.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::actor::ties::hierarchy::with_hierarchy;
use crate::physics::{live::live_body, mass::collider_mass, sync::body_parts};

/// A body's mass, centre of mass and velocity.
pub(crate) struct Motion {
    mass: f32,
    /// The centre of mass, in the world.
    pub centre: Vec3,
    velocity: Velocity,
}

impl Motion {
    /// The motion of an entity, and of the colliders below it that have no other body.
    pub fn of(world: &mut World, body: Entity) -> Self {
        let mut lumps: Vec<_> = body_parts(world, body)
            .into_iter()
            .filter_map(|part| {
                let properties = world.get(part).copied().unwrap_or_default();
                Some((part, collider_mass(world.get(part)?, properties)))
            })
            .collect();
        // A welded piece's added mass is already in its collider.
        let added = world.get::<RigidBody>(body).and(world.get(body).copied());
        if let Some(AdditionalMassProperties::MassProperties(added)) = added {
            lumps.push((body, (added.mass, added.local_center_of_mass)));
        }
        let mut mass = lumps.iter().map(|(_, (mass, _))| mass).sum();
        let centre = with_hierarchy(world, |hierarchy, transforms| {
            let pose = |part| hierarchy.world_pose(part, transforms);
            let origin = Vec3::from(pose(body).translation);
            let moments = lumps
                .iter()
                .map(|&(part, (mass, at))| (pose(part) * at - origin) * mass);
            origin + moments.sum::<Vec3>() / f32::max(mass, f32::MIN_POSITIVE)
        });
        if let Some(AdditionalMassProperties::Mass(added)) = added {
            mass += added;
        }

        let velocity = world.get(body).copied().or_else(|| {
            let state = live_body(world, body)?.state();
            Some(Velocity {
                linear: state.linear_velocity,
                angular: state.angular_velocity,
            })
        });
        Self {
            mass,
            centre,
            velocity: velocity.unwrap_or_default(),
        }
    }

    pub fn velocity_at(&self, point: Vec3) -> Velocity {
        let Velocity { linear, angular } = self.velocity;
        Velocity {
            linear: linear + angular.cross(point - self.centre),
            angular,
        }
    }

    /// The velocity of the welded pair. It keeps their linear momentum, and the spin of `self`.
    pub fn joined_by(&self, piece: &Self) -> Velocity {
        let share = piece.mass / (self.mass + piece.mass).max(f32::MIN_POSITIVE);
        Velocity {
            linear: self.velocity.linear.lerp(piece.velocity.linear, share),
            ..self.velocity
        }
    }
}
