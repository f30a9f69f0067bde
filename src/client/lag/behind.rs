//! Which bodies are simulated behind the present, near the time at which they are drawn.
//!
//! That spares replaying them to a present that nobody sees, and their collision events come as
//! their collisions are drawn. Only a loose body can be: anything with rules, or that the game
//! moves, is at the present, and so is whatever that could touch.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::core::time::clock::Tick;

/// How long a body stays at the present once nothing needs it there. Each change costs a replay.
pub(super) const LINGER: Duration = Duration::from_millis(300);

#[derive(Resource, Debug, Default)]
pub(crate) struct Behind {
    /// How many ticks behind the present such bodies are simulated.
    pub ticks: i32,
    /// The actors that must be at the present, each with the tick on which that last held.
    pub(super) at_present: EntityHashMap<Tick>,
}

impl Behind {
    /// How many ticks behind the present to simulate a loose body.
    pub fn of(&self, actor: Entity) -> i32 {
        if self.ticks == 0 || self.at_present.contains_key(&actor) {
            0
        } else {
            self.ticks
        }
    }

    /// Keeps a little ahead of bodies drawn `known` ticks behind, and changes seldom.
    pub(super) fn follow(&mut self, known: f32) {
        if !(0.7..2.2).contains(&(known - self.ticks as f32)) {
            self.ticks = (known - 0.95).max(0.0) as i32;
        }
    }
}
