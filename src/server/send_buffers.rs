//! The records that are due to one client, and the buffers in which they are written.

use std::{fmt::Debug, ops::Range};

use bevy::prelude::*;

use crate::wire::{bits::BitWriter, id::ActorId};

#[derive(Debug)]
pub(crate) struct DueRecord {
    pub id: ActorId,
    pub priority: f32,
    /// Records with the same key travel in one snapshot: a group's lowest id, or the actor's own.
    pub key: ActorId,
    /// Its record in [`SendBuffers::pool`].
    pub bits: Range<usize>,
}

/// Buffers that one client's rounds reuse.
#[derive(Debug, Default)]
pub(crate) struct SendBuffers {
    pub candidates: Vec<ActorId>,
    pub due: Vec<DueRecord>,
    /// Each group that is due, with its priority.
    pub groups: Vec<(u32, f32)>,
    pub pool: BitWriter,
    pub out: BitWriter,
    /// The finished snapshots.
    pub outgoing: Vec<Vec<u8>>,
}

impl SendBuffers {
    /// The records of the latest round, each with its bits.
    pub fn records(&self) -> impl Iterator<Item = (ActorId, usize)> {
        self.due.iter().map(|due| (due.id, due.bits.len()))
    }
}
