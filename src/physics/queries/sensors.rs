//! Finds the sensors that a character is in, and those that a body passed through without being
//! stepped.

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::{
        bounding_volume::BoundingVolume,
        query::{Ray, ShapeCastOptions, cast_shapes, intersection_test},
        shape::Capsule,
    },
    prelude::CollisionEvent,
    rapier::{
        dynamics::RigidBodyType,
        geometry::{Collider, CollisionEventFlags},
        math::Pose,
        pipeline::{ActiveEvents, ActiveHooks, QueryFilter},
    },
};

use super::casts::Solids;
use crate::physics::body::{Body, entity_of, raw_pose};
use crate::physics::{hooks::may_overlap, scene::Scene};

/// A sensor that a mover overlaps.
pub(crate) struct Volume<'a> {
    pub entity: Entity,
    /// The sensor's body, unless that is fixed.
    pub body: Option<Body<'a>>,
    collider: &'a Collider,
}

impl Volume<'_> {
    pub fn rotation(&self) -> Quat {
        self.collider.rotation()
    }

    /// How far a ray goes before it is inside the sensor.
    pub fn cast_ray(&self, from: Vec3, way: Vec3, most: f32) -> Option<f32> {
        (self.collider.shape()).cast_ray(self.collider.position(), &Ray::new(from, way), most, true)
    }
}

impl<'a> Solids<'a, '_> {
    /// The sensors that a capsule overlaps, among those that the mover's collision groups and the game's hooks allow.
    pub fn volumes(&self, game: &World, capsule: Capsule3d, pose: Isometry3d) -> Vec<Volume<'a>> {
        let (shape, pose) = (
            Capsule::new_y(capsule.half_length, capsule.radius),
            raw_pose(pose),
        );
        let overlapped =
            self.colliders_in(shape.aabb(&pose))
                .into_iter()
                .filter(|&(handle, other)| {
                    other.is_sensor()
                        && intersection_test(&pose, &shape, other.position(), other.shape())
                            == Ok(true)
                        && (self.own_collider())
                            .is_none_or(|(own, _)| may_overlap(game, self.scene, [handle, own]))
                });
        let volume = |(_, collider): (_, &'a Collider)| {
            Some(Volume {
                entity: entity_of(collider.user_data)?,
                body: self
                    .scene
                    .parent_of(collider)
                    .filter(|body| !body.is_fixed()),
                collider,
            })
        };
        overlapped.filter_map(volume).collect()
    }
}

impl<'a> Scene<'a> {
    /// Start and stop events for the sensors that a body passed right through when it jumped by `way`
    /// to its current position. Rapier itself reports the overlaps at either end of the jump.
    pub fn crossings(self, body: Body<'a>, way: Vec3) -> Vec<CollisionEvent> {
        let others = self.pipeline(QueryFilter::new().exclude_rigid_body(body.id.0));
        let mut events = Vec::new();
        for &handle in body.raw.colliders() {
            let Some(own) = self.colliders.get(handle).filter(|own| own.is_enabled()) else {
                continue;
            };
            let to = *body.raw.position() * own.position_wrt_parent().copied().unwrap_or_default();
            let from = Pose::from_parts(to.translation - way, to.rotation);
            let area = (own.shape().compute_aabb(&from)).merged(&own.shape().compute_aabb(&to));
            for (other_handle, other) in others.intersect_aabb_conservative(area) {
                let (shape, at, other_shape) = (own.shape(), other.position(), other.shape());
                let options = ShapeCastOptions::with_max_time_of_impact(1.0);
                if self.reports_overlap(own, other)
                    && self.contacts.intersection_pair(handle, other_handle) != Some(true)
                    && intersection_test(&to, shape, at, other_shape) == Ok(false)
                    && cast_shapes(&from, way, shape, at, Vec3::ZERO, other_shape, options)
                        .is_ok_and(|hit| hit.is_some())
                    && let Some((a, b)) = entity_of(own.user_data).zip(entity_of(other.user_data))
                {
                    let flags = CollisionEventFlags::SENSOR;
                    events.push(CollisionEvent::Started(a, b, flags));
                    events.push(CollisionEvent::Stopped(a, b, flags));
                }
            }
        }
        events
    }

    /// Whether Rapier is sure to raise a sensor's event when these two overlap.
    fn reports_overlap(self, a: &Collider, b: &Collider) -> bool {
        let [first, second] = [a, b].map(|collider| {
            let parent = self.parent_of(collider);
            parent.map_or(RigidBodyType::Fixed, |body| body.raw.body_type())
        });
        (a.is_sensor() || b.is_sensor())
            && (a.active_events() | b.active_events()).contains(ActiveEvents::COLLISION_EVENTS)
            && (a.active_collision_types() | b.active_collision_types()).test(first, second)
            && a.collision_groups().test(b.collision_groups())
            && !(a.active_hooks() | b.active_hooks())
                .contains(ActiveHooks::FILTER_INTERSECTION_PAIR)
    }
}
