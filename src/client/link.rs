//! The connection to the server: the clock, the snapshot stream, and the player's inputs.

pub(crate) mod clock;
pub(crate) mod input;
pub(crate) mod refusal;
pub(crate) mod stats;
pub(crate) mod stream;
pub(crate) mod view;
