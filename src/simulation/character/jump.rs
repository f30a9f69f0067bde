//! When a press of jump acts, and how a jump is cut short.

use std::time::Duration;

use super::{events::incident::Incident, step::CharacterStep};

impl CharacterStep<'_, '_> {
    /// Whether jump was pressed on this step, or within the jump buffer's time.
    pub fn wants_to_jump(&self) -> bool {
        self.is_jump_pressed() || self.context.motion.memory.buffer_steps > 0
    }

    fn is_jump_pressed(&self) -> bool {
        self.context.walk_input.jump && self.context.follows_input()
    }

    /// Sets the character's upward velocity to its jump speed.
    pub fn jump(&mut self, in_air: bool) {
        let velocity =
            self.level(self.context.motion.velocity) + self.up() * self.character.jump_speed;
        let motion = &mut self.context.motion;
        motion.velocity = velocity;
        (motion.memory.coyote_steps, motion.memory.buffer_steps) = (0, 0);
        motion.memory.rising = self.abilities.jump_cut < 1.0;
        self.context.report(Incident::Jumped { in_air });
    }

    /// Starts the time in which the character can still jump after walking off an edge.
    pub fn start_coyote_time(&mut self) {
        self.context.motion.memory.coyote_steps = self.steps_in(self.abilities.coyote_time);
    }

    /// Jumps, remembers a press or cuts a jump short, on one step of a fall.
    pub fn jump_in_air(&mut self) {
        let (before, up) = (self.context.motion.memory, self.up());
        let memory = &mut self.context.motion.memory;
        memory.coyote_steps = before.coyote_steps.saturating_sub(1);
        memory.buffer_steps = before.buffer_steps.saturating_sub(1);
        if !self.is_jump_pressed() {
            let rise = self.context.motion.velocity.dot(up);
            if before.rising && (rise <= 0.0 || self.actions.is_some_and(|held| !held.hold_jump)) {
                self.context.motion.velocity -=
                    up * rise.max(0.0) * (1.0 - self.abilities.jump_cut);
                self.context.motion.memory.rising = false;
            }
        } else if before.coyote_steps > 0 {
            self.jump(false);
        } else if before.air_jumps_used < self.abilities.air_jumps {
            self.context.motion.memory.air_jumps_used += 1;
            self.jump(true);
        } else {
            self.context.motion.memory.buffer_steps = self.steps_in(self.abilities.jump_buffer);
        }
    }

    fn steps_in(&self, time: Duration) -> u16 {
        time.div_duration_f32(self.context.step).round() as u16
    }
}
