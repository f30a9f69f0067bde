//! Plays a recording back.

pub(crate) mod advance;
pub(crate) mod entities;
pub(crate) mod playback;
