//! What the authority has read of an actor, beside its `ReplicatedMovement`.

use std::{fmt::Debug, sync::Arc};

use bevy::prelude::*;

use crate::core::{clock::Tick, precision::Precision, velocity_estimator::VelocityEstimator};
use crate::wire::{
    extra_values::ExtraValues,
    state::{Meta, Mode},
};

/// What was gathered beside [`ReplicatedMovement`].
#[derive(Component, Debug, Default)]
// Each table that actors pass through on their way to a body would keep room for all of them.
#[component(storage = "SparseSet")]
pub(crate) struct Gathered {
    /// All but the frame's id, which only a server has.
    pub meta: Meta,
    pub falling: bool,
    pub extra: ExtraValues,
    /// Where lag compensation last saw it.
    pub last_sample: Option<PoseSample>,
    /// Whether rules move it, so that no path says where it will go.
    pub has_rules: bool,
    /// How far the actor extends from its origin.
    pub reach: f32,
    /// Whether it has been gathered at all.
    pub ready: bool,
    pub teleports: u8,
    pub estimator: VelocityEstimator,
    pub dirty: bool,
}

impl Gathered {
    pub fn shift(&mut self, by: Vec3) {
        self.estimator.shift(by);
    }

    pub fn restate(
        &mut self,
        precision: Precision,
        scale: Vec3,
        mode: Mode,
        socket: Option<Arc<str>>,
    ) {
        let meta = &mut self.meta;
        (meta.grid, meta.scale, meta.teleports) = (precision.grid(), scale, self.teleports);
        (meta.mode, meta.socket) = (mode, socket);
    }

    pub fn note_teleport(&mut self) {
        self.teleports = self.teleports.wrapping_add(1);
        self.estimator.forget_pose();
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct PoseSample {
    pub tick: Tick,
    pub pose: Isometry3d,
    pub teleports: u8,
}
