//! The records that are due to one client, and the buffers in which they are written.

use std::{ops::Range, sync::Arc};

use bevy::prelude::*;

use crate::wire::{bits::BitWriter, id::ActorId, state::Packed};

/// An actor that needs sending to one client on this send tick.
#[derive(Debug)]
pub(crate) struct DueRecord {
    pub id: ActorId,
    pub priority: f32,
    /// Orders the members of a group that is sent in parts.
    pub ticks_waited: u16,
    /// Records with the same key travel in one snapshot. It is the joint group's lowest id, or else
    /// the actor's own.
    pub key: ActorId,
    /// The range of the encoded record in [`SendBuffers::pool`].
    pub bits: Range<usize>,
    /// The state in the record, from when it is encoded until it is sent.
    pub state: Option<Arc<Packed>>,
}

impl DueRecord {
    pub fn new(id: ActorId, priority: f32) -> Self {
        Self {
            id,
            priority,
            ticks_waited: 0,
            key: id,
            bits: 0..0,
            state: None,
        }
    }

    /// Whether the record has the top priority, which is kept for the client's own actors.
    pub fn goes_first(&self) -> bool {
        self.priority.is_infinite()
    }
}

/// One connection's scratch buffers, reused on every send tick.
#[derive(Debug, Default)]
pub(crate) struct SendBuffers {
    /// Unchanged actors from the backlog, to check along with the changed ones.
    pub candidates: Vec<ActorId>,
    pub due: Vec<DueRecord>,
    /// The due actors whose records are worth sending again on the next send tick.
    pub repeats: Vec<ActorId>,
    /// Each joint group that is due, with its priority.
    pub groups: Vec<(u32, f32)>,
    /// This send tick's encoded records, end to end.
    pub pool: BitWriter,
    /// The snapshot being written.
    pub out: BitWriter,
    /// The actors that the game has just hidden from the client.
    pub withheld: Vec<ActorId>,
    /// The actors to gather again, because the client needs their state under a new tick.
    pub to_gather: Vec<ActorId>,
    /// The finished snapshots.
    pub outgoing: Vec<Vec<u8>>,
}

impl SendBuffers {
    /// The records of the latest send tick, each with its size in bits.
    pub fn records(&self) -> impl Iterator<Item = (ActorId, usize)> {
        self.due.iter().map(|due| (due.id, due.bits.len()))
    }
}
