//! Climbing a ladder: input towards the ladder climbs up, and input away from it climbs down.

use bevy::prelude::*;

use crate::physics::body::Body;
use crate::simulation::character::{advance::Support, collision::ground::Perch};
use crate::simulation::character::{motion::MovementMode, step::CharacterStep, volumes::Ladder};

/// A ladder that the capsule overlaps.
struct Rungs {
    /// The horizontal direction from a climber to the ladder.
    forward: Vec3,
    /// How far the ladder moves in the step.
    carry: Vec3,
    base: Option<Entity>,
}

impl CharacterStep<'_, '_> {
    fn rungs(&self) -> Option<Rungs> {
        let world = self.context.world();
        let ladder = self
            .context
            .sensors
            .iter()
            .find(|sensor| world.get::<Ladder>(sensor.entity).is_some())?;
        Some(Rungs {
            forward: self
                .level(ladder.rotation() * Vec3::NEG_Z)
                .try_normalize()?,
            carry: ladder
                .body
                .map_or(Vec3::ZERO, |body| body.coming_shift(self.foot(), self.dt)),
            base: ladder.body.and_then(Body::entity),
        })
    }

    pub(in crate::simulation::character) fn ladder_direction(&self) -> Option<Vec3> {
        Some(self.rungs()?.forward)
    }

    /// Starts climbing if the character moves towards a ladder or falls along one, and stops if the ladder is gone.
    pub(in crate::simulation::character) fn choose_climbing(&mut self) {
        let Some(rungs) = self.rungs().filter(|_| self.drive.is_none()) else {
            if self.mode() == MovementMode::Climbing {
                self.let_go(Vec3::ZERO);
            }
            return;
        };
        let (mut velocity, towards) = (
            self.context.motion.velocity,
            self.wish.dot(rungs.forward) > 0.5,
        );
        let grabs = match self.mode() {
            MovementMode::Walking | MovementMode::Swimming => towards,
            MovementMode::Falling => {
                velocity -= rungs.carry / self.dt;
                // The character must not catch the ladder that it has just jumped off.
                velocity.dot(self.up()) < -1.0 || towards && velocity.dot(rungs.forward) > -0.1
            }
            _ => false,
        };
        if grabs {
            self.context.motion.velocity = velocity.clamp_length_max(self.abilities.climb_speed);
            self.enter(MovementMode::Climbing);
        }
    }

    pub(in crate::simulation::character) fn climbing(&mut self) {
        let Some(Rungs {
            forward,
            carry,
            base,
        }) = self.rungs()
        else {
            return;
        };
        let (before, up) = (self.context.motion.velocity, self.up());
        if self.wants_to_jump() {
            self.context.motion.velocity = -forward * self.character.jump_speed / 2.0;
            self.jump(false);
            self.let_go(carry);
            return self.fall();
        }
        let climb = (self.wish.dot(forward) + self.wish.dot(up)).clamp(-1.0, 1.0);
        let sideways = self.level(self.wish).reject_from_normalized(forward);
        // Moving towards the ladder while climbing carries the character over the top.
        let goal = up * climb + sideways / 2.0 + forward * climb.max(0.0) / 2.0;
        self.accelerate(goal * self.abilities.climb_speed, 1.0, true);
        self.advance(self.travel_since(before), Support::Ladder(carry));
        self.context.motion.base = base;
        if climb <= 0.0
            && self
                .near
                .ground(self.position(), 1.0, 0.0, Perch::LANDING)
                .is_some()
        {
            self.context.motion.velocity = self.level(self.context.motion.velocity);
            self.context.motion.mode = MovementMode::Walking;
        }
    }
}
