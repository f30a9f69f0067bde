//! Instant replays: the last few seconds, drawn again in place of the present.

pub(crate) mod replay;
pub(crate) mod show;
pub(crate) mod viewpoint;
