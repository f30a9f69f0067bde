//! Quantizes positions, velocities and rotations to integers, and back.
//!
//! Both peers predict a delta with these functions, so they use only arithmetic that IEEE 754
//! defines exactly: no sines, and no library maths that may be reordered.

use std::f64::consts::FRAC_1_SQRT_2;

use bevy::math::{DVec3, IVec3, Quat, Vec3};

use crate::core::motion::precision::Precision;

/// The furthest that a location may be from zero on any axis, in metres.
pub(crate) const MAX_DISTANCE: f64 = 200_000.0;

/// One of the step sizes that the wire can name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct StepSize(pub u8);

impl StepSize {
    pub const SIZES: [f64; 12] = [
        1e-4, 2e-4, 5e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2, 0.1, 0.2, 0.5,
    ];

    /// The largest step that is no larger than `size`, or else the smallest.
    pub fn at_most(size: f32) -> Self {
        let fits = |&step: &f64| step as f32 <= size;
        Self(Self::SIZES.iter().rposition(fits).unwrap_or(0) as u8)
    }

    pub fn size(self) -> f64 {
        Self::SIZES[usize::from(self.0)]
    }

    /// Rounds to nearest, and saturates.
    pub fn pack(self, value: DVec3) -> IVec3 {
        IVec3::from_array(value.to_array().map(|v| (v / self.size()).round() as i32))
    }

    pub fn unpack(self, steps: IVec3) -> DVec3 {
        steps.as_dvec3() * self.size()
    }
}

/// How finely each part of a state is rounded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Grid {
    pub location: StepSize,
    pub rotation_bits: u8,
    pub linear: StepSize,
    pub angular: StepSize,
}

impl Default for Grid {
    fn default() -> Self {
        Self {
            location: StepSize(4),
            rotation_bits: 10,
            linear: StepSize(7),
            angular: StepSize(8),
        }
    }
}

/// A centre of mass, as the signed square root of each coordinate in thousandths. That is within a
/// millimetre at a metre from the origin, and reaches a kilometre.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Centre(pub [i16; 3]);

impl Centre {
    pub fn pack(centre: Vec3) -> Self {
        // The centre of a symmetric body is zero only to within rounding.
        let code = |v: f32| match v.abs() < 0.001 {
            true => 0,
            false => (v.abs().sqrt().copysign(v) * 1000.0).round() as i16,
        };
        Self(centre.to_array().map(code))
    }

    pub fn unpack(self) -> DVec3 {
        let codes = DVec3::from_array(self.0.map(f64::from));
        codes * codes.abs() * 1e-6
    }
}

/// A unit quaternion without its largest component, which the other three imply.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SmallestThree {
    pub largest: u8,
    pub rest: IVec3,
}

impl Default for SmallestThree {
    fn default() -> Self {
        Self {
            largest: 3,
            rest: IVec3::ZERO,
        }
    }
}

/// A quaternion as x, y, z and w.
pub(crate) type Xyzw = [f64; 4];

impl SmallestThree {
    /// Steps per unit. The range is symmetric, so zero and the identity are exact.
    fn scale(bits: u8) -> f64 {
        f64::from((1u32 << (bits - 1)) - 1) / FRAC_1_SQRT_2
    }

    pub fn pack(rotation: Quat, bits: u8) -> Self {
        let parts = rotation.to_array().map(f64::from);
        Self::without(largest_of(parts), parts, bits)
    }

    /// Leaves out the given component, whether or not it is the largest.
    pub fn without(largest: u8, parts: Xyzw, bits: u8) -> Self {
        let scale = Self::scale(bits).copysign(parts[usize::from(largest)]);
        let kept = |i: u8| (parts[usize::from(i + u8::from(i >= largest))] * scale).round() as i32;
        Self {
            largest,
            rest: IVec3::new(kept(0), kept(1), kept(2)),
        }
    }

    pub fn parts(self, bits: u8) -> Xyzw {
        let [a, b, c] = self
            .rest
            .to_array()
            .map(|v| f64::from(v) / Self::scale(bits));
        let implied = (1.0 - a * a - b * b - c * c).max(0.0).sqrt();
        let mut parts = [a, b, c, implied];
        parts[usize::from(self.largest)..].rotate_right(1);
        parts
    }

    pub fn unpack(self, bits: u8) -> Quat {
        Quat::from_array(self.parts(bits).map(|v| v as f32)).normalize()
    }
}

pub(crate) fn largest_of(parts: Xyzw) -> u8 {
    let size = |i: u8| parts[usize::from(i)].abs();
    (1..4).fold(0, |best, i| if size(i) >= size(best) { i } else { best })
}

/// Rotates by approximately the world-space scaled axis `turn`, without trigonometry.
pub(crate) fn rotated(rotation: Xyzw, turn: DVec3) -> Xyzw {
    const DOUBLINGS: i32 = 4;
    let [x, y, z] = turn.to_array().map(|v| v / f64::from(2 << DOUBLINGS));
    let length = (1.0 + x * x + y * y + z * z).sqrt();
    let small = [x, y, z, 1.0].map(|v| v / length);
    product((0..DOUBLINGS).fold(small, |q, _| product(q, q)), rotation)
}

/// Rotates a vector.
pub(crate) fn applied(rotation @ [x, y, z, w]: Xyzw, to: DVec3) -> DVec3 {
    let [x, y, z, _] = product(product(rotation, [to.x, to.y, to.z, 0.0]), [-x, -y, -z, w]);
    DVec3::new(x, y, z)
}

fn product([ax, ay, az, aw]: Xyzw, [bx, by, bz, bw]: Xyzw) -> Xyzw {
    [
        aw * bx + ax * bw + ay * bz - az * by,
        aw * by - ax * bz + ay * bw + az * bx,
        aw * bz + ax * by - ay * bx + az * bw,
        aw * bw - ax * bx - ay * by - az * bz,
    ]
}

impl Precision {
    /// The nearest precision that the wire has.
    pub(crate) fn grid(&self) -> Grid {
        let bits = Self::ROTATION_BITS;
        Grid {
            location: StepSize::at_most(self.location),
            rotation_bits: self.rotation_bits.clamp(*bits.start(), *bits.end()),
            linear: StepSize::at_most(self.linear_velocity),
            angular: StepSize::at_most(self.angular_velocity),
        }
    }

    pub(crate) fn of(grid: Grid) -> Self {
        let [location, linear, angular] =
            [grid.location, grid.linear, grid.angular].map(|step| step.size() as f32);
        Self::new(location, grid.rotation_bits, linear, angular)
    }
}
