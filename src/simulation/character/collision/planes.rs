//! The nearest vector that satisfies a set of half-space constraints.
//!
//! Sliding, clipping a velocity and leaving an overlap are all this one problem.

use bevy::prelude::*;

/// How far a constraint may be missed by rounding.
const TOLERANCE: f32 = 1e-5;
/// Unit vectors whose cross product is shorter than this are parallel.
const PARALLEL: f32 = 1e-3;

/// Allows the vectors that go at least `least` along `normal`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plane {
    pub normal: Vec3,
    pub least: f32,
}

impl Plane {
    /// Allows the vectors that go no further against `normal` than `motion` does.
    pub fn moving(normal: Vec3, motion: Vec3) -> Self {
        Self {
            normal,
            least: normal.dot(motion),
        }
    }

    /// How far `vector` is from being allowed.
    pub fn shortfall(self, vector: Vec3) -> f32 {
        self.least - self.normal.dot(vector)
    }

    fn allows(self, vector: Vec3) -> bool {
        self.shortfall(vector) <= TOLERANCE
    }
}

/// The vector nearest to `wish` that all planes allow, if there is one.
pub(crate) fn nearest_allowed(wish: Vec3, planes: &[Plane]) -> Option<Vec3> {
    // If the best vector so far breaks the next plane, the new best one lies on that plane.
    planes
        .iter()
        .enumerate()
        .try_fold(wish, |best, (i, &first)| {
            if first.allows(best) {
                return Some(best);
            }
            let on_first = wish + first.normal * first.shortfall(wish);
            planes[..i]
                .iter()
                .enumerate()
                .try_fold(on_first, |best, (j, &second)| {
                    if second.allows(best) {
                        return Some(best);
                    }
                    on_crease(on_first, first, second, &planes[..j])
                })
        })
}

/// The point nearest to `start`, which is on `first`, that is on both planes and that `others` allow.
fn on_crease(start: Vec3, first: Plane, second: Plane, others: &[Plane]) -> Option<Vec3> {
    let crease = first.normal.cross(second.normal);
    let sine = Some(crease.length()).filter(|&sine| sine > PARALLEL)?;
    let line = crease / sine;
    let mut best = start + line.cross(first.normal) * (second.shortfall(start) / sine);
    for (k, &third) in others.iter().enumerate() {
        if !third.allows(best) {
            let slope = Some(third.normal.dot(line)).filter(|slope| slope.abs() > PARALLEL)?;
            best += line * (third.shortfall(best) / slope);
            others[..k]
                .iter()
                .all(|plane| plane.allows(best))
                .then_some(())?;
        }
    }
    Some(best)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_slides_along_a_wall_and_a_crease_and_stops_in_a_corner() {
        let planes = Vec3::AXES.map(|axis| Plane::moving(axis, Vec3::ZERO));
        let wish = Vec3::new(-1.0, -2.0, -3.0);
        let slid = [1, 2, 3].map(|count| nearest_allowed(wish, &planes[..count]).unwrap());
        assert_eq!(slid, [wish.with_x(0.0), Vec3::Z * -3.0, Vec3::ZERO]);
    }

    #[test]
    fn a_wedge_squeezes_it_out_and_a_press_leaves_no_answer() {
        let floor = Plane::moving(Vec3::Y, Vec3::ZERO);
        let lid = |normal| Plane { normal, least: 0.6 };
        let out = nearest_allowed(Vec3::ZERO, &[floor, lid(Vec3::new(0.6, -0.8, 0.0))]);
        assert!(out.unwrap().abs_diff_eq(Vec3::X, 1e-5));
        assert_eq!(
            nearest_allowed(Vec3::ZERO, &[floor, lid(Vec3::NEG_Y)]),
            None
        );
    }
}
