//! What the authority has read of an actor, beside its `ReplicatedMovement`.

use std::{fmt::Debug, sync::Arc};

use bevy::prelude::*;

use crate::{
    core::{clock::Tick, precision::Precision, velocity_estimator::Pace},
    wire::{
        extra_values::Slots,
        state::{Head, Mode},
    },
};

/// What was gathered beside [`ReplicatedMovement`].
#[derive(Component, Debug, Default)]
// Each table that actors pass through on their way to a body would keep room for all of them.
#[component(storage = "SparseSet")]
pub(crate) struct Gathered {
    /// All but the frame's id, which only a server has.
    pub head: Head,
    pub falling: bool,
    pub extra: Slots,
    /// Where lag compensation last saw it.
    pub last_mark: Option<Mark>,
    /// Whether rules move it, so that no path says where it will go.
    pub ruled: bool,
    /// How far the actor extends from its origin.
    pub reach: f32,
    /// Whether it has been gathered at all.
    pub ready: bool,
    pub teleports: u8,
    pub pace: Pace,
    pub stirring: bool,
}

impl Gathered {
    pub fn shift(&mut self, by: Vec3) {
        self.pace.shift(by);
    }

    pub fn restate(
        &mut self,
        precision: Precision,
        scale: Vec3,
        mode: Mode,
        socket: Option<Arc<str>>,
    ) {
        let head = &mut self.head;
        (head.grid, head.scale, head.teleports) = (precision.grid(), scale, self.teleports);
        (head.mode, head.socket) = (mode, socket);
    }

    pub fn note_teleport(&mut self) {
        self.teleports = self.teleports.wrapping_add(1);
        self.pace.forget_place();
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Mark {
    pub tick: Tick,
    pub pose: Isometry3d,
    pub teleports: u8,
}
