//! The `Playback` resource: a recording's controls, and reading its state at any time.

use std::collections::VecDeque;
use std::io::{BufReader, Read, Seek};
use std::{fs::File, path::Path, time::Duration};

use bevy::platform::{cell::SyncCell, collections::HashMap};
use bevy::prelude::*;

use crate::recording::error::{RecordingError, Result};
use crate::recording::format::file::{Index, Source};
use crate::recording::format::segment::{Change, Id, What};
use crate::recording::format::{own_value::OwnValue, state::WorldState, values::Place};
use crate::recording::instant::replay::clamp_speed;

/// The most items that are read for one frame, which covers a keyframe's longest run, and the most events.
const MAX_WORK: usize = 1 << 24;
const MAX_EVENTS: usize = 1 << 16;

/// A moment that the game named with [`Recorder::mark`](crate::recording::Recorder::mark).
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Mark {
    /// The name given to the mark.
    pub name: String,
    /// The mark's time in the recording.
    pub position: Duration,
}

/// Plays a recording while this resource exists. The peer must not be connected, or running a server.
///
/// The game runs as if it were a client: the state is `ClientState::Connected`, entities arrive with their components,
/// and `Time<Virtual>` runs at the playback's speed. Removing the resource despawns those entities.
#[derive(Resource)]
pub struct Playback {
    source: SyncCell<Box<dyn Source>>,
    index: Index,
    marks: Vec<Mark>,
    /// The playback position, in steps.
    pub(crate) time: f64,
    speed: f32,
    is_paused: bool,
    /// Whether the time has been set since the last frame.
    pub(crate) has_jumped: bool,
    pub(crate) has_begun: bool,
    pub(crate) watched: Option<Entity>,
    pub(crate) players: Vec<Entity>,
    pub(crate) error: Option<RecordingError>,
}

impl Playback {
    /// Opens a file. It is read once, to check it, and then only as it plays.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::new(BufReader::new(File::open(path)?))
    }

    /// Opens a recording in any reader, such as a `Cursor` over bytes.
    pub fn new(reader: impl Read + Seek + Send + 'static) -> Result<Self> {
        let mut source: Box<dyn Source> = Box::new(reader);
        let mut index = Index::read(&mut *source)?;
        let (last, marks) = (index.last_step(), std::mem::take(&mut index.marks));
        let marks = marks.into_iter().map(|(step, name)| Mark {
            name,
            position: index.step * step.min(last),
        });
        Ok(Self {
            source: SyncCell::new(source),
            marks: marks.collect(),
            index,
            time: 0.0,
            speed: 1.0,
            is_paused: false,
            has_jumped: false,
            has_begun: false,
            watched: None,
            players: Vec::new(),
            error: None,
        })
    }

    /// The recording's length, in the world's time.
    pub fn duration(&self) -> Duration {
        self.index.step * self.index.last_step()
    }

    /// The time that is shown.
    pub fn position(&self) -> Duration {
        self.index.step.mul_f64(self.time)
    }

    /// Jumps to a time, clamped to the end. Events that are skipped over are not triggered.
    pub fn seek(&mut self, position: Duration) {
        self.set_time(position.div_duration_f64(self.index.step));
        self.has_jumped = true;
    }

    /// Pauses, and goes this many ticks forwards or back.
    pub fn step(&mut self, ticks: i32) {
        self.set_time(self.time.round() + f64::from(ticks));
        self.is_paused = true;
        self.has_jumped |= ticks != 1;
    }

    /// Pauses the playback.
    pub fn pause(&mut self) {
        self.is_paused = true;
    }

    /// Resumes the playback.
    pub fn resume(&mut self) {
        self.is_paused = false;
    }

    /// Whether the playback is paused, has failed, or is at its end.
    pub fn is_paused(&self) -> bool {
        self.is_paused || self.time == f64::from(self.index.last_step())
    }

    /// The playback speed, which a pause does not change.
    pub fn speed(&self) -> f32 {
        self.speed
    }

    /// Sets the speed, which is kept from 0.1 to 8.
    pub fn set_speed(&mut self, speed: f32) {
        self.speed = clamp_speed(speed);
    }

    /// The marks, in order.
    pub fn marks(&self) -> &[Mark] {
        &self.marks
    }

    /// The actors that players control at the time that is shown.
    pub fn players(&self) -> &[Entity] {
        &self.players
    }

    /// Shows each actor at the time at which the given actor's player saw it, or with `None` as the server had it. A
    /// client's recording supports only the latter. The game places the camera.
    pub fn watch(&mut self, player: Option<Entity>) {
        self.watched = player;
    }

    /// The actor that is watched, while there is one. A seek may give it another entity.
    pub fn watched(&self) -> Option<Entity> {
        self.watched
    }

    /// False if the file was cut short, as by a crash. It plays as far as it goes.
    pub fn is_complete(&self) -> bool {
        self.index.is_complete
    }

    /// The error that stopped the playback, if any.
    pub fn error(&self) -> Option<&RecordingError> {
        self.error.as_ref()
    }

    pub(crate) fn step_length(&self) -> Duration {
        self.index.step
    }

    fn set_time(&mut self, time: f64) {
        // A `Duration` is whole nanoseconds, so one that means a step may fall just short of it.
        let time = if (time - time.round()).abs() < 1e-4 {
            time.round()
        } else {
            time
        };
        self.time = time.clamp(0.0, self.index.last_step().into());
    }

    /// Plays for a `frame` of real time.
    pub(crate) fn advance(&mut self, frame: Duration) {
        if !self.is_paused && !self.has_jumped {
            self.set_time(
                self.time + frame.div_duration_f64(self.index.step) * f64::from(self.speed),
            );
        }
    }
}

/// A recording's `WorldState` at one time, and how far the file has been read.
#[derive(Default)]
pub(crate) struct Cursor {
    pub state: WorldState,
    /// The step up to which changes have been applied.
    step: u32,
    /// The number of segments that have been read.
    segments: usize,
    pending: VecDeque<Change>,
    /// The step at which each actor's `Place` last changed, if that was since the keyframe.
    pub placed_at: HashMap<Id, u32>,
}

impl Cursor {
    pub fn has_begun(&self) -> bool {
        self.segments > 0
    }

    /// Brings the state to the playback's time. Returns the events on the way, or none after a seek.
    pub fn follow(&mut self, playback: &mut Playback) -> Result<Vec<Change>> {
        let Playback {
            source,
            index,
            time,
            has_jumped,
            ..
        } = playback;
        let (source, step) = (&mut **source.get(), *time as u32);
        let keyframe = index.keyframes[..index
            .keyframes
            .partition_point(|(entry, _)| entry.last <= step)]
            .last();
        if step < self.step
            || *has_jumped && keyframe.is_some_and(|&(_, before)| before > self.segments)
        {
            let state = keyframe
                .map(|(entry, _)| WorldState::from_keyframe(entry.read(source)?))
                .transpose()?;
            let before = std::mem::take(self).state;
            (self.state, self.segments) = (
                state.unwrap_or_default(),
                keyframe.map_or(0, |&(_, before)| before),
            );
            self.state
                .touched
                .extend(before.entities.into_keys().chain(before.touched));
        }
        self.step = step;
        let (mut events, mut work) = (Vec::new(), 0);
        loop {
            while let Some(change) = self.pending.pop_front_if(|change| change.step <= step) {
                let is_kept = self.state.apply(&change)?;
                match &change.what {
                    What::Set(name, _) if is_kept && **name == *Place::NAME => {
                        _ = self.placed_at.insert(change.id, change.step)
                    }
                    What::Despawn => _ = self.placed_at.remove(&change.id),
                    What::Event(..) if !*has_jumped => events.push(change),
                    _ => {}
                }
            }
            let reached = self
                .segments
                .checked_sub(1)
                .map(|last| index.segments[last].last);
            let next = index
                .segments
                .get(self.segments)
                .filter(|_| reached.is_none_or(|last| f64::from(last) < *time));
            let Some(next) = next else { return Ok(events) };
            let segment = next.read(source)?;
            work += segment.changes.len()
                + segment
                    .tracks
                    .iter()
                    .map(|(_, track)| 1 + track.keys.len())
                    .sum::<usize>();
            if work > MAX_WORK || events.len() > MAX_EVENTS {
                return Err(RecordingError::TooLarge(
                    "16 million items or 65,536 events in a frame",
                ));
            }
            for (id, track) in segment.tracks {
                self.state.add_track(id, track)?;
            }
            (self.pending, self.segments) = (segment.changes.into(), self.segments + 1);
        }
    }
}
