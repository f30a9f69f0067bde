//! Finds the ground under the capsule, and steps up on to stairs and ledges.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::planes::{Plane, nearest_allowed};
use super::slide::{Slid, Sliding};
use super::surroundings::{Contact, Kind, NOISE, Obstacle, SKIN, SLACK, Surroundings};
use crate::physics::queries::convex::Gap;

/// The gap that the capsule keeps above the ground. It exceeds `SKIN`, so that level ground never blocks a sweep.
pub(crate) const HOVER: f32 = 0.02;
/// A capsule at rest ignores errors in its height below this, which rounding on the wire causes.
pub(crate) const STILL: f32 = 0.003;
/// The most that hovering lifts the capsule above a contact at its skin.
const LIFT: f32 = 2.0 * (HOVER - SKIN + SLACK);

/// How far a contact with an edge must point up to bear the capsule, as a cosine.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Perch(f32);

impl Perch {
    /// While walking, nearly any contact counts, since a character going down stairs only brushes each edge.
    pub const WALKING: Self = Self(0.03);
    /// While falling, brushing an edge must not count as a landing.
    pub const LANDING: Self = Self(0.2);
}

#[derive(Clone, Copy)]
pub(crate) struct Ground<'a> {
    pub obstacle: Obstacle<'a>,
    /// The point that bears the capsule, as the step begins.
    pub point: Vec3,
    /// The normal of the surface. At an edge, the normal of the face beyond the edge.
    pub normal: Vec3,
    /// How far the capsule is above its hovering height.
    pub drop: f32,
}

impl<'a> Surroundings<'a> {
    /// The ground within `reach` below the hovering height, if it can be stood on.
    pub fn ground(&self, centre: Vec3, time: f32, reach: f32, perch: Perch) -> Option<Ground<'a>> {
        let (up, depth) = (self.stance.up, reach + LIFT + STILL);
        let (mut floors, mut steep) = (SmallVec::<[Ground; 4]>::new(), None::<Contact>);
        for contact in self.contacts(centre, -up * depth, [time; 2]) {
            let (obstacle, gap) = (self.obstacles[contact.obstacle], contact.gap);
            if obstacle.kind == Kind::Debris || gap.distance < -self.stance.radius / 4.0 {
                continue;
            }
            let (normal, cosine) = (self.surface(&contact, time), gap.normal.dot(up));
            let drop = contact.measured * depth + (gap.distance - HOVER) / cosine.max(0.5);
            if !self.stance.is_floor(normal) || cosine < perch.0 {
                steep = steep
                    .filter(|steep| steep.along < contact.along)
                    .or(Some(contact));
            } else {
                floors.push(Ground {
                    obstacle,
                    point: gap.point,
                    normal,
                    drop,
                });
            }
        }
        let is_seam = |floor: &Ground| {
            steep.is_some_and(|steep| {
                let slope = &self.obstacles[steep.obstacle];
                is_behind((&floor.obstacle, floor.point), (slope, steep.gap), time)
            })
        };
        let best = floors
            .into_iter()
            .filter(|floor| !is_seam(floor))
            .min_by(|a, b| a.drop.total_cmp(&b.drop));
        let room = steep.map_or(f32::MAX, |steep| steep.along * depth);
        let ground = match best.filter(|best| best.drop <= room + HOVER) {
            Some(best) => Ground {
                drop: best.drop.min(room),
                ..best
            },
            None => Ground {
                obstacle: self.obstacles[steep?.obstacle],
                point: steep?.gap.point,
                normal: self.crease(centre - up * room, time)?,
                drop: room,
            },
        };
        (ground.drop <= reach + STILL).then_some(ground)
    }

    /// The normal of the surface at a contact. On an edge the contact normal slants, though the face just past the edge
    /// may be level, so a ray finds that face.
    fn surface(&self, contact: &Contact, time: f32) -> Vec3 {
        let (up, gap) = (self.stance.up, contact.gap);
        if gap.normal.dot(up) > 0.9999 {
            return gap.normal;
        }
        let point = gap.point + self.obstacles[contact.obstacle].shift * time;
        let above = point - self.stance.level(gap.normal).normalize_or_zero() * 0.02 + up * 0.05;
        let hits = self.obstacles.iter().filter_map(|obstacle| {
            obstacle
                .piece
                .cast_ray(above - obstacle.shift * time, -up, 0.1)
        });
        hits.min_by(|a, b| a.0.total_cmp(&b.0))
            .filter(|&(along, normal)| along > 0.0 && normal.dot(up) > gap.normal.dot(up))
            .map_or(gap.normal, |(_, normal)| normal)
    }

    /// Slopes that are each too steep may still hold the capsule between them. Returns the normal of
    /// the floor that they make.
    fn crease(&self, centre: Vec3, time: f32) -> Option<Vec3> {
        let touching: SmallVec<[_; 4]> = self.within(centre, time, HOVER).collect();
        let is_seam = |&(obstacle, gap): &(&Obstacle, Gap)| {
            touching.iter().any(|&other| {
                other.1.distance < gap.distance && is_behind((obstacle, gap.point), other, time)
            })
        };
        let planes: SmallVec<[_; 4]> = touching
            .iter()
            .filter(|touch| !is_seam(touch))
            .map(|(_, gap)| Plane::moving(gap.normal, Vec3::ZERO))
            .collect();
        let slip = nearest_allowed(-self.stance.up, &planes)?;
        (self.stance.up + slip)
            .try_normalize()
            .filter(|&normal| self.stance.is_floor(normal))
    }

    /// Goes up, along by `travel` and down, if that ends on ground at most `height` above `ground`.
    pub fn step_up(&self, from: Vec3, travel: Vec3, ground: &Ground, height: f32) -> Option<Slid> {
        let (up, carry) = (self.stance.up, ground.obstacle.carry);
        let raised = self.free_travel(from, up * height, 0.0);
        let mut slid = self.slide(
            from + raised,
            carry + travel,
            Sliding::Walking(Plane::moving(up, carry)),
        );
        let top = self.ground(slid.end, 1.0, raised.length(), Perch::WALKING)?;
        slid.end -= up * top.drop.max(0.0);
        let rise = (top.point - ground.point).dot(up);
        ((-STILL..=height + STILL).contains(&rise) && top.drop < raised.length()).then_some(slid)
    }
}

/// Whether a point of one obstacle is on or behind the surface that the capsule touches on another obstacle. This
/// detects a seam in a steep slope, whose edge normal may point far enough up to pass for a floor.
fn is_behind((owner, point): (&Obstacle, Vec3), (other, gap): (&Obstacle, Gap), time: f32) -> bool {
    (point + (owner.shift - other.shift) * time - gap.point).dot(gap.normal) < NOISE
}
