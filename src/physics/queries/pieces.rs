//! Breaks the colliders around a character into convex pieces, which it then queries many times.

use bevy::{math::bounding::Aabb3d, prelude::*};
use bevy_rapier3d::{
    parry::{
        bounding_volume::{Aabb, BoundingVolume},
        shape::{Capsule, Shape, TypedShape},
    },
    rapier::{
        geometry::{Collider, ColliderHandle},
        math::Pose,
    },
};

use super::casts::{Solids, has_hooks};
use super::convex::{Convex, Gap};
use crate::physics::body::{Body, entity_of};
use crate::physics::hooks::ask_hooks;

/// How far a body may come in one step and still be found, in metres.
pub(crate) const APPROACH: f32 = 1.0;

/// A convex part of a collider, where it is as the step begins.
#[derive(Clone, Copy)]
pub(crate) struct Piece<'a> {
    shape: Convex<'a>,
    /// How far the piece's surface lies outside `shape`: any rounded border plus the contact skin.
    border: f32,
    pose: Pose,
    pub bounds: Aabb3d,
    /// The collider's entity.
    pub entity: Option<Entity>,
    /// The collider's body, unless that is fixed.
    pub body: Option<Body<'a>>,
    /// The surface velocity that a hook sets, as on a conveyor belt.
    pub belt: Vec3,
}

impl Piece<'_> {
    /// The gap to the capsule of `radius` around `spine`.
    pub fn gap(&self, spine: [Vec3; 2], radius: f32) -> Gap {
        let local = spine.map(|end| self.pose.inverse_transform_point(end));
        let gap = self.shape.gap(local).padded(self.border);
        Gap {
            distance: gap.distance - radius,
            normal: self.pose.rotation * gap.normal,
            point: self.pose * gap.point,
        }
    }

    pub fn translate(&mut self, by: Vec3) {
        self.pose.translation += by;
        self.bounds.min += Vec3A::from(by);
        self.bounds.max += Vec3A::from(by);
    }

    /// How far a ray goes before it hits, and the normal there.
    pub fn cast_ray(&self, from: Vec3, way: Vec3, most: f32) -> Option<(f32, Vec3)> {
        let from = self.pose.inverse_transform_point(from);
        let (along, normal) =
            (self.shape).cast_ray(from, self.pose.rotation.inverse() * way, most + self.border)?;
        Some((along, self.pose.rotation * normal))
    }
}

impl<'a> Solids<'a, '_> {
    /// The pieces that are in `area`, or may enter it in the coming step of `dt` seconds. The game's hooks can reject
    /// each piece, given its contact with the mover's capsule of `radius` around `spine`.
    pub fn pieces(
        &self,
        area: Aabb3d,
        (spine, radius): ([Vec3; 2], f32),
        dt: f32,
        game: &World,
    ) -> Vec<Piece<'a>> {
        let area = Aabb::new(area.min.into(), area.max.into());
        let own = self.own_collider();
        let mut pieces = Vec::new();
        for (handle, collider) in self.colliders_in(area.loosened(APPROACH)) {
            let body = self
                .scene
                .parent_of(collider)
                .filter(|body| !body.is_fixed());
            let shift = body.map_or(Vec3::ZERO, |body| body.coming_shift(area.center(), dt));
            let area = area
                .merged(&area.translated(-shift))
                .loosened(collider.contact_skin());
            if collider.is_sensor() || own.is_some_and(|(_, own)| !is_solved(own, collider)) {
                continue;
            }
            each_piece(collider, body, &area, |mut piece| {
                if let Some((mover, own)) = own
                    && (has_hooks(collider) || has_hooks(own))
                {
                    let pair: [ColliderHandle; 2] = [handle, mover];
                    match ask_hooks(game, self.scene, pair, piece.gap(spine, radius)) {
                        Some(belt) => piece.belt = belt,
                        None => return,
                    }
                }
                pieces.push(piece);
            });
        }
        pieces
    }
}

/// Calls `found` with each piece of a collider in `area`. `body` is its body, unless that is fixed.
pub(super) fn each_piece<'a>(
    collider: &'a Collider,
    body: Option<Body<'a>>,
    area: &Aabb,
    mut found: impl FnMut(Piece<'a>),
) {
    let skin = collider.contact_skin();
    split(
        collider.shape(),
        *collider.position(),
        area,
        &mut |shape, border, pose, bounds| {
            let bounds = bounds.loosened(skin);
            found(Piece {
                shape,
                border: border + skin,
                pose,
                bounds: Aabb3d::from_min_max(bounds.mins, bounds.maxs),
                entity: entity_of(collider.user_data),
                body,
                belt: Vec3::ZERO,
            });
        },
    );
}

pub(super) fn is_solved(a: &Collider, b: &Collider) -> bool {
    a.solver_groups().test(b.solver_groups())
}

/// Calls `found` with each convex part of `shape` in `area`: its shape, border, pose and bounds.
fn split<'a>(
    shape: &'a dyn Shape,
    pose: Pose,
    area: &Aabb,
    found: &mut dyn FnMut(Convex<'a>, f32, Pose, Aabb),
) {
    let local = || area.transform_by(&pose.inverse());
    let mut part = |convex, border, pose, bounds: Aabb| {
        if bounds.intersects(area) {
            found(convex, border, pose, bounds);
        }
    };
    let (convex, border) = match shape.as_typed_shape() {
        TypedShape::Cuboid(cuboid) => (Convex::Cuboid(cuboid.half_extents), 0.0),
        TypedShape::RoundCuboid(round) => (
            Convex::Cuboid(round.inner_shape.half_extents),
            round.border_radius,
        ),
        TypedShape::Ball(ball) => (Convex::Capsule(Capsule::new_y(0.0, ball.radius)), 0.0),
        TypedShape::Capsule(capsule) => (Convex::Capsule(*capsule), 0.0),
        TypedShape::Cylinder(cylinder) => (Convex::Cylinder(*cylinder), 0.0),
        TypedShape::RoundCylinder(round) => {
            (Convex::Cylinder(round.inner_shape), round.border_radius)
        }
        TypedShape::Triangle(triangle) => (Convex::Triangle(*triangle), 0.0),
        // A half-space is unbounded, so it gets a box far larger than `area`.
        TypedShape::HalfSpace(half) => {
            return part(Convex::HalfSpace(*half), 0.0, pose, area.loosened(1e6));
        }
        TypedShape::TriMesh(mesh) => {
            return mesh.bvh().intersect_aabb(&local()).for_each(|index| {
                let triangle = mesh.triangle(index);
                part(Convex::Triangle(triangle), 0.0, pose, triangle.aabb(&pose));
            });
        }
        TypedShape::HeightField(field) => {
            return field.map_elements_in_local_aabb(&local(), &mut |_, triangle| {
                part(Convex::Terrain(*triangle), 0.0, pose, triangle.aabb(&pose));
            });
        }
        TypedShape::Polyline(line) => {
            return line.bvh().intersect_aabb(&local()).for_each(|index| {
                let segment = line.segment(index);
                let wire = Capsule {
                    segment,
                    radius: 0.0,
                };
                part(Convex::Capsule(wire), 0.0, pose, wire.aabb(&pose));
            });
        }
        TypedShape::Voxels(voxels) => {
            let (half, local) = (voxels.voxel_size() / 2.0, local());
            let filled = voxels
                .voxels_intersecting_local_aabb(&local)
                .filter(|voxel| !voxel.state.is_empty());
            return filled.for_each(|voxel| {
                let bounds = Aabb::from_half_extents(voxel.center, half).transform_by(&pose);
                part(
                    Convex::Cuboid(half),
                    0.0,
                    pose * Pose::from_translation(voxel.center),
                    bounds,
                );
            });
        }
        TypedShape::Compound(compound) => {
            return compound.bvh().intersect_aabb(&local()).for_each(|index| {
                let (within, inner) = &compound.shapes()[index as usize];
                split(&**inner, pose * *within, area, found);
            });
        }
        _ => (Convex::Other(shape), 0.0),
    };
    part(convex, border, pose, shape.compute_aabb(&pose));
}
