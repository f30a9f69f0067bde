//! The convex pieces around a capsule on one step, and sweeps against them.
//!
//! Each piece moves in a straight line during the step. Time runs from 0 to 1 over the step.

use bevy::{
    math::bounding::{Aabb3d, BoundingVolume, IntersectsVolume},
    prelude::*,
};

use crate::physics::queries::{convex::Gap, pieces::Piece};

/// The gap that the capsule keeps from walls, in metres.
pub(crate) const SKIN: f32 = 0.01;
/// How far into the `SKIN` gap a move may go, so that the seams of a wall do not catch the capsule.
pub(crate) const SLACK: f32 = 0.001;
/// Distances below this are put down to rounding.
pub(crate) const NOISE: f32 = 1e-4;

/// The capsule's shape, and which way it stands.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Stance {
    pub up: Vec3,
    pub radius: f32,
    /// From the centre to the centre of either round end.
    pub half_spine: f32,
    /// The cosine of the steepest slope that the character can stand on.
    pub floor_cosine: f32,
}

impl Stance {
    pub fn spine(self, centre: Vec3) -> [Vec3; 2] {
        [
            centre - self.up * self.half_spine,
            centre + self.up * self.half_spine,
        ]
    }

    pub fn half_height(self) -> f32 {
        self.half_spine + self.radius
    }

    pub fn bounds(self, centre: Vec3) -> Aabb3d {
        Aabb3d::new(centre, self.up.abs() * self.half_spine + self.radius)
    }

    pub fn is_floor(self, normal: Vec3) -> bool {
        normal.dot(self.up) >= self.floor_cosine
    }

    /// The horizontal part of a vector: the part perpendicular to `up`.
    pub fn level(self, vector: Vec3) -> Vec3 {
        vector.reject_from_normalized(self.up)
    }
}

/// How a piece and the capsule give way to each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A fixed or kinematic collider, which never gives way.
    Scenery,
    /// A dynamic body that can move the character.
    Heavy,
    /// A dynamic body that is too light to move the character. Rapier bounces it off the capsule.
    Light,
    /// A light body that is also too small to stand on.
    Debris,
    Character,
}

#[derive(Clone, Copy)]
pub(crate) struct Obstacle<'a> {
    pub piece: Piece<'a>,
    pub kind: Kind,
    /// How far the obstacle's surface moves in the step at the capsule's position, a conveyor's motion included.
    pub carry: Vec3,
    /// How far sweeps assume that the obstacle moves in the step. Only motion that is sure to happen counts.
    pub shift: Vec3,
    /// The gap that sweeps keep between the capsule and the obstacle.
    pub skin: f32,
}

/// Where a sweep met an obstacle.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Contact {
    /// The obstacle's index in [`Surroundings::obstacles`].
    pub obstacle: usize,
    /// The share of the sweep at which `gap` was measured, just inside the skin.
    pub measured: f32,
    pub gap: Gap,
    /// The share of the sweep that the capsule can travel while keeping the whole skin gap.
    pub along: f32,
}

pub(crate) struct Surroundings<'a> {
    pub stance: Stance,
    pub obstacles: Vec<Obstacle<'a>>,
}

impl Surroundings<'_> {
    /// The gap between an obstacle and the capsule at `centre`, at `time`.
    pub fn gap(&self, obstacle: &Obstacle, centre: Vec3, time: f32) -> Gap {
        let spine = self.stance.spine(centre - obstacle.shift * time);
        obstacle.piece.gap(spine, self.stance.radius)
    }

    /// The obstacles within `reach` of the capsule at `time`, each with its gap.
    pub fn within(
        &self,
        centre: Vec3,
        time: f32,
        reach: f32,
    ) -> impl Iterator<Item = (&Obstacle<'_>, Gap)> {
        self.obstacles.iter().filter_map(move |obstacle| {
            let area = self
                .stance
                .bounds(centre - obstacle.shift * time)
                .grow(Vec3::splat(reach.max(0.0)));
            let gap = area
                .intersects(&obstacle.piece.bounds)
                .then(|| self.gap(obstacle, centre, time))?;
            (gap.distance < reach).then_some((obstacle, gap))
        })
    }

    /// Every contact of a move by `way` that lasts from the first of `times` to the second.
    pub fn contacts(
        &self,
        from: Vec3,
        way: Vec3,
        [start, end]: [f32; 2],
    ) -> impl Iterator<Item = Contact> {
        self.obstacles
            .iter()
            .enumerate()
            .filter_map(move |(index, obstacle)| {
                let relative = way - obstacle.shift * (end - start);
                self.sweep(index, from - obstacle.shift * start, relative)
            })
    }

    /// How far the capsule gets along `way`, with every obstacle frozen at `time`.
    pub fn free_travel(&self, from: Vec3, way: Vec3, time: f32) -> Vec3 {
        let contacts = self.contacts(from, way, [time; 2]);
        way * contacts.map(|contact| contact.along).fold(1.0, f32::min)
    }

    /// Sweeps the capsule against one obstacle by Newton's method, which never overshoots because the distance to a
    /// convex piece is convex along a line.
    fn sweep(&self, index: usize, from: Vec3, way: Vec3) -> Option<Contact> {
        let obstacle = &self.obstacles[index];
        let area = self
            .stance
            .bounds(from)
            .merge(&self.stance.bounds(from + way));
        if way == Vec3::ZERO
            || !area
                .grow(Vec3::splat(obstacle.skin))
                .intersects(&obstacle.piece.bounds)
        {
            return None;
        }
        let (mut measured, mut gap) = (0.0, self.gap(obstacle, from, 0.0));
        // A capsule that starts too close may still move, so long as it gets no closer.
        let limit = (obstacle.skin - SLACK).min(gap.distance - NOISE);
        for round in 0.. {
            let (closing, room) = (-gap.normal.dot(way), gap.distance - limit);
            if closing * (1.0 - measured) <= room.max(0.0) {
                break;
            }
            if room < 2.0 * NOISE || round == 12 {
                let along = (measured - (obstacle.skin - gap.distance).max(0.0) / closing).max(0.0);
                return Some(Contact {
                    obstacle: index,
                    measured,
                    gap,
                    along,
                });
            }
            measured += (room - NOISE) / closing;
            gap = self.gap(obstacle, from + way * measured, 0.0);
        }
        None
    }
}
