//! Which bodies are simulated behind the present, near the time at which they are drawn.
//!
//! That saves replaying them up to a present that is never drawn, and their collision events fire as the collisions are
//! drawn. Only a loose body, which physics alone moves, can be delayed. An actor with rules or moved by the game is
//! simulated at the present, and so is any body that it could touch.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::core::time::clock::Tick;

/// How long a body stays at the present once nothing needs it there. Each change costs a replay.
pub(super) const LINGER: Duration = Duration::from_millis(300);

/// The simulation runs ahead of the drawn time by a lead, which is chosen from this many ticks to one more. Drawing
/// needs the tick after the drawn time, so the least lead is about one.
const LEAST_NEW_LEAD: f32 = 0.95;
/// The lead is chosen again only when it leaves this range. The range is a quarter of a tick wider on each side than
/// that of a new lead, so that jitter in the lag does not cause replays.
const LEAD_RANGE: std::ops::Range<f32> = 0.7..2.2;

#[derive(Resource, Debug, Default)]
pub(crate) struct Behind {
    /// How many ticks behind the present loose bodies are simulated, unless they are in `at_present`.
    pub ticks: i32,
    /// The actors that must be simulated at the present, each with the last tick on which it had to be.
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

    /// Keeps the simulation a little ahead of bodies that are drawn `max_lag` ticks behind. It seldom changes `ticks`.
    pub(super) fn follow(&mut self, max_lag: f32) {
        if !LEAD_RANGE.contains(&(max_lag - self.ticks as f32)) {
            self.ticks = (max_lag - LEAST_NEW_LEAD).max(0.0) as i32;
        }
    }
}
