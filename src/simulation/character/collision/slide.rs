//! Sweeps the capsule through one step. It slides along obstacles, and moving obstacles push it.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::planes::{Plane, nearest_allowed};
use super::surroundings::{Contact, Stance, Surroundings};

const MAX_SWEEPS: usize = 10;
/// If a closing wedge would squeeze the capsule out at over this many times its closing speed, it
/// crushes the capsule instead.
const MAX_SQUEEZE: f32 = 4.0;

/// How surfaces deflect the capsule's move.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Sliding {
    /// The move slides along every surface.
    Free,
    /// The capsule keeps its horizontal speed up walkable slopes, and cannot climb anything steeper.
    Falling,
    /// Like `Falling`, and the capsule also stays above this ground plane.
    Walking(Plane),
}

impl Sliding {
    /// The directions in which a surface with this normal blocks the capsule.
    pub fn normals(self, stance: Stance, normal: Vec3) -> impl Iterator<Item = Vec3> {
        let is_wall = match self {
            Self::Free => false,
            Self::Falling => normal.dot(stance.up) > 0.0,
            Self::Walking(_) => normal.dot(stance.up) > -0.99,
        };
        let level = stance.level(normal).try_normalize();
        level
            .filter(|_| is_wall && !stance.is_floor(normal))
            .into_iter()
            .chain([normal])
    }
}

pub(crate) struct Slid {
    pub end: Vec3,
    pub contacts: SmallVec<[Contact; 4]>,
}

impl Surroundings<'_> {
    pub fn slide(&self, from: Vec3, travel: Vec3, sliding: Sliding) -> Slid {
        let mut slid = Slid {
            end: from,
            contacts: default(),
        };
        let (mut wish, mut way, mut time) = (travel, travel, 0.0);
        // Moving obstacles that the capsule cannot get out of the way of. The sweep lets them penetrate it.
        let mut crushing = SmallVec::<[usize; 2]>::new();
        for _ in 0..MAX_SWEEPS {
            let rest = way * (1.0 - time);
            let first = (self.contacts(slid.end, rest, [time, 1.0]))
                .filter(|contact| !crushing.contains(&contact.obstacle))
                .min_by(|a, b| a.along.total_cmp(&b.along));
            let Some(contact) = first else {
                slid.end += rest;
                break;
            };
            slid.end += rest * contact.along;
            time += (1.0 - time) * contact.along;
            slid.contacts.push(contact);

            let normal = contact.gap.normal;
            if self.stance.is_floor(normal) && !matches!(sliding, Sliding::Free) {
                let rise =
                    self.plane(&contact, normal).shortfall(wish) / normal.dot(self.stance.up);
                wish += self.stance.up * rise.max(0.0);
            }
            way = loop {
                let blocking = slid
                    .contacts
                    .iter()
                    .filter(|contact| !crushing.contains(&contact.obstacle));
                if let Some(way) = self.deflect(wish, blocking.clone(), sliding) {
                    break way;
                }
                let push = |contact: &Contact| self.plane(contact, contact.gap.normal).least;
                match blocking
                    .max_by(|a, b| push(a).total_cmp(&push(b)))
                    .filter(|hardest| push(hardest) > 0.0)
                {
                    Some(hardest) => crushing.push(hardest.obstacle),
                    None => return slid,
                }
            };
        }
        slid
    }

    fn plane(&self, contact: &Contact, normal: Vec3) -> Plane {
        Plane::moving(normal, self.obstacles[contact.obstacle].shift)
    }

    fn deflect<'c>(
        &self,
        wish: Vec3,
        contacts: impl Iterator<Item = &'c Contact>,
        sliding: Sliding,
    ) -> Option<Vec3> {
        let mut planes = SmallVec::<[Plane; 8]>::new();
        for contact in contacts {
            let normals = sliding.normals(self.stance, contact.gap.normal);
            planes.extend(normals.map(|normal| self.plane(contact, normal)));
        }
        if let Sliding::Walking(ground) = sliding {
            planes.push(ground);
        }
        let push = planes.iter().map(|plane| plane.least).fold(0.0, f32::max);
        nearest_allowed(wish, &planes)
            .filter(|way| way.length() <= wish.length() * 1.001 + push * MAX_SQUEEZE)
    }
}
