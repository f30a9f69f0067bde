//! The bounds of bodies, and what lies near them.

use bevy::{math::bounding::Aabb3d, prelude::*};
use bevy_rapier3d::{
    parry::bounding_volume::{Aabb, BoundingVolume},
    rapier::pipeline::QueryFilter,
};

use crate::physics::body::{Body, entity_of};
use crate::physics::scene::Scene;

/// A bounding box, and the linear velocity of its body.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MovingBounds {
    pub bounds: Aabb3d,
    pub velocity: Vec3,
}

impl<'a> Scene<'a> {
    /// The box around a body's colliders, or its origin if it has none.
    pub fn bounds_of(self, body: Body<'a>) -> MovingBounds {
        let origin = body.raw.translation();
        let boxes = self
            .colliders_of(body)
            .map(|collider| collider.compute_aabb());
        moving(
            boxes
                .reduce(|a, b| a.merged(&b))
                .unwrap_or(Aabb::new(origin, origin)),
            body,
        )
    }

    /// The solid colliders within about `margin` metres of `area` that can move, each with the entity
    /// of its body, and a function that works out its bounds.
    pub fn movable_near(
        self,
        area: Aabb3d,
        margin: f32,
        mut found: impl FnMut(Entity, &dyn Fn() -> MovingBounds),
    ) {
        let filter = QueryFilter::new().exclude_sensors();
        let area = Aabb::new(area.min.into(), area.max.into()).loosened(margin);
        for (_, collider) in self.pipeline(filter).intersect_aabb_conservative(area) {
            if let Some(body) = self.parent_of(collider).filter(|body| !body.is_fixed())
                && let Some(entity) = entity_of(body.raw.user_data)
            {
                found(entity, &|| moving(collider.compute_aabb(), body));
            }
        }
    }
}

fn moving(bounds: Aabb, body: Body) -> MovingBounds {
    MovingBounds {
        bounds: Aabb3d {
            min: bounds.mins.into(),
            max: bounds.maxs.into(),
        },
        velocity: body.raw.linvel(),
    }
}
