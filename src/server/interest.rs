//! Decides what each client may know of each actor, and tells replicon.

pub(crate) mod bits;
pub(crate) mod delayed_messages;
pub(crate) mod denial;
pub(crate) mod filter_scopes;
#[cfg(feature = "recording")]
pub(crate) mod filter_types;
pub(crate) mod filters;
pub(crate) mod hurry;
pub(crate) mod leaps;
pub(crate) mod level;
pub(crate) mod pooled_filters;
pub(crate) mod predicted_spawn;
pub(crate) mod presence;
pub(crate) mod range;
pub(crate) mod review;
pub(crate) mod spatial_grid;
pub(crate) mod spawn_queue;
pub(crate) mod spawns;
pub(crate) mod viewers;
