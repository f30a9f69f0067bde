//! Finds the nearest free position for a capsule that overlaps colliders.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::planes::{Plane, nearest_allowed};
use super::surroundings::{Kind, NOISE, Obstacle, SKIN, SLACK, Surroundings};
use crate::physics::queries::convex::Gap;

/// How deep an obstacle may penetrate the capsule before it counts as an overlap, in metres.
const DEPTH: f32 = 0.005;
/// How many distances are tried in each direction, in a search.
const RINGS: u8 = 12;

impl Obstacle<'_> {
    /// The gap below which this obstacle pushes the capsule out, and the gap that the push restores. Rapier lets
    /// dynamic bodies touch the capsule, and a body that only leans on the capsule must not nudge it for ever.
    fn clearance(&self) -> Option<(f32, f32)> {
        match self.kind {
            Kind::Scenery => Some((SKIN - SLACK - 2.0 * NOISE, SKIN)),
            Kind::Heavy | Kind::Light => Some((-DEPTH, 0.0)),
            Kind::Debris | Kind::Character => None,
        }
    }
}

impl Surroundings<'_> {
    /// The obstacles that a capsule at `centre` must move away from.
    pub fn too_close(&self, centre: Vec3) -> impl Iterator<Item = (&Obstacle<'_>, Gap)> {
        (self.within(centre, 0.0, SKIN)).filter(|(obstacle, gap)| {
            obstacle
                .clearance()
                .is_some_and(|(least, _)| gap.distance < least)
        })
    }

    /// The obstacles that penetrate a capsule at `centre` by more than `DEPTH`.
    pub fn overlapping(&self, centre: Vec3) -> impl Iterator<Item = (&Obstacle<'_>, Gap)> {
        self.too_close(centre)
            .filter(|(_, gap)| gap.distance < -DEPTH)
    }

    /// The nearest free place within `reach`.
    pub fn way_out(&self, centre: Vec3, reach: f32) -> Option<Vec3> {
        (self.push_out(centre, reach)).or_else(|| self.search_out(centre, reach))
    }

    /// The nearest free place within `reach`, found by following the normals of the overlapping obstacles. If there is
    /// no room for the `SKIN` gap, it tries again with no gap.
    pub fn push_out(&self, centre: Vec3, reach: f32) -> Option<Vec3> {
        [1.0, 0.0].into_iter().find_map(|skin_share| {
            let mut at = centre;
            for _ in 0..4 {
                let planes =
                    self.within(at, 0.0, self.stance.radius)
                        .filter_map(|(obstacle, gap)| {
                            Some(Plane {
                                normal: gap.normal,
                                least: obstacle.clearance()?.1 * skin_share - gap.distance,
                            })
                        });
                let push = nearest_allowed(Vec3::ZERO, &planes.collect::<SmallVec<[_; 8]>>())?;
                at += push;
                if push.length() < NOISE || self.too_close(at).next().is_none() {
                    break;
                }
            }
            (at.distance(centre) <= reach && self.can_reach(centre, at)).then_some(at)
        })
    }

    /// The nearest free place within `reach`, by trying rings of places. This is for overlaps whose
    /// normals disagree, as at the seam of two blocks.
    fn search_out(&self, centre: Vec3, reach: f32) -> Option<Vec3> {
        let turn = Quat::from_rotation_arc(Vec3::Y, self.stance.up);
        let ways = [1.0, 0.0, -1.0].into_iter().flat_map(|y| {
            [0.0, 1.0, -1.0]
                .into_iter()
                .flat_map(move |x| [0.0, 1.0, -1.0].map(|z| Vec3::new(x, y, z)))
        });
        let ways = ways.filter_map(|way| (turn * way).try_normalize());
        (1..=RINGS).find_map(|ring| {
            let distance = |ring: u8| reach * f32::from(ring) / f32::from(RINGS);
            let free = ways
                .clone()
                .filter(|&way| self.can_reach(centre, centre + way * distance(ring)));
            let nearest = free.map(|way| {
                let (mut inside, mut outside) = (distance(ring - 1), distance(ring));
                for _ in 0..6 {
                    let middle = inside.midpoint(outside);
                    let is_free = self.overlapping(centre + way * middle).next().is_none();
                    *(if is_free { &mut outside } else { &mut inside }) = middle;
                }
                way * outside
            });
            Some(centre + nearest.min_by(|a, b| a.length().total_cmp(&b.length()))?)
        })
    }

    /// Whether the capsule overlaps nothing at `to`, and passes through no fixed or kinematic collider on the way.
    fn can_reach(&self, from: Vec3, to: Vec3) -> bool {
        let radius = self.stance.radius;
        // The round side of the capsule may cut a corner, but its spine may not enter anything new.
        let is_crossed = |obstacle: &Obstacle| {
            let (start, mut along) = (self.gap(obstacle, from, 0.0), 0.0);
            let mut gap = start;
            for _ in 0..8 {
                let (closing, room) = (-gap.normal.dot(to - from), gap.distance + radius);
                if start.distance <= NOISE - radius || closing * (1.0 - along) < room - 10.0 * NOISE
                {
                    return false;
                }
                if room < 20.0 * NOISE {
                    break;
                }
                along += (room - 10.0 * NOISE) / closing;
                gap = self.gap(obstacle, from.lerp(to, along), 0.0);
            }
            true
        };
        self.overlapping(to).next().is_none()
            && !self
                .obstacles
                .iter()
                .any(|obstacle| obstacle.kind == Kind::Scenery && is_crossed(obstacle))
    }
}
