//! A character with a dynamic body, which Rapier moves.

use bevy::prelude::*;

use crate::simulation::{character::motion::MovementMode, rules::context::MoveContext};

impl MoveContext<'_> {
    /// Passes a character's velocity to its body when the body turns dynamic, and keeps `CharacterMotion` in step until
    /// the body is kinematic again.
    pub(crate) fn follow_body_type(&mut self) {
        let (was_limp, motion) = (self.motion.mode == MovementMode::Ragdoll, &mut self.motion);
        if self.own.is_dynamic() {
            if !was_limp && self.body.linear_velocity == Vec3::ZERO {
                self.body.linear_velocity = motion.velocity;
            }
            motion.mode = MovementMode::Ragdoll;
            (motion.velocity, motion.acceleration, motion.base) =
                (self.body.linear_velocity, Vec3::ZERO, None);
            motion.memory = default();
        } else if was_limp {
            motion.mode = MovementMode::Falling;
        }
    }
}
