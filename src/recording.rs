//! Recordings, instant replays and saved worlds.

// After each tick, `sample` reads the actors that moved. For a `recorder`, `capture` adds what else
// changed, and on another thread `encoder` fits `track`s to the samples and writes each second as a
// `segment` of a `file`. `playback` reads segments into a `state`, and `entities` makes the world
// match that. A `saved` world is one such state. `instant` keeps the samples themselves.

pub(crate) mod capture;
pub(crate) mod cbor;
pub(crate) mod encoder;
pub(crate) mod entities;
pub(crate) mod error;
pub(crate) mod file;
pub(crate) mod instant;
pub(crate) mod joints;
pub(crate) mod left_out;
pub(crate) mod own_value;
pub(crate) mod play;
pub(crate) mod playback;
pub(crate) mod plugin;
#[cfg(feature = "client")]
pub(crate) mod received;
pub(crate) mod recorder;
pub(crate) mod register;
pub(crate) mod sample;
pub(crate) mod saved;
pub(crate) mod segment;
pub(crate) mod show_replay;
pub(crate) mod state;
pub(crate) mod track;
pub(crate) mod types;
pub(crate) mod values;
pub(crate) mod viewpoint;

pub use self::{
    error::RecordingError,
    instant::{Clip, InstantReplay, ReplayedEvent},
    playback::{Mark, Playback},
    recorder::Recorder,
    register::RecordingAppExt,
    saved::SavedWorld,
    viewpoint::{Viewpoint, Viewpoints},
};
