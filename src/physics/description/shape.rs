//! A collider's shape as plain data. Parry trusts what it is given, so everything is checked before it is built.

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_rapier3d::parry::shape::{
    self as raw, HeightFieldCellStatus, HeightFieldFlags, RoundShape, SharedShape, TriMeshFlags,
    TypedShape,
};
use bevy_rapier3d::parry::{math::Pose, transformation::try_convex_hull, utils::Array2};
use bevy_rapier3d::prelude::Collider;
use serde::{Deserialize, Serialize};

use crate::core::digest::digest_lengths;
use crate::wire::bodies::MAX_PIECE;

/// The greatest length or coordinate in a shape, in metres.
pub(super) const MAX_LENGTH: f32 = 1e6;
/// The bytes of one point. A shape with too many points is refused before it is copied.
const POINT_BYTES: usize = 12;

/// A shape before scaling.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) enum Shape {
    /// A shape that each peer builds for itself, since it is too large or is of the game's own type.
    Local,
    Solid(Solid),
    Compound(Vec<(Vec3, Quat, Solid)>),
    Mesh {
        points: Vec<Vec3>,
        triangles: Vec<[u32; 3]>,
        flags: u16,
    },
    Polyline {
        points: Vec<Vec3>,
        segments: Vec<[u32; 2]>,
    },
    HeightField {
        rows: u32,
        heights: Vec<f32>,
        /// Each cell's `HeightFieldCellStatus`.
        cells: Vec<u8>,
        scale: Vec3,
        flags: u8,
    },
    Voxels {
        size: Vec3,
        filled: Vec<IVec3>,
    },
}

/// A convex shape, which can be a part of a compound. With a `border`, it is Rapier's rounded form.
#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) enum Solid {
    Ball(f32),
    Capsule(Vec3, Vec3, f32),
    Segment(Vec3, Vec3),
    HalfSpace(Vec3),
    Cuboid {
        half: Vec3,
        border: Option<f32>,
    },
    Triangle {
        points: [Vec3; 3],
        border: Option<f32>,
    },
    Cylinder {
        half_height: f32,
        radius: f32,
        border: Option<f32>,
    },
    Cone {
        half_height: f32,
        radius: f32,
        border: Option<f32>,
    },
    /// The triangles are sent too, since parry's search for a hull can panic on points that were chosen for that.
    Hull {
        points: Vec<Vec3>,
        triangles: Vec<[u32; 3]>,
        border: Option<f32>,
    },
}

/// The collider without the scale that Rapier's plugin has applied to it.
pub(super) fn unscaled(collider: &Collider) -> Collider {
    let mut collider = collider.clone();
    collider.set_scale(Vec3::ONE, 0);
    collider
}

/// A hash of a collider's kind of shape and its size before scaling, by which another peer's copy is recognized.
pub(crate) fn shape_key(collider: &Collider) -> u16 {
    let shape = unscaled(collider).raw;
    let (bounds, kind) = (shape.compute_local_aabb(), shape.shape_type() as u8);
    let corners = [bounds.mins, bounds.maxs].map(|corner| corner.to_array());
    digest_lengths(corners.into_iter().flatten().chain([kind.into()])) as u16
}

impl Shape {
    /// `None` if the shape has too many points, is of the game's own type, or would be refused by [`build`](Self::build).
    pub fn of(collider: &Collider) -> Option<Self> {
        let mut room = MAX_PIECE / POINT_BYTES;
        let shape = match collider.raw.as_typed_shape() {
            TypedShape::Compound(compound) => {
                let part = |(pose, shape): &(Pose, SharedShape)| {
                    room = room.checked_sub(2)?;
                    Some((
                        pose.translation,
                        pose.rotation,
                        Solid::of(shape, &mut room)?,
                    ))
                };
                Self::Compound(compound.shapes().iter().map(part).collect::<Option<_>>()?)
            }
            TypedShape::TriMesh(mesh) if mesh.vertices().len() <= room => Self::Mesh {
                points: mesh.vertices().into(),
                triangles: mesh.indices().into(),
                flags: mesh.flags().bits(),
            },
            TypedShape::Polyline(line) if line.vertices().len() <= room => Self::Polyline {
                points: line.vertices().into(),
                segments: line.indices().into(),
            },
            TypedShape::HeightField(field) if field.heights().data().len() <= 3 * room => {
                let cells = field.cells_statuses().data().iter();
                Self::HeightField {
                    rows: field.heights().nrows() as u32,
                    heights: field.heights().data().into(),
                    cells: cells.map(HeightFieldCellStatus::bits).collect(),
                    scale: field.scale(),
                    flags: field.flags().bits(),
                }
            }
            TypedShape::Voxels(voxels) => {
                let filled = voxels.voxels().filter(|voxel| !voxel.state.is_empty());
                Self::Voxels {
                    size: voxels.voxel_size(),
                    // Each takes at least three bytes, so a list that is cut short is too large anyway.
                    filled: (filled.map(|voxel| voxel.grid_coords).take(MAX_PIECE / 2)).collect(),
                }
            }
            _ => Self::Solid(Solid::of(&collider.raw, &mut room)?),
        };
        shape.is_valid().then_some(shape)
    }

    fn is_valid(&self) -> bool {
        match self {
            Self::Local => false,
            Self::Solid(solid) => solid.is_valid(),
            Self::Compound(parts) => {
                let is_valid = |(at, rotation, solid): &(Vec3, Quat, Solid)| {
                    are_points(&[*at]) && is_rotation(*rotation) && solid.is_valid()
                };
                !parts.is_empty() && parts.iter().all(is_valid)
            }
            Self::Mesh {
                points, triangles, ..
            } => is_indexed(points, triangles.as_flattened()),
            Self::Polyline { points, segments } => is_indexed(points, segments.as_flattened()),
            Self::HeightField {
                rows,
                heights,
                cells,
                scale,
                ..
            } => {
                let rows = *rows as usize;
                let columns = heights.len().checked_div(rows).unwrap_or(0);
                rows > 1
                    && columns > 1
                    && (rows * columns, (rows - 1) * (columns - 1)) == (heights.len(), cells.len())
                    && are_extents(*scale)
                    && (heights.iter()).all(|height| (height * scale.y).abs() <= MAX_LENGTH)
            }
            Self::Voxels { size, filled } => {
                let is_near = |cell: &IVec3| {
                    are_points(&[cell.as_vec3()]) && are_points(&[cell.as_vec3() * *size])
                };
                are_extents(*size) && !filled.is_empty() && filled.iter().all(is_near)
            }
        }
    }

    /// `None` for a local shape, or one that is not valid.
    pub fn build(self) -> Option<Collider> {
        let shape = match Some(self).filter(Self::is_valid)? {
            Self::Local => return None,
            Self::Solid(solid) => solid.build()?,
            Self::Compound(parts) => {
                let part = |(at, rotation, solid): (_, _, Solid)| {
                    Some((Pose::from_parts(at, rotation), solid.build()?))
                };
                SharedShape::compound(parts.into_iter().map(part).collect::<Option<_>>()?)
            }
            Self::Mesh {
                points,
                triangles,
                flags,
            } => {
                let flags = TriMeshFlags::from_bits_truncate(flags);
                let mesh = raw::TriMesh::with_flags(points, triangles, flags).ok()?;
                // The flags may have had every triangle deleted.
                SharedShape::new(Some(mesh).filter(|mesh| mesh.num_triangles() > 0)?)
            }
            Self::Polyline { points, segments } => SharedShape::polyline(points, Some(segments)),
            Self::HeightField {
                rows,
                heights,
                cells,
                scale,
                flags,
            } => {
                let rows = rows as usize;
                let heights = Array2::new(rows, heights.len() / rows, heights);
                let flags = HeightFieldFlags::from_bits_truncate(flags);
                let mut field = raw::HeightField::with_flags(heights, scale, flags);
                for (status, bits) in field.cells_statuses_mut().data_mut().iter_mut().zip(cells) {
                    *status = HeightFieldCellStatus::from_bits_truncate(bits);
                }
                SharedShape::new(field)
            }
            Self::Voxels { size, filled } => SharedShape::voxels(size, &filled),
        };
        Some(shape.into())
    }
}

impl Solid {
    /// `room` is how many more points the whole shape may have.
    fn of(shape: &SharedShape, room: &mut usize) -> Option<Self> {
        let cuboid = |own: &raw::Cuboid, border| Self::Cuboid {
            half: own.half_extents,
            border,
        };
        let triangle = |own: &raw::Triangle, border| Self::Triangle {
            points: *own.vertices(),
            border,
        };
        let cylinder = |own: &raw::Cylinder, border| Self::Cylinder {
            half_height: own.half_height,
            radius: own.radius,
            border,
        };
        let cone = |own: &raw::Cone, border| Self::Cone {
            half_height: own.half_height,
            radius: own.radius,
            border,
        };
        let mut hull = |own: &raw::ConvexPolyhedron, border| {
            *room = room.checked_sub(own.points().len())?;
            let points = Some(own.points()).filter(|points| are_points(points))?;
            let (points, triangles) = try_convex_hull(points).ok()?;
            Some(Self::Hull {
                points,
                triangles,
                border,
            })
        };
        Some(match shape.as_typed_shape() {
            TypedShape::Ball(own) => Self::Ball(own.radius),
            TypedShape::Capsule(own) => Self::Capsule(own.segment.a, own.segment.b, own.radius),
            TypedShape::Segment(own) => Self::Segment(own.a, own.b),
            TypedShape::HalfSpace(own) => Self::HalfSpace(own.normal),
            TypedShape::Cuboid(own) => cuboid(own, None),
            TypedShape::Triangle(own) => triangle(own, None),
            TypedShape::Cylinder(own) => cylinder(own, None),
            TypedShape::Cone(own) => cone(own, None),
            TypedShape::ConvexPolyhedron(own) => hull(own, None)?,
            TypedShape::RoundCuboid(own) => cuboid(&own.inner_shape, Some(own.border_radius)),
            TypedShape::RoundTriangle(own) => triangle(&own.inner_shape, Some(own.border_radius)),
            TypedShape::RoundCylinder(own) => cylinder(&own.inner_shape, Some(own.border_radius)),
            TypedShape::RoundCone(own) => cone(&own.inner_shape, Some(own.border_radius)),
            TypedShape::RoundConvexPolyhedron(own) => {
                hull(&own.inner_shape, Some(own.border_radius))?
            }
            _ => return None,
        })
    }

    fn is_valid(&self) -> bool {
        let is_size = |metres: &f32| (0.0..=MAX_LENGTH).contains(metres);
        match self {
            Self::Ball(radius) => is_size(radius),
            Self::Capsule(a, b, radius) => are_points(&[*a, *b]) && is_size(radius),
            Self::Segment(a, b) => are_points(&[*a, *b]),
            Self::HalfSpace(normal) => normal.is_normalized(),
            Self::Cuboid { half, border } => half.to_array().iter().chain(border).all(is_size),
            Self::Triangle { points, border } => are_points(points) && border.iter().all(is_size),
            Self::Cylinder {
                half_height,
                radius,
                border,
            }
            | Self::Cone {
                half_height,
                radius,
                border,
            } => [half_height, radius].into_iter().chain(border).all(is_size),
            Self::Hull {
                points,
                triangles,
                border,
            } => {
                is_indexed(points, triangles.as_flattened())
                    && is_closed(triangles)
                    && border.iter().all(is_size)
            }
        }
    }

    fn build(self) -> Option<SharedShape> {
        Some(match self {
            Self::Ball(radius) => SharedShape::ball(radius),
            Self::Capsule(a, b, radius) => SharedShape::capsule(a, b, radius),
            Self::Segment(a, b) => SharedShape::segment(a, b),
            Self::HalfSpace(normal) => SharedShape::halfspace(normal),
            Self::Cuboid { half, border } => rounded(raw::Cuboid::new(half), border),
            Self::Triangle { points, border } => rounded(raw::Triangle::from(points), border),
            Self::Cylinder {
                half_height,
                radius,
                border,
            } => rounded(raw::Cylinder::new(half_height, radius), border),
            Self::Cone {
                half_height,
                radius,
                border,
            } => rounded(raw::Cone::new(half_height, radius), border),
            Self::Hull {
                points,
                triangles,
                border,
            } => {
                let hull = raw::ConvexPolyhedron::from_convex_mesh(points, &triangles);
                rounded(hull.filter(|hull| !hull.faces().is_empty())?, border)
            }
        })
    }
}

fn rounded<S: raw::Shape>(inner_shape: S, border: Option<f32>) -> SharedShape
where
    RoundShape<S>: raw::Shape,
{
    match border {
        Some(border_radius) => SharedShape::new(RoundShape {
            inner_shape,
            border_radius,
        }),
        None => SharedShape::new(inner_shape),
    }
}

pub(super) fn are_points(points: &[Vec3]) -> bool {
    (points.iter()).all(|point| point.abs().cmple(Vec3::splat(MAX_LENGTH)).all())
}

pub(super) fn is_rotation(rotation: Quat) -> bool {
    (rotation.length() - 1.0).abs() < 0.01
}

/// Whether each side is from a tenth of a millimetre to [`MAX_LENGTH`].
fn are_extents(sides: Vec3) -> bool {
    are_points(&[sides]) && sides.min_element() >= 1e-4
}

fn is_indexed(points: &[Vec3], indices: &[u32]) -> bool {
    let exists = |&index: &u32| (index as usize) < points.len();
    are_points(points) && !indices.is_empty() && indices.iter().all(exists)
}

/// Whether each edge is shared by two triangles that run along it in opposite directions. Parry walks from triangle to
/// triangle, and could otherwise go on for ever.
fn is_closed(triangles: &[[u32; 3]]) -> bool {
    let edges = (triangles.iter()).flat_map(|&[a, b, c]| [(a, b), (b, c), (c, a)]);
    let edges = HashSet::<_>::from_iter(edges);
    edges.len() == 3 * triangles.len()
        && (edges.iter()).all(|&(from, to)| from != to && edges.contains(&(to, from)))
}
