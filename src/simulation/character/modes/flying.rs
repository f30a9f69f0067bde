//! Flying: the character moves freely in all three axes, with no gravity.

use crate::simulation::character::{advance::Support, motion::MovementMode, step::CharacterStep};

impl CharacterStep<'_, '_> {
    /// Starts or ends flight, if the character has the ability.
    pub(in crate::simulation::character) fn choose_flying(&mut self) {
        match (self.abilities.fly_speed.and(self.actions), self.mode()) {
            (_, MovementMode::Custom(_)) => {}
            (Some(held), MovementMode::Flying) if !held.fly => {
                self.context.motion.mode = MovementMode::Falling
            }
            (Some(held), _) if held.fly => self.enter(MovementMode::Flying),
            _ => {}
        }
    }

    pub(in crate::simulation::character) fn flying(&mut self) {
        let before = self.context.motion.velocity;
        let speed = self.abilities.fly_speed.unwrap_or(self.character.max_speed);
        self.accelerate(self.wish * speed, 1.0, true);
        self.context.motion.base = None;
        self.advance(self.travel_since(before), Support::Free);
    }
}
