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

/// A new lead of the simulation over the drawn time is from this many ticks to one more. Drawing needs the tick
/// after the drawn time, so the lead is about one.
const LEAST_NEW_LEAD: f32 = 0.95;
/// The lead is kept while it is in this range: a quarter of a tick beyond a new lead's on each side, so that a
/// wavering lag does not cause replays.
const LEAD_RANGE: std::ops::Range<f32> = 0.7..2.2;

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

    /// Keeps the simulation a little ahead of bodies that are drawn `max_lag` ticks behind, and changes seldom.
    pub(super) fn follow(&mut self, max_lag: f32) {
        if !LEAD_RANGE.contains(&(max_lag - self.ticks as f32)) {
            self.ticks = (max_lag - LEAST_NEW_LEAD).max(0.0) as i32;
        }
    }
}
