//! Lowers and raises the capsule.

use bevy::prelude::*;

use super::collision::surroundings::{Kind, SKIN};
use super::{motion::MovementMode, step::CharacterStep};

/// How long crouching or standing up takes, in seconds.
const CROUCH_TIME: f32 = 0.15;

impl CharacterStep<'_, '_> {
    /// Crouches or stands up by one step's worth. The feet stay in place on the ground, and the centre does elsewhere.
    pub fn crouch(&mut self) {
        let (memory, character) = (self.context.motion.memory, self.character);
        let crouched = self.abilities.crouch_height.unwrap_or(character.height);
        let full =
            ((character.height - crouched.max(2.0 * character.radius)) * 1000.0).round() as u32;
        let crouching = match self.actions {
            Some(held) => held.crouch && full > 0 || memory.lowered > 0 && !self.can_stand(),
            None => memory.crouching,
        };
        let goal = if crouching {
            full.max(memory.lowered)
        } else {
            0
        };
        let stride = (full.max(memory.lowered) as f32 * self.dt / CROUCH_TIME).ceil() as u32;
        let lowered = goal.clamp(
            memory.lowered.saturating_sub(stride),
            memory.lowered.saturating_add(stride),
        );

        let motion = &mut self.context.motion;
        (motion.memory.crouching, motion.memory.lowered) = (crouching, lowered);
        motion.memory.resizing = lowered != goal;
        if lowered != memory.lowered {
            let half_spine = motion.capsule(&character, self.scale).half_length;
            self.context.body.position += self.rise_to(half_spine);
            self.near.stance.half_spine = half_spine;
        }
    }

    /// How far the capsule's centre moves when its half length becomes `half_spine`.
    fn rise_to(&self, half_spine: f32) -> Vec3 {
        match self.mode() {
            MovementMode::Walking => self.up() * (half_spine - self.near.stance.half_spine),
            _ => Vec3::ZERO,
        }
    }

    fn can_stand(&mut self) -> bool {
        let mut standing = self.context.motion;
        standing.memory.lowered = 0;
        let growth = 2.0
            * (standing.capsule(&self.character, self.scale).half_length
                - self.near.stance.half_spine);
        self.look_around(growth);
        let room = |way: Vec3| {
            let contacts = self.near.contacts(self.position(), way * growth, [0.0; 2]);
            let blocking = contacts
                .filter(|contact| self.near.obstacles[contact.obstacle].kind != Kind::Debris);
            blocking.map(|contact| contact.along).fold(1.0, f32::min) * growth
        };
        let below = if self.mode() == MovementMode::Walking {
            0.0
        } else {
            room(-self.up())
        };
        room(self.up()) + below >= growth - SKIN
    }
}
