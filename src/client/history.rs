//! Where the client had each simulated actor on recent ticks.

use std::{collections::VecDeque, fmt::Debug};

use bevy::prelude::*;

use super::frames::{Frames, Ride};
use crate::core::{clock::Tick, state::RigidBodyState};
use crate::simulation::history::MAX_REPLAY;

#[derive(Debug, Clone, Copy)]
struct Past {
    tick: Tick,
    /// A rider's past is kept within its frame, so that it stays true when the frame is corrected.
    frame: Option<Entity>,
    state: RigidBodyState,
}

/// Has an entry for each tick on which the actor moved, oldest first.
#[derive(Component, Debug, Default)]
pub(crate) struct History(VecDeque<Past>);

impl History {
    pub fn shift(&mut self, by: Vec3) {
        let in_world = self.0.iter_mut().filter(|past| past.frame.is_none());
        in_world.for_each(|past| past.state.position += by);
    }

    /// The state in the world after that tick.
    pub fn at(&self, tick: Tick, frames: &Frames) -> Option<RigidBodyState> {
        let past = self
            .0
            .iter()
            .rfind(|past| tick.since(past.tick) >= 0)
            .or(self.0.front())?;
        let state = if tick.since(past.tick) > 0 {
            RigidBodyState::still(past.state.pose())
        } else {
            past.state
        };
        match past.frame {
            Some(frame) => Some(state.out_of(&frames.at(frame, tick)?.state)),
            None => Some(state),
        }
    }

    /// Replaces anything from that tick on.
    pub fn push(&mut self, tick: Tick, state: RigidBodyState, ride: Option<Ride>) {
        while self
            .0
            .pop_back_if(|past| past.tick.since(tick) >= 0)
            .is_some()
        {}
        if self.0.len() > MAX_REPLAY as usize {
            self.0.pop_front();
        }
        let state = ride.map_or(state, |ride| state.within(&ride.state));
        let frame = ride.map(|ride| ride.frame);
        self.0.push_back(Past { tick, frame, state });
    }
}
