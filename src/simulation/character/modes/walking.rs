//! Walking: the character moves along the ground, and moving ground carries it.

use bevy::prelude::*;

use crate::core::motion::pose::turn_between;
use crate::physics::body::Body;
use crate::simulation::character::collision::ground::{Ground, Perch, STILL};
use crate::simulation::character::collision::surroundings::{Kind, NOISE, Obstacle};
use crate::simulation::character::step::{CharacterStep, trembles};
use crate::simulation::character::{advance::Support, motion::MovementMode, root_motion::Drive};
use crate::wire::quantize::Thousandths;

/// An upward speed above this takes a character off the ground, in metres a second. Rounding errors stay below it.
const LIFT_OFF: f32 = 0.1;
/// A base that missed its expected pose by more metres than this was teleported.
const MAX_SLIP: f32 = 0.1;

impl<'a> CharacterStep<'_, 'a> {
    pub(in crate::simulation::character) fn walking(&mut self) {
        let ground = self.ground_underfoot();
        let velocity = self.context.motion.velocity;
        // On a curved world, a velocity that was level a step ago points a little upwards.
        let rise = velocity
            .dot(self.up())
            .min(velocity.dot(self.context.start.rotation * Vec3::Y));
        let is_lifted =
            rise > LIFT_OFF || matches!(self.drive, Some(Drive::Travel { lifts: true, .. }));
        let jumps = self.wants_to_jump();
        let Some(ground) = ground.filter(|_| !jumps && !is_lifted) else {
            if ground.is_some() && jumps {
                self.jump(false);
            } else if !is_lifted {
                self.start_coyote_time();
            }
            self.take_off(ground.as_ref());
            return match ground.is_some() && jumps {
                true => self.fall(),
                false => self.falling(),
            };
        };

        let before = self.level(velocity);
        self.context.motion.velocity = before;
        self.accelerate(self.wish * self.run_speed(), 1.0, false);
        let (start, travel) = (self.position(), self.travel_since(before));
        self.advance(travel, Support::Ground(&ground));
        self.note_slide(start, &ground);
        let moved = self.position() - start - ground.obstacle.carry;
        let is_still = moved.length() < NOISE;
        let reached = match is_still && ground.obstacle.carry == Vec3::ZERO {
            true => Some(ground),
            false => self.near.ground(
                self.position(),
                1.0,
                self.character.step_height,
                Perch::WALKING,
            ),
        };
        // A joint may have lifted the character off the ground.
        let Some(reached) =
            reached.filter(|_| self.context.motion.velocity.dot(self.up()) <= LIFT_OFF)
        else {
            self.start_coyote_time();
            return self.take_off(Some(&ground));
        };
        self.context.motion.velocity = self.level(self.context.motion.velocity);
        self.settle_on(&reached, if is_still { STILL } else { NOISE });
        self.turn_with(&ground);
        self.weigh_on(&reached, 0.0);
        if reached.normal.dot(ground.normal) > 0.99 {
            let moved = self.position() - start - ground.obstacle.carry;
            let rise = moved.dot(ground.normal) / ground.normal.dot(self.up());
            self.context.contacts.stepped = self.up() * if rise.abs() > STILL { rise } else { 0.0 };
        }
    }

    /// Moves the character with the ground that it stands on, ignoring input.
    pub(in crate::simulation::character) fn standing(&mut self) {
        let Some(ground) = self.ground_underfoot() else {
            self.context.motion.base = None;
            return;
        };
        if ground.obstacle.carry != Vec3::ZERO {
            self.context.body.position -= self.up()
                * if ground.drop.abs() > STILL {
                    ground.drop
                } else {
                    0.0
                };
            let carried = self.near.slide(
                self.position(),
                ground.obstacle.carry,
                Support::Ground(&ground).sliding(),
            );
            let start = std::mem::replace(&mut self.context.body.position, carried.end);
            self.note_slide(start, &ground);
            self.turn_with(&ground);
        }
        self.settle_on(&ground, f32::MAX);
        self.weigh_on(&ground, 0.0);
    }

    fn note_slide(&mut self, start: Vec3, ground: &Ground) {
        let Obstacle { carry, shift, .. } = ground.obstacle;
        let slide = self.level(self.position() - start - shift).length();
        self.context.motion.slid = carry != Vec3::ZERO && slide > NOISE.max(shift.length() / 8.0);
    }

    /// Finds the ground as the step begins. If a dynamic base missed its expected pose, moves the
    /// character by the difference.
    fn ground_underfoot(&mut self) -> Option<Ground<'a>> {
        let ground = self.near.ground(
            self.position(),
            0.0,
            self.character.step_height,
            Perch::WALKING,
        )?;
        let Some((base, expected)) = self.context.contacts.expected_base.take() else {
            return Some(ground);
        };
        let Some(body) = ground
            .obstacle
            .piece
            .body
            .filter(|body| body.entity() == Some(base))
        else {
            return Some(ground);
        };
        let slip = body.state().pose() * expected.inverse_transform_point(self.foot())
            - Vec3A::from(self.foot());
        let slip = self.level(slip.into());
        if slip.length() < STILL && trembles(body) {
            self.context.contacts.expected_base = Some((base, expected));
        } else if slip.length() < MAX_SLIP {
            self.context.body.position += self.near.free_travel(self.position(), slip, 0.0);
        }
        Some(ground)
    }

    /// Moves the capsule to its hovering height, unless it is within `tolerance` of that, and makes the ground's body
    /// the character's base.
    pub(super) fn settle_on(&mut self, ground: &Ground, tolerance: f32) {
        if ground.drop.abs() > tolerance {
            let way = -self.up() * ground.drop;
            self.context.body.position += match ground.drop > 0.0 {
                true => way,
                false => self.near.free_travel(self.position(), way, 1.0),
            };
        }
        let base = ground
            .obstacle
            .piece
            .body
            .filter(|_| ground.obstacle.kind != Kind::Character);
        self.context.motion.base = base.and_then(Body::entity);
        let kept = self
            .context
            .contacts
            .expected_base
            .filter(|kept| Some(kept.0) == self.context.motion.base);
        self.context.contacts.expected_base = kept.or_else(|| {
            let body = base.filter(|body| body.is_dynamic())?;
            let coming = if trembles(body) {
                Isometry3d::IDENTITY
            } else {
                body.coming_motion(self.dt)
            };
            Some((body.entity()?, coming * body.state().pose()))
        });
    }

    fn turn_with(&mut self, ground: &Ground) {
        if let Some(body) = ground.obstacle.piece.body
            && ground.obstacle.shift != Vec3::ZERO
            && self.character.turn_speed > 0.0
        {
            self.turn(
                turn_between(Quat::IDENTITY, body.coming_motion(self.dt).rotation).dot(self.up()),
            );
        }
    }

    /// Starts to fall, with the velocity of the ground that it leaves.
    fn take_off(&mut self, ground: Option<&Ground>) {
        self.let_go(ground.map_or(Vec3::ZERO, |ground| ground.obstacle.carry));
    }

    /// Starts to fall from something that moves by `carry` in a step.
    pub(super) fn let_go(&mut self, carry: Vec3) {
        let drift = Thousandths::new(self.level(carry) / self.dt);
        let motion = &mut self.context.motion;
        motion.velocity += carry / self.dt;
        (motion.mode, motion.base, motion.memory.drift) = (MovementMode::Falling, None, drift);
        self.context.contacts.expected_base = None;
    }
}
