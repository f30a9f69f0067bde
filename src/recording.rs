//! Recordings, instant replays and saved worlds.

// After each tick, `write::sample` reads the actors that moved. For a `Recorder`, `write::capture` adds what else
// changed, and on another thread `write::encoder` fits `Track`s to the samples and writes each second as a `Segment`.
// `play::playback` reads segments into a `WorldState`, and `play::entities` makes the world match that. A `SavedWorld`
// is one such state. `instant` keeps the samples themselves.

pub(crate) mod error;
pub(crate) mod format;
pub(crate) mod instant;
pub(crate) mod joints;
pub(crate) mod play;
pub(crate) mod plugin;
pub(crate) mod register;
pub(crate) mod saved;
pub(crate) mod write;

pub use self::{
    error::RecordingError,
    instant::{
        replay::{Clip, InstantReplay, ReplayedEvent},
        viewpoint::{Viewpoint, Viewpoints},
    },
    play::playback::{Mark, Playback},
    register::RecordingAppExt,
    saved::SavedWorld,
    write::recorder::Recorder,
};
