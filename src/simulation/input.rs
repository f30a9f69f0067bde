//! A game's input components: sampled on each step, encoded, and relayed to other clients.

pub(crate) mod components;
pub(crate) mod relayed;
pub(crate) mod sampling;
pub(crate) mod types;
