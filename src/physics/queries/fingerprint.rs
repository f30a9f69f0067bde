//! Hashes the colliders around a body, to detect a change without keeping a copy of them.

use std::hash::{BuildHasher, Hash, Hasher};

use bevy::platform::hash::FixedHasher;
use bevy_rapier3d::parry::bounding_volume::BoundingVolume;
use bevy_rapier3d::rapier::prelude::QueryFilter;

use super::{casts::has_hooks, pieces::APPROACH};
use crate::physics::{body::Body, scene::Scene};

impl<'a> Scene<'a> {
    /// A hash of gravity and of the colliders that could, in one step, come within `share` times the
    /// body's size of the body. `None` if the body has a joint, or if one of those colliders moves, is
    /// a sensor or has hooks: the game decides what sensors and hooks do.
    pub fn fingerprint_around(self, body: Body<'a>, share: f32) -> Option<u64> {
        let area = self.colliders_of(body).next()?.compute_aabb();
        let area = area.loosened(area.extents().max_element() * share + APPROACH);
        if self.jointed_to(body.id).next().is_some() {
            return None;
        }
        // A sum, since the order of a query's results changes as distant things move.
        let mut sum = FixedHasher.hash_one(self.gravity.to_array().map(f32::to_bits));
        let pipeline = self.pipeline(QueryFilter::new());
        for (handle, collider) in pipeline.intersect_aabb_conservative(area) {
            let parent = self.parent_of(collider);
            let moves = parent.is_some_and(|other| {
                other.is_moving() || other.is_kinematic() && !other.is_parked()
            });
            if moves || collider.is_sensor() || has_hooks(collider) {
                return None;
            }
            let (pose, mut hasher) = (collider.position(), FixedHasher.build_hasher());
            (
                handle,
                std::ptr::from_ref(collider.shape()).addr(),
                collider.is_enabled(),
            )
                .hash(&mut hasher);
            (collider.collision_groups(), collider.solver_groups()).hash(&mut hasher);
            parent
                .map(|other| (other.is_fixed(), other.is_dynamic()))
                .hash(&mut hasher);
            let numbers = pose.translation.extend(collider.contact_skin()).to_array();
            [numbers, pose.rotation.to_array()]
                .map(|four| four.map(f32::to_bits))
                .hash(&mut hasher);
            sum = sum.wrapping_add(hasher.finish());
        }
        Some(sum)
    }
}
