//! Quantizes gathered states, and writes the snapshots of each client.

pub(crate) mod buffers;
pub(crate) mod due;
pub(crate) mod encode_cache;
pub(crate) mod events;
pub(crate) mod joints;
pub(crate) mod packing;
pub(crate) mod priority;
pub(crate) mod redaction;
pub(crate) mod register;
pub(crate) mod registry;
pub(crate) mod sudden_change;
pub(crate) mod tick;
pub(crate) mod urgent;
pub(crate) mod write;
