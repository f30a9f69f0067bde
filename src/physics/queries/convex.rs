//! The distance from a line segment to a convex shape.
//!
//! Parry's general method loses centimetres on a shape that is a kilometre wide, so the shapes that
//! levels are built from are solved in closed form.

use bevy::prelude::*;
use bevy_rapier3d::{
    parry::{
        query::{PointQuery, Ray, RayCast, contact},
        shape::{Capsule, Cuboid, Cylinder, HalfSpace, Segment, Shape, Triangle},
    },
    rapier::math::Pose,
};

/// Points closer than this, in metres, give no direction.
const TOUCHING: f32 = 1e-4;

/// A convex shape, in its own space.
#[derive(Clone, Copy)]
pub(crate) enum Convex<'a> {
    Cuboid(Vec3),
    Triangle(Triangle),
    /// A heightfield's triangle. A segment that crosses it is always pushed out upwards.
    Terrain(Triangle),
    Capsule(Capsule),
    Cylinder(Cylinder),
    HalfSpace(HalfSpace),
    Other(&'a dyn Shape),
}

/// The separation between a shape and a segment.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Gap {
    /// In metres. Negative where they overlap.
    pub distance: f32,
    /// Out of the shape, towards the segment.
    pub normal: Vec3,
    /// The nearest point of the shape.
    pub point: Vec3,
}

impl Gap {
    /// `None` if the points coincide.
    fn between(point: Vec3, on_segment: Vec3) -> Option<Self> {
        let distance = point.distance(on_segment);
        (distance > TOUCHING).then(|| Self {
            distance,
            normal: (on_segment - point) / distance,
            point,
        })
    }

    /// The gap from a segment to the plane of the points whose height along `normal` is `level`.
    fn to_plane(normal: Vec3, level: f32, [a, b]: [Vec3; 2]) -> Self {
        let lowest = if a.dot(normal) <= b.dot(normal) { a } else { b };
        let distance = lowest.dot(normal) - level;
        Self {
            distance,
            normal,
            point: lowest - normal * distance,
        }
    }

    /// The gap if the shape were thicker by `border` metres.
    pub(crate) fn padded(self, border: f32) -> Self {
        Self {
            distance: self.distance - border,
            point: self.point + self.normal * border,
            ..self
        }
    }
}

impl Convex<'_> {
    pub fn gap(&self, segment: [Vec3; 2]) -> Gap {
        match self {
            Self::Cuboid(half) => to_cuboid(*half, segment),
            Self::Triangle(triangle) => to_triangle(triangle, segment, None),
            Self::Terrain(triangle) => to_triangle(triangle, segment, Some(Vec3::Y)),
            Self::Capsule(capsule) => to_capsule(capsule, segment),
            Self::Cylinder(cylinder) => to_cylinder(cylinder, segment),
            Self::HalfSpace(half) => Gap::to_plane(half.normal, 0.0, segment),
            Self::Other(shape) => to_other(*shape, segment),
        }
    }

    /// How far a ray goes before it hits, and the normal there.
    pub fn cast_ray(&self, from: Vec3, way: Vec3, most: f32) -> Option<(f32, Vec3)> {
        let shape: &dyn RayCast = match self {
            Self::Cuboid(half) => &Cuboid::new(*half),
            Self::Triangle(triangle) | Self::Terrain(triangle) => triangle,
            Self::Capsule(capsule) => capsule,
            Self::Cylinder(cylinder) => cylinder,
            Self::HalfSpace(half) => half,
            Self::Other(shape) => *shape,
        };
        let hit = shape.cast_local_ray_and_get_normal(&Ray::new(from, way), most, true)?;
        Some((hit.time_of_impact, hit.normal))
    }
}

fn to_cuboid(half: Vec3, [a, b]: [Vec3; 2]) -> Gap {
    // The slope of the squared distance along the segment rises, and bends only where the segment
    // crosses the plane of a face.
    let way = b - a;
    let slope = |share: f32| {
        let point = a + way * share;
        way.dot(point - point.clamp(-half, half))
    };
    let (mut low, mut high) = ((0.0, slope(0.0)), (1.0, slope(1.0)));
    let share = if low.1 >= 0.0 {
        0.0
    } else if high.1 <= 0.0 {
        1.0
    } else {
        for bend in [(half - a) / way, (-half - a) / way]
            .iter()
            .flat_map(Vec3::to_array)
        {
            if bend > low.0 && bend < high.0 {
                let at = (bend, slope(bend));
                *(if at.1 < 0.0 { &mut low } else { &mut high }) = at;
            }
        }
        low.0.lerp(high.0, low.1 / (low.1 - high.1))
    };
    let nearest = a + way * share;
    Gap::between(nearest.clamp(-half, half), nearest).unwrap_or_else(|| {
        let across = Vec3::AXES
            .iter()
            .filter_map(|axis| axis.cross(way).try_normalize());
        let axes = Vec3::AXES
            .into_iter()
            .chain(across)
            .flat_map(|axis| [axis, -axis]);
        axes.map(|axis| Gap::to_plane(axis, half.dot(axis.abs()), [a, b]))
            .fold(Gap::to_plane(Vec3::Y, half.y, [a, b]), |best, next| {
                if next.distance > best.distance {
                    next
                } else {
                    best
                }
            })
    })
}

fn to_triangle(triangle: &Triangle, [a, b]: [Vec3; 2], outside: Option<Vec3>) -> Gap {
    let corners = [triangle.a, triangle.b, triangle.c];
    let edges = [0, 1, 2].map(|i| [corners[i], corners[(i + 1) % 3]]);
    let face = (triangle.b - triangle.a)
        .cross(triangle.c - triangle.a)
        .normalize_or_zero();
    let is_over = |point: Vec3| {
        face != Vec3::ZERO
            && edges
                .iter()
                .all(|&[from, to]| (to - from).cross(point - from).dot(face) >= 0.0)
    };
    let to_face = |side: f32| {
        let normal = face * side.signum();
        Gap::to_plane(normal, normal.dot(triangle.a), [a, b])
    };
    let [height_a, height_b] = [a, b].map(|end| (end - triangle.a).dot(face));
    let side = outside.map_or(height_a + height_b, |outside| outside.dot(face));
    if height_a * height_b < 0.0 && is_over(a.lerp(b, height_a / (height_a - height_b))) {
        return to_face(side);
    }
    let ends = [(a, height_a), (b, height_b)]
        .into_iter()
        .filter(|&(end, _)| is_over(end));
    let to_ends = ends.map(|(end, height)| (end - face * height, end));
    let to_edges = edges.iter().map(|&edge| nearest_points(edge, [a, b]));
    (to_ends.chain(to_edges))
        .min_by(|p, q| {
            p.0.distance_squared(p.1)
                .total_cmp(&q.0.distance_squared(q.1))
        })
        .and_then(|(point, on_segment)| Gap::between(point, on_segment))
        .unwrap_or_else(|| to_face(side))
}

fn to_capsule(capsule: &Capsule, segment: [Vec3; 2]) -> Gap {
    let (point, on_segment) = nearest_points([capsule.segment.a, capsule.segment.b], segment);
    let centred = Gap {
        distance: 0.0,
        normal: Vec3::ZERO,
        point,
    };
    Gap::between(point, on_segment)
        .unwrap_or(centred)
        .padded(capsule.radius)
}

fn to_cylinder(cylinder: &Cylinder, [a, b]: [Vec3; 2]) -> Gap {
    let nearest = |share| {
        let on_segment = a.lerp(b, share);
        (
            cylinder.project_local_point(on_segment, true).point,
            on_segment,
        )
    };
    let rises = |share| {
        let (point, on_segment) = nearest(share);
        (b - a).dot(on_segment - point) >= 0.0
    };
    let (mut low, mut high) = (0.0, if rises(0.0) { 0.0 } else { 1.0 });
    while high - low > TOUCHING {
        let middle = f32::midpoint(low, high);
        *(if rises(middle) { &mut high } else { &mut low }) = middle;
    }
    let (point, on_segment) = nearest(high);
    Gap::between(point, on_segment).unwrap_or_else(|| to_other(cylinder, [a, b]))
}

fn to_other(shape: &dyn Shape, [a, b]: [Vec3; 2]) -> Gap {
    let found = contact(
        &Pose::IDENTITY,
        shape,
        &Pose::IDENTITY,
        &Segment::new(a, b),
        f32::MAX,
    );
    let apart = Gap {
        distance: f32::MAX,
        normal: Vec3::ZERO,
        point: a,
    };
    found.ok().flatten().map_or(apart, |contact| Gap {
        distance: contact.dist,
        normal: contact.normal1,
        point: contact.point1,
    })
}

/// The point of each segment that is nearest to the other.
fn nearest_points([a, b]: [Vec3; 2], [c, d]: [Vec3; 2]) -> (Vec3, Vec3) {
    let (first, second) = (b - a, d - c);
    let project = |point: Vec3, from: Vec3, way: Vec3| {
        from + way * ((point - from).dot(way) / way.length_squared().max(1e-12)).clamp(0.0, 1.0)
    };
    let across = first.cross(second);
    let share = (a - c).cross(first).dot(-across) / across.length_squared().max(1e-12);
    let point = project(c + second * share.clamp(0.0, 1.0), a, first);
    (point, project(point, c, second))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_closed_form_agrees_with_dense_sampling() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut point = |size: f32| Vec3::from_array([(); 3].map(|()| (random.f32() - 0.5) * size));
        for _ in 0..300 {
            let (half, segment) = (point(2.0).abs(), [point(6.0), point(6.0)]);
            let triangle = Triangle::new(point(4.0), point(4.0), point(4.0));
            let capsule = Capsule::new(point(2.0), point(2.0), 0.2);
            let cylinder = Cylinder::new(half.x, half.y);
            let shapes: [(Convex, &dyn Shape); 4] = [
                (Convex::Cuboid(half), &Cuboid::new(half)),
                (Convex::Triangle(triangle), &triangle),
                (Convex::Capsule(capsule), &capsule),
                (Convex::Cylinder(cylinder), &cylinder),
            ];
            for (convex, shape) in shapes {
                let along = (0..=2000).map(|i| segment[0].lerp(segment[1], i as f32 / 2000.0));
                let sampled = along
                    .map(|point| shape.distance_to_local_point(point, true))
                    .fold(f32::MAX, f32::min);
                let found = convex.gap(segment).distance.max(0.0);
                assert!((found - sampled).abs() < 0.003, "{found} {sampled}");
            }
        }
    }

    #[test]
    fn a_floor_of_kilometres_is_exact() {
        let spine = [
            Vec3::new(731.3, 0.92, -1400.7),
            Vec3::new(731.3, 1.92, -1400.7),
        ];
        let gap = Convex::Cuboid(Vec3::new(2000.0, 0.5, 2000.0)).gap(spine);
        assert!((gap.distance - 0.42).abs() < 1e-6 && gap.normal == Vec3::Y);
    }
}
