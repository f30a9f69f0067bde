//! The bounds of bodies, and what lies near them.

use bevy::{math::bounding::Aabb3d, prelude::*};
use bevy_rapier3d::{
    parry::bounding_volume::{Aabb, BoundingVolume},
    rapier::pipeline::QueryFilter,
};

use crate::physics::body::Body;
use crate::physics::scene::Scene;

/// A bounding box, and the linear velocity of its body.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MovingBounds {
    pub bounds: Aabb3d,
    pub velocity: Vec3,
}

/// A box that is `margin` metres wider on each side. Bevy's `grow` would panic in a debug build if a game has made a pose
/// that is not finite.
pub(crate) fn widened(bounds: Aabb3d, margin: f32) -> Aabb3d {
    Aabb3d {
        min: bounds.min - margin,
        max: bounds.max + margin,
    }
}

/// A solid collider that can move.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Movable {
    /// The entity of its body.
    pub entity: Entity,
    pub bounds: MovingBounds,
    /// The wider box by which Rapier's queries find it.
    pub loose_bounds: Aabb3d,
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

    /// The solid colliders that can move and are about within `area`, of the bodies whose entity `is_wanted`.
    pub fn movable_near(self, area: Aabb3d, is_wanted: impl Fn(Entity) -> bool) -> Vec<Movable> {
        let pipeline = self.pipeline(QueryFilter::new().exclude_sensors());
        let near =
            pipeline.intersect_aabb_conservative(Aabb::new(area.min.into(), area.max.into()));
        let movable = near.filter_map(|(handle, collider)| {
            let body = self.parent_of(collider).filter(|body| !body.is_fixed())?;
            Some(Movable {
                entity: body.entity().filter(|&entity| is_wanted(entity))?,
                bounds: moving(collider.compute_aabb(), body),
                loose_bounds: to_bevy(pipeline.bvh.leaf_node(handle.into_raw_parts().0)?.aabb()),
            })
        });
        movable.collect()
    }
}

fn to_bevy(bounds: Aabb) -> Aabb3d {
    Aabb3d {
        min: bounds.mins.into(),
        max: bounds.maxs.into(),
    }
}

fn moving(bounds: Aabb, body: Body) -> MovingBounds {
    MovingBounds {
        bounds: to_bevy(bounds),
        velocity: body.raw.linvel(),
    }
}
