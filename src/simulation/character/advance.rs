//! The part of a character's step that all movement modes share: moving the capsule, and changing
//! its velocity on contact.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::collision::planes::{Plane, nearest_allowed};
use super::collision::slide::{Slid, Sliding};
use super::collision::surroundings::{Contact, Kind, SKIN, SLACK};
use super::{collision::ground::Ground, events::incident::Incident, step::CharacterStep};
use crate::actor::replication::spawn::Spawn;
use crate::physics::queries::convex::Gap;
use crate::wire::quantize::Thousandths;

/// How fast overlapping characters each move apart, in metres a second.
const PARTING_SPEED: f32 = 2.0;
/// The gap at which overlapping characters stop moving apart. The push fades to zero there, so
/// rounding cannot set it off again.
const PARTED: f32 = SKIN / 2.0;
/// The slowest impact that raises `CharacterHit`, in metres a second.
const HIT_SPEED: f32 = 1.0;

/// What a character moves relative to.
#[derive(Clone, Copy)]
pub(super) enum Support<'g, 'a> {
    Ground(&'g Ground<'a>),
    /// A ladder that moves this far in the step.
    Ladder(Vec3),
    /// No support, and gravity acts.
    Falling,
    /// No support, and the character can move in any direction.
    Free,
}

impl Support<'_, '_> {
    /// How far the support carries the character in the step.
    pub fn carry(self) -> Vec3 {
        match self {
            Self::Ground(ground) => ground.obstacle.carry,
            Self::Ladder(carry) => carry,
            Self::Falling | Self::Free => Vec3::ZERO,
        }
    }

    pub fn sliding(self) -> Sliding {
        match self {
            Self::Ground(ground) => Sliding::Walking(Plane::moving(ground.normal, self.carry())),
            Self::Falling => Sliding::Falling,
            Self::Ladder(_) | Self::Free => Sliding::Free,
        }
    }
}

impl<'a> CharacterStep<'_, 'a> {
    /// Moves the character by `travel` plus its support's motion. Returns the contacts on the way.
    pub fn advance(&mut self, travel: Vec3, support: Support<'_, 'a>) -> SmallVec<[Contact; 4]> {
        let (start, carry) = (self.position(), support.carry());
        self.look_around((travel + carry).length());
        self.expect_motion(support);
        let before = self.context.motion.velocity;
        self.take_blows(support);
        let mut travel = travel + self.pull_by_joints(support) + self.parting();
        travel += (self.context.motion.velocity - before) * self.dt;
        if let Support::Ground(ground) = support {
            travel -= self.up() * (ground.normal.dot(travel) / ground.normal.dot(self.up()));
        }
        let mut slid = self.near.slide(start, travel + carry, support.sliding());
        if let Support::Ground(ground) = support {
            slid = self.over_step(travel, ground, &slid).unwrap_or(slid);
        }
        self.collide(&slid.contacts, support);
        self.context.body.position = slid.end;
        slid.contacts
    }

    /// Limits how far sweeps assume that each obstacle moves. Only fixed and kinematic colliders are sure to move as
    /// expected: a dynamic body may jam, and another character may turn.
    fn expect_motion(&mut self, support: Support) {
        let frame = support.carry() + self.context.motion.memory.drift.get() * self.dt;
        let base = match support {
            Support::Ground(ground) => ground.obstacle.piece.body.map(|body| body.id),
            _ => None,
        };
        for index in 0..self.near.obstacles.len() {
            let mut obstacle = self.near.obstacles[index];
            let Some(body) = obstacle
                .piece
                .body
                .filter(|body| obstacle.kind != Kind::Scenery && Some(body.id) != base)
            else {
                continue;
            };
            let gap = || self.near.gap(&obstacle, self.position(), 0.0);
            match obstacle.kind {
                Kind::Heavy => {
                    let normal = gap().normal;
                    obstacle.shift -= normal * (obstacle.shift - frame).dot(normal).min(0.0);
                }
                // Both characters may close the gap on this step, so each may use only half of it.
                Kind::Character if body.is_moving() => {
                    (obstacle.skin, obstacle.shift) =
                        (SKIN.midpoint(gap().distance).max(SKIN), frame);
                }
                _ => obstacle.shift = frame,
            }
            self.near.obstacles[index] = obstacle;
        }
    }

    /// How far the character moves on this step to stop overlapping other characters.
    fn parting(&self) -> Vec3 {
        let others = self
            .near
            .obstacles
            .iter()
            .filter(|obstacle| obstacle.kind == Kind::Character);
        let pushes = others.filter_map(|other| {
            let gap = Some(self.near.gap(other, self.position(), 0.0))
                .filter(|gap| gap.distance < PARTED)?;
            let way = self
                .level(gap.normal)
                .try_normalize()
                .or_else(|| self.way_apart(other.piece.entity?))?;
            Some(way * (PARTED - gap.distance) / 2.0)
        });
        pushes
            .sum::<Vec3>()
            .clamp_length_max(PARTING_SPEED * self.dt)
    }

    /// The direction in which to leave a character that is on the same spot. The two get opposite directions, and every
    /// peer agrees on them.
    fn way_apart(&self, other: Entity) -> Option<Vec3> {
        let number = |actor: Entity| {
            self.context
                .world()
                .get::<Spawn>(actor)
                .map_or(actor.index_u32(), |spawn| spawn.id.0)
        };
        let (own, other) = (number(self.context.entity), number(other));
        // The golden angle spreads a crowd evenly.
        let turn = Quat::from_axis_angle(
            self.up(),
            (own.wrapping_add(other) % 1024) as f32 * 2.399_963,
        );
        (own != other).then(|| {
            turn * self.up().any_orthonormal_vector() * if own < other { 1.0 } else { -1.0 }
        })
    }

    /// Retries a blocked move by stepping up on to the obstacle. Returns that move if it gets further than `slid` did.
    fn over_step(&self, travel: Vec3, ground: &Ground, slid: &Slid) -> Option<Slid> {
        let (stance, start, travel) = (self.near.stance, self.position(), self.level(travel));
        let wall = slid.contacts.iter().find(|contact| {
            let kind = self.near.obstacles[contact.obstacle].kind;
            !stance.is_floor(contact.gap.normal)
                && contact.gap.normal.dot(travel) < 0.0
                && !matches!(kind, Kind::Character | Kind::Debris)
                && (contact.gap.point - ground.point).dot(stance.up)
                    <= self.character.step_height + stance.radius
        })?;
        // A slow capsule would only graze the edge of a high stair, so a second try moves it a little further in.
        let foothold = -self.level(wall.gap.normal) * (SKIN + 0.05 * stance.radius);
        let progress = |slid: &Slid| (slid.end - start).dot(travel);
        [travel, travel + foothold]
            .into_iter()
            .find_map(|travel| {
                self.near
                    .step_up(start, travel, ground, self.character.step_height)
            })
            .filter(|above| progress(above) > progress(slid))
    }

    /// Exchanges momentum with each dynamic body among `contacts`, and clips the velocity against other obstacles.
    fn collide(&mut self, contacts: &[Contact], support: Support) {
        let (stance, sliding) = (self.near.stance, support.sliding());
        let mut planes = SmallVec::<[Plane; 8]>::new();
        for contact in contacts {
            let (obstacle, normal) = (self.near.obstacles[contact.obstacle], contact.gap.normal);
            if stance.is_floor(normal) && !matches!(sliding, Sliding::Free) {
                continue;
            }
            let surface = (obstacle.shift - support.carry()) / self.dt;
            let is_first = planes.is_empty();
            if is_first
                && self.near.gap(&obstacle, self.position(), 0.0).distance > SKIN + 2.0 * SLACK
            {
                self.report_hit(obstacle.piece.entity, contact.gap, support, obstacle.carry);
            }
            match (
                obstacle.piece.body.filter(|body| body.is_dynamic()),
                support,
            ) {
                (Some(body), _) => {
                    let gap = self.squarest(&obstacle, contact.gap, body);
                    self.exchange_momentum(body, gap, 0.0, support);
                }
                // No real contact: the character has only used up its half of the gap to another character.
                _ if obstacle.skin > 3.0 * SKIN => {}
                // A wall that shoves the character along the ground gives it no velocity.
                (_, Support::Ground(_)) => {
                    planes.extend(self.level(normal).try_normalize().map(|normal| Plane {
                        normal,
                        least: normal.dot(surface).min(0.0),
                    }))
                }
                _ => planes.extend(
                    sliding
                        .normals(stance, normal)
                        .map(|normal| Plane::moving(normal, surface)),
                ),
            }
        }
        if !planes.is_empty() {
            let motion = &mut self.context.motion;
            motion.velocity = nearest_allowed(motion.velocity, &planes).unwrap_or_default();
            if motion.memory.drift != default() {
                let drift = nearest_allowed(motion.memory.drift.get(), &planes).unwrap_or_default();
                motion.memory.drift = Thousandths::new(stance.level(drift));
            }
        }
    }

    /// Raises `CharacterHit` for an obstacle that moves by `shift` in the step, if the impact is fast enough.
    pub fn report_hit(&mut self, other: Option<Entity>, gap: Gap, support: Support, shift: Vec3) {
        let speed =
            ((shift - support.carry()) / self.dt - self.context.motion.velocity).dot(gap.normal);
        if speed > HIT_SPEED {
            let (offset, normal) = (gap.point - self.position(), gap.normal);
            self.context.report(Incident::Hit {
                other,
                offset,
                normal,
                speed,
            });
        }
    }
}
