//! The client's own recent states of each simulated actor, to compare with the server's.

use std::collections::VecDeque;
use std::time::Duration;

use bevy::prelude::*;

use crate::core::motion::state::RigidBodyState;
use crate::core::time::ageing::{bring_forward, is_ancient};
use crate::core::time::clock::{Tick, TickTime};
use crate::simulation::rules::history::max_replay;

/// A rider's reference frame, and the state in which it was sampled.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Ride {
    pub frame: Entity,
    pub moment: TickTime,
    pub state: RigidBodyState,
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    tick: Tick,
    /// The reference frame. A rider's state is stored relative to it, so that the state stays valid
    /// when the reference frame is corrected.
    frame: Option<Entity>,
    state: RigidBodyState,
}

/// One entry for each tick on which the actor moved, oldest first.
#[derive(Component, Debug, Default)]
pub(crate) struct History(VecDeque<Entry>);

impl History {
    /// Translates the world-space entries, after an origin shift.
    pub fn shift(&mut self, by: Vec3) {
        let in_world = self.0.iter_mut().filter(|entry| entry.frame.is_none());
        in_world.for_each(|entry| entry.state.position += by);
    }

    /// Drops the ancient entries but the last, which tells where the actor has been since.
    pub fn forget_ancient(&mut self, now: Tick) {
        while (self.0.get(1)).is_some_and(|next| is_ancient(next.tick, now)) {
            self.0.pop_front();
        }
        if let Some(oldest) = self.0.front_mut() {
            bring_forward(&mut oldest.tick, now);
        }
    }

    /// Whether the actor moved on `tick` or after.
    pub fn holds(&self, tick: Tick) -> bool {
        self.0
            .back()
            .is_some_and(|entry| entry.tick.since(tick) >= 0)
    }

    /// The world-space state after `tick` was simulated. `place` gives the state of a rider's reference frame.
    pub fn at(
        &self,
        tick: Tick,
        place: impl FnOnce(Entity) -> Option<RigidBodyState>,
    ) -> Option<RigidBodyState> {
        // No tick has two entries, so the search can start as many entries back as there are ticks.
        let ticks_back = self.0.back()?.tick.since(tick).max(0) as usize;
        let entry = (self
            .0
            .range((self.0.len() - 1).saturating_sub(ticks_back)..))
        .take_while(|entry| tick.since(entry.tick) >= 0)
        .last()
        .or(self.0.front())?;
        let state = if tick.since(entry.tick) > 0 {
            entry.state.stopped()
        } else {
            entry.state
        };
        match entry.frame {
            Some(frame) => Some(state.out_of(&place(frame)?)),
            None => Some(state),
        }
    }

    /// Stores the world-space `state` of `tick`, and drops any entries from that tick on.
    pub fn push(&mut self, tick: Tick, state: RigidBodyState, ride: Option<Ride>, step: Duration) {
        while self
            .0
            .pop_back_if(|entry| entry.tick.since(tick) >= 0)
            .is_some()
        {}
        if self.0.len() > max_replay(step) as usize {
            self.0.pop_front();
        }
        let state = ride.map_or(state, |ride| state.within(&ride.state));
        let frame = ride.map(|ride| ride.frame);
        self.0.push_back(Entry { tick, frame, state });
    }
}
