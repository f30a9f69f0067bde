//! An actor's colliders as one rigid shape, which can be tested at any pose without moving the actor.

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::{
        bounding_volume::BoundingVolume,
        query::{
            ContactManifold, DefaultQueryDispatcher, PersistentQueryDispatcher, Ray,
            ShapeCastOptions,
        },
        shape::Ball,
    },
    rapier::{
        geometry::{Collider, ColliderHandle},
        math::Pose,
        pipeline::QueryFilter,
    },
};
use smallvec::SmallVec;

use super::casts::has_hooks;
use crate::physics::body::{Body, raw_pose};
use crate::physics::scene::Scene;

pub(crate) struct Hull<'a> {
    scene: Scene<'a>,
    parts: SmallVec<[Part<'a>; 2]>,
}

struct Part<'a> {
    handle: ColliderHandle,
    collider: &'a Collider,
    /// Relative to the actor.
    pose: Pose,
    /// Whether scenery should stop this collider. An attached actor with a body of its own passes through.
    is_solid: bool,
}

/// A solid collider that a [`Hull`] overlaps, or is near to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Touch {
    /// In metres, and negative across a gap.
    pub depth: f32,
    /// Points out of the touched collider.
    pub normal: Vec3,
    /// Whether the touched collider is fixed, with no hook that might let the hull through.
    pub is_scenery: bool,
}

impl<'a> Hull<'a> {
    /// The enabled colliders among `handles`, of an actor that is at `pose` with this `body`.
    pub(crate) fn new(
        scene: Scene<'a>,
        body: Option<Body>,
        pose: Isometry3d,
        handles: impl Iterator<Item = ColliderHandle>,
    ) -> Self {
        let part = |handle| {
            let collider = scene.colliders.get(handle).filter(|own| own.is_enabled())?;
            let is_own = collider.parent() == body.map(|body| body.id.0);
            let on_body = collider.position_wrt_parent().filter(|_| is_own);
            Some(Part {
                handle,
                collider,
                pose: on_body.map_or_else(|| raw_pose(pose).inv_mul(collider.position()), |at| *at),
                is_solid: is_own && !collider.is_sensor() && !has_hooks(collider),
            })
        };
        let parts = handles.filter_map(part).collect();
        Self { scene, parts }
    }

    /// Balls, each a centre relative to the actor and a radius, whose convex hull holds every collider.
    pub fn corners(&self) -> Vec<(Vec3, f32)> {
        let mut corners = Vec::new();
        for Part { collider, pose, .. } in &self.parts {
            let shape = collider.shape();
            if let Some(ball) = shape.as_ball() {
                corners.push((pose.translation, ball.radius));
            } else if let Some(capsule) = shape.as_capsule() {
                let ends = [capsule.segment.a, capsule.segment.b];
                corners.extend(ends.map(|end| (*pose * end, capsule.radius)));
            } else {
                let vertices = shape.compute_local_aabb().vertices();
                corners.extend(vertices.map(|vertex| (*pose * vertex, 0.0)));
            }
        }
        corners
    }

    /// Half the thickness of the hull's thinnest solid collider, in metres, if it has one.
    pub fn thickness(&self) -> Option<f32> {
        let solids = self.parts.iter().filter(|part| part.is_solid);
        (solids.map(|part| part.collider.shape().ccd_thickness())).reduce(f32::min)
    }

    /// The contacts that the hull's solid colliders would have at `pose`, including gaps of up to `margin` metres.
    pub fn touches(&self, pose: Isometry3d, margin: f32) -> Vec<Touch> {
        let (mut touches, mut manifolds) = (Vec::new(), Vec::<ContactManifold<(), ()>>::new());
        for part in self.parts.iter().filter(|part| part.is_solid) {
            let (shape, at) = (part.collider.shape(), raw_pose(pose) * part.pose);
            let all = self.scene.pipeline(QueryFilter::new());
            let near = all.intersect_aabb_conservative(shape.compute_aabb(&at).loosened(margin));
            for (_, other) in near.filter(|&(handle, other)| self.meets(part, handle, other)) {
                manifolds.clear();
                let offset = other.position().inv_mul(&at);
                // A pair of shapes that Rapier cannot collide has no contacts.
                let _ = DefaultQueryDispatcher.contact_manifolds(
                    &offset,
                    other.shape(),
                    shape,
                    margin,
                    &mut manifolds,
                    &mut None,
                );
                for manifold in &manifolds {
                    let gap = manifold
                        .points
                        .iter()
                        .map(|point| point.dist)
                        .reduce(f32::min);
                    let piece = manifold
                        .subshape_pos1()
                        .map_or(Quat::IDENTITY, |at| at.rotation);
                    touches.extend(gap.filter(|&gap| gap <= margin).map(|gap| Touch {
                        depth: -gap,
                        normal: other.position().rotation * piece * manifold.local_n1,
                        is_scenery: self.is_scenery(other),
                    }));
                }
            }
        }
        touches
    }

    /// The share of the straight line between two poses that the hull can travel before it meets
    /// scenery. Each solid collider is swept as a small ball at its centre.
    pub fn free_share(&self, from: Isometry3d, to: Isometry3d) -> f32 {
        let options = ShapeCastOptions {
            stop_at_penetration: false,
            ..ShapeCastOptions::with_max_time_of_impact(1.0)
        };
        let share = |part: &Part| {
            let shape = part.collider.shape();
            let centre = part.pose * shape.compute_local_aabb().center();
            let [from, to] = [from, to].map(|pose| raw_pose(pose) * centre);
            let core = Ball::new((shape.ccd_thickness() / 2.0).max(0.001));
            let blocks = |handle, other: &Collider| {
                self.meets(part, handle, other) && self.is_scenery(other)
            };
            let scenery = self.scene.pipeline(QueryFilter::new().predicate(&blocks));
            let hit = scenery.cast_shape(&Pose::from_translation(from), to - from, &core, options);
            hit.map_or(1.0, |(_, hit)| hit.time_of_impact)
        };
        let solids = self.parts.iter().filter(|part| part.is_solid);
        solids.map(share).fold(1.0, f32::min)
    }

    /// The body of the first solid collider within `most` metres `down` from a point.
    pub fn body_below(&self, from: Vec3, down: Vec3, most: f32) -> Option<Body<'a>> {
        let is_other = |handle, other: &Collider| !self.has(handle) && other.is_enabled();
        let filter = QueryFilter::new().exclude_sensors().predicate(&is_other);
        let (handle, _) =
            (self.scene.pipeline(filter)).cast_ray(&Ray::new(from, down), most, true)?;
        self.scene.parent_of(&self.scene.colliders[handle])
    }

    fn has(&self, handle: ColliderHandle) -> bool {
        self.parts.iter().any(|part| part.handle == handle)
    }

    fn meets(&self, part: &Part, handle: ColliderHandle, other: &Collider) -> bool {
        let own = part.collider;
        other.is_enabled()
            && !other.is_sensor()
            && !self.has(handle)
            && own.collision_groups().test(other.collision_groups())
            && own.solver_groups().test(other.solver_groups())
    }

    fn is_scenery(&self, other: &Collider) -> bool {
        !has_hooks(other) && self.scene.parent_of(other).is_none_or(Body::is_fixed)
    }
}
