//! Draws an actor's colliders as lines, at any pose.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::{
    parry::shape::{Shape, TypedShape},
    prelude::*,
};

use crate::{
    actor::{
        hierarchy::{Hierarchy, Transforms},
        net_actor::NetActor,
    },
    core::pose::Pose,
};

/// Lines in a circle.
const RESOLUTION: u32 = 20;
/// Lines along a capsule, a cylinder or a cone.
const RIBS: u32 = 8;
/// Half the size, in metres, of the cross that stands for an actor with no collider.
const CROSS: f32 = 0.25;
/// How far a search for colliders goes, which also ends any cycle.
const MAX_DESCENDANTS: usize = 1024;

#[derive(SystemParam)]
pub(crate) struct Outlines<'w, 's> {
    pub hierarchy: Hierarchy<'w, 's>,
    pub transforms: Transforms<'w, 's>,
    colliders: Query<'w, 's, &'static Collider>,
    children: Query<'w, 's, &'static Children>,
    actors: Query<'w, 's, (), With<NetActor>>,
}

impl Outlines<'_, '_> {
    pub fn pose(&self, entity: Entity) -> Pose {
        self.hierarchy.world_pose(entity, &self.transforms)
    }

    /// The colliders of an actor and its descendants, but not those of the actors that it carries.
    pub fn of(&self, actor: Entity) -> Outline<'_> {
        let body = self.pose(actor);
        let owner = |entity| {
            let mut lineage = std::iter::once(entity).chain(self.hierarchy.ancestors(entity));
            lineage.find(|&entity| self.actors.contains(entity))
        };
        let parts = std::iter::once(actor)
            .chain(self.children.iter_descendants(actor).take(MAX_DESCENDANTS))
            .filter_map(|part| Some((part, self.colliders.get(part).ok()?)))
            .filter(|&(part, _)| owner(part) == Some(actor))
            .map(|(part, collider)| (body.inv_mul(&self.pose(part)), &*collider.raw));
        Outline(parts.collect())
    }
}

/// Shapes, already scaled, and their poses relative to the actor.
pub(crate) struct Outline<'a>(Vec<(Pose, &'a dyn Shape)>);

impl Outline<'_> {
    pub fn draw(&self, gizmos: &mut Gizmos<impl GizmoConfigGroup>, pose: Pose, colour: Color) {
        if self.0.is_empty() {
            gizmos.cross(isometry(pose), CROSS, colour);
        }
        for &(offset, shape) in &self.0 {
            draw_shape(gizmos, shape, pose * offset, colour);
        }
    }

    /// How far it extends from the actor's origin, in metres.
    pub fn reach(&self) -> f32 {
        let reaches = self.0.iter().map(|(offset, shape)| {
            let bounds = shape.compute_bounding_sphere(offset);
            bounds.center.length() + bounds.radius
        });
        reaches.fold(CROSS, f32::max)
    }
}

fn draw_shape(
    gizmos: &mut Gizmos<impl GizmoConfigGroup>,
    shape: &dyn Shape,
    pose: Pose,
    colour: Color,
) {
    match shape.as_typed_shape() {
        TypedShape::Ball(ball) => {
            gizmos
                .sphere(isometry(pose), ball.radius, colour)
                .resolution(RESOLUTION);
        }
        TypedShape::Capsule(capsule) => {
            let upright = isometry(pose * capsule.transform_wrt_y());
            let capsule = Capsule3d::new(capsule.radius, capsule.height());
            gizmos
                .primitive_3d(&capsule, upright, colour)
                .resolution(RIBS);
        }
        TypedShape::Cylinder(cylinder) => {
            let cylinder = Cylinder::new(cylinder.radius, 2.0 * cylinder.half_height);
            gizmos
                .primitive_3d(&cylinder, isometry(pose), colour)
                .resolution(RIBS);
        }
        TypedShape::Cone(cone) => {
            let cone = Cone::new(cone.radius, 2.0 * cone.half_height);
            gizmos
                .primitive_3d(&cone, isometry(pose), colour)
                .resolution(RIBS);
        }
        TypedShape::Compound(compound) => {
            for (offset, part) in compound.shapes() {
                draw_shape(gizmos, &**part, pose * *offset, colour);
            }
        }
        TypedShape::HalfSpace(_) => gizmos.cross(isometry(pose), CROSS, colour),
        // Exact for a cuboid.
        _ => {
            let bounds = shape.compute_local_aabb();
            let cube = Transform {
                translation: pose.transform_point(bounds.center()),
                rotation: pose.rotation,
                scale: bounds.extents(),
            };
            gizmos.cube(cube, colour);
        }
    }
}

fn isometry(pose: Pose) -> Isometry3d {
    Isometry3d::new(pose.translation, pose.rotation)
}
