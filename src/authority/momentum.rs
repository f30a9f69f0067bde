//! Computes a body's mass and velocity, so that welding and unwelding conserve momentum.
//!
//! Both are read from components, since Rapier's bodies do not reflect this frame's commands yet.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::masses::{Lump, weigh};
use crate::actor::ties::hierarchy::with_hierarchy;
use crate::physics::live::live_body;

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
        let mut lump = weigh(world, body);
        // A welded piece's added mass is already in its collider.
        let added = world.get::<RigidBody>(body).and(world.get(body).copied());
        if let Some(AdditionalMassProperties::MassProperties(added)) = added {
            lump += Lump::new(added.mass, added.local_center_of_mass);
        }
        let mut mass = lump.mass();
        let centre = with_hierarchy(world, |hierarchy, transforms| {
            hierarchy.world_pose(body, transforms) * lump.centre()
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
