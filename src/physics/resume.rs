//! Saves and restores the state that Rapier keeps for a body outside its components.

use bevy::prelude::*;
use bevy_rapier3d::{prelude::*, rapier::dynamics::RigidBodyType};

use super::body::{Bodies, Body, BodyId, raw_pose};

impl Body<'_> {
    /// For how many seconds the body has been still enough to sleep.
    pub fn still_for(self) -> f32 {
        self.raw.activation().time_since_can_sleep
    }
}

impl Bodies<'_> {
    pub fn set_still_for(&mut self, id: BodyId, seconds: f32) {
        self.0[id.0].activation_mut().time_since_can_sleep = seconds;
    }

    /// Makes a position-based body sweep from `pose` to where its `Transform` is. A new body would
    /// begin at its `Transform`, with no velocity, and leave its riders a step behind.
    pub fn sweep_from(&mut self, id: BodyId, pose: Isometry3d, velocity: Velocity) {
        let body = &mut self.0[id.0];
        if body.body_type() == RigidBodyType::KinematicPositionBased {
            let next = *body.next_position();
            // Rapier ignores a velocity that is set on a position-based body, so the type is switched meanwhile.
            body.set_body_type(RigidBodyType::KinematicVelocityBased, true);
            body.set_linvel(velocity.linear, true);
            body.set_angvel(velocity.angular, true);
            body.set_body_type(RigidBodyType::KinematicPositionBased, true);
            body.set_position(raw_pose(pose), true);
            body.set_next_kinematic_position(next);
        }
    }

    /// Works out a new body's mass, which Rapier otherwise does only as it steps.
    pub fn weigh(&mut self, id: BodyId) {
        self.0[id.0].recompute_mass_properties_from_colliders(self.1);
    }
}

/// Lets scene queries find new or moved colliders. Rapier updates its broad phase only as it steps.
pub(crate) fn index_colliders(
    mut contexts: Query<(
        &mut RapierRigidBodySet,
        &mut RapierContextColliders,
        &mut RapierContextSimulation,
    )>,
) {
    for (set, mut colliders, mut simulation) in &mut contexts {
        set.propagate_modified_body_positions_to_colliders(&mut colliders);
        let simulation = &mut *simulation;
        for (handle, collider) in colliders.colliders.iter_enabled() {
            let parameters = &simulation.integration_parameters;
            let aabb = collider.compute_broad_phase_aabb(parameters, &set.bodies);
            // A disabled body's colliders are switched off only as Rapier steps.
            let is_solid = (collider.parent()).is_none_or(|body| set.bodies[body].is_enabled());
            if is_solid && (aabb.mins + aabb.maxs).is_finite() {
                simulation.broad_phase.set_aabb(parameters, handle, aabb);
            }
        }
    }
}

/// The size of a collider's bounding box, before its entity's scale.
pub(crate) fn collider_size(collider: &Collider) -> Option<Vec3> {
    let shape = collider.as_unscaled_typed_shape();
    Some(
        shape
            .raw_scale_by(Vec3::ONE, 1)?
            .compute_local_aabb()
            .extents(),
    )
}
