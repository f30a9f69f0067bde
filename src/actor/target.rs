//! The authoritative state that a client corrects a body towards.

use std::time::Duration;

use bevy::prelude::*;

use crate::core::{motion::state::RigidBodyState, time::clock::Tick};

/// The server's state towards which a client corrects a simulated body.
#[derive(Component, Reflect, Debug, Clone, Copy)]
#[type_path = "bevy_replicon_actors::correction"]
#[reflect(Component)]
#[non_exhaustive]
pub struct PhysicsTarget {
    /// The latest received state, extrapolated while the server sends no newer one.
    pub state: RigidBodyState,
    /// The server's tick for that state.
    pub tick: Tick,
    /// The client's tick when the target was set.
    pub arrived: Tick,
    /// Whether steering has brought the body to this target.
    pub(crate) restored: bool,
    #[reflect(ignore)]
    pub(crate) progress: Progress,
}

impl PhysicsTarget {
    pub(crate) fn new(state: RigidBodyState, tick: Tick, arrived: Tick) -> Self {
        Self {
            state,
            tick,
            arrived,
            restored: false,
            progress: Progress::at(state.position),
        }
    }

    pub(crate) fn shift(&mut self, by: Vec3) {
        self.state.position += by;
        self.progress.shift(by);
    }

    /// Replaces the target, keeping steering's progress unless the old target was reached.
    pub(crate) fn renew(&mut self, state: RigidBodyState, tick: Tick, arrived: Tick) {
        // Unreal drops a target once it is reached, so the next one starts afresh.
        let progress = if self.restored {
            Progress::at(state.position)
        } else {
            self.progress
        };
        *self = Self {
            progress,
            ..Self::new(state, tick, arrived)
        };
    }
}

/// Steering's state from the previous step, for detecting a body that is stuck.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Progress {
    pub position: Vec3,
    pub aim: Vec3,
    pub stuck: Duration,
}

impl Progress {
    pub fn shift(&mut self, by: Vec3) {
        self.position += by;
        self.aim += by;
    }

    pub fn at(position: Vec3) -> Self {
        Self {
            position,
            aim: position,
            stuck: Duration::ZERO,
        }
    }
}
