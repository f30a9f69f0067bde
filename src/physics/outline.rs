//! Draws colliders as lines.

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::shape::{Shape, TypedShape},
    prelude::Collider,
    rapier::math::Pose,
};

use super::body::{isometry, raw_pose};

/// Lines in a circle.
const RESOLUTION: u32 = 20;

/// Lines along a capsule, a cylinder or a cone.
const RIBS: u32 = 8;

/// Half the size, in metres, of the cross that stands for an actor with no collider.
const CROSS: f32 = 0.25;

/// Shapes, already scaled, and their poses relative to the actor.
pub(crate) struct Outline<'a>(pub Vec<(Isometry3d, &'a Collider)>);

impl Outline<'_> {
    pub fn draw(
        &self,
        gizmos: &mut Gizmos<impl GizmoConfigGroup>,
        pose: Isometry3d,
        colour: Color,
    ) {
        if self.0.is_empty() {
            gizmos.cross(pose, CROSS, colour);
        }
        for &(offset, shape) in &self.0 {
            draw_shape(gizmos, &*shape.raw, raw_pose(pose * offset), colour);
        }
    }

    /// How far the outline extends from the actor's origin, in metres.
    pub fn reach(&self) -> f32 {
        let reaches = self.0.iter().map(|(offset, shape)| {
            let bounds = shape.raw.compute_bounding_sphere(&raw_pose(*offset));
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
        // Any other shape is drawn as its bounding box, which is exact for a cuboid.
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
