//! The recorded world at one step, as plain data. The encoder and a playback both build it from the same changes.

use std::collections::{BTreeMap, BTreeSet};

use bevy::math::{DVec3, Quat};
use bevy::platform::collections::HashMap;

use super::segment::{Change, Encoded, Id, MAX_STEPS, Segment, TypeName, What};
use super::track::{Channel, Key, Track, Value};
use crate::core::time::clock::Tick;
use crate::recording::error::{RecordingError, Result};

const MAX_ENTITIES: usize = 1 << 18;
/// The most values that one entity has.
const MAX_VALUES: usize = 256;
/// The most memory that a state takes, roughly.
const MAX_BYTES: usize = 256 << 20;

/// One entity's values.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Values(pub Vec<(TypeName, Encoded)>);

impl Values {
    pub fn get(&self, name: &str) -> Option<&Encoded> {
        self.0
            .iter()
            .find(|(own, _)| **own == *name)
            .map(|(_, value)| value)
    }
}

/// One entity's recent tracks, in order within each channel.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tracks {
    list: Vec<Track>,
    /// The step from which none of the tracks changes.
    pub rests_from: u32,
}

impl Tracks {
    fn track_at(&self, channel: Channel, time: f64) -> Option<&Track> {
        let mut own = self.list.iter().filter(|track| track.channel == channel);
        own.clone()
            .rfind(|track| f64::from(track.first) <= time)
            .or(own.next())
    }

    pub fn at<V: Value>(&self, channel: Channel, time: f64) -> Option<V> {
        Some(self.track_at(channel, time)?.at(time))
    }

    pub fn pose_at(&self, time: f64) -> Option<(DVec3, Quat)> {
        self.at(Channel::Position, time)
            .zip(self.at(Channel::Rotation, time))
    }

    /// The position's rate of change, in metres a step.
    pub fn stride_at(&self, time: f64) -> DVec3 {
        self.track_at(Channel::Position, time)
            .map_or(DVec3::ZERO, |track| {
                (track.at::<DVec3>(time) - track.at::<DVec3>(time - 0.25)) * 4.0
            })
    }

    /// Adds a track, and drops those that ended too long ago for any player's view.
    fn push(&mut self, track: Track) {
        let oldest = f64::from(track.first.saturating_sub(2 * MAX_STEPS));
        let needed = self
            .track_at(track.channel, oldest)
            .map_or(0, |own| own.first);
        self.list.retain(|own| {
            own.channel != track.channel || (needed..track.first).contains(&own.first)
        });
        self.rests_from = self.rests_from.max(track.last());
        self.list.push(track);
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct WorldState {
    pub entities: BTreeMap<Id, Values>,
    pub tracks: HashMap<Id, Tracks>,
    /// The entities that have changed since this set was last cleared.
    pub touched: BTreeSet<Id>,
    /// The tick that step zero would have.
    first_tick: Tick,
    /// The bytes that have been added since the size was last checked.
    unchecked: usize,
}

impl WorldState {
    pub fn tick_of(&self, step: u32) -> Tick {
        self.first_tick + step as i32
    }

    /// Applies a change. Returns false if it has no effect, and so need not be written.
    pub fn apply(&mut self, change: &Change) -> Result<bool> {
        let Change { step, id, what } = change;
        match (what, self.entities.get_mut(id)) {
            (What::Event(..), _) => return Ok(true),
            (&What::Tick(tick), _) => {
                self.first_tick = tick - *step as i32;
                return Ok(true);
            }
            (What::Spawn, None) => _ = self.entities.insert(*id, Values::default()),
            (What::Despawn, Some(_)) => {
                self.entities.remove(id);
                if self
                    .tracks
                    .get(id)
                    .is_some_and(|tracks| tracks.rests_from < *step)
                {
                    self.tracks.remove(id);
                }
            }
            (What::Set(name, value), Some(values)) if values.get(name) != Some(value) => {
                match values.0.iter_mut().find(|(own, _)| own == name) {
                    Some((_, own)) => *own = value.clone(),
                    None => values.0.push((name.clone(), value.clone())),
                }
                if values.0.len() > MAX_VALUES {
                    return Err(RecordingError::TooLarge(
                        "256 recorded components on an entity",
                    ));
                }
                self.unchecked += value.len() + name.len();
            }
            (What::Remove(name), Some(values)) if values.get(name).is_some() => {
                values.0.retain(|(own, _)| own != name)
            }
            _ => return Ok(false),
        }
        self.touched.insert(*id);
        self.grow(size_of::<Change>()).map(|()| true)
    }

    /// Gives an entity these values, and adds it if it is new.
    pub fn add(&mut self, id: Id, values: impl IntoIterator<Item = What>) -> Result<()> {
        let mut changes = [What::Spawn].into_iter().chain(values);
        changes.try_for_each(|what| self.apply(&Change { step: 0, id, what }).map(drop))
    }

    pub fn add_track(&mut self, id: Id, track: Track) -> Result<()> {
        let bytes = bytes_of(&track);
        self.tracks.entry(id).or_default().push(track);
        self.grow(bytes)
    }

    fn grow(&mut self, bytes: usize) -> Result<()> {
        self.unchecked += bytes;
        if self
            .entities
            .len()
            .max(self.tracks.len() / 2)
            .max(self.touched.len() / 8)
            > MAX_ENTITIES
        {
            return Err(RecordingError::TooLarge("262,144 entities"));
        }
        if self.unchecked > MAX_BYTES / 8 {
            self.unchecked = 0;
            let values = self.entities.values().flat_map(|values| &values.0);
            let tracks = self.tracks.values().flat_map(|tracks| &tracks.list);
            let values = values.map(|(name, value)| size_of::<Change>() + name.len() + value.len());
            if values.chain(tracks.map(bytes_of)).sum::<usize>() > MAX_BYTES {
                return Err(RecordingError::TooLarge("256 MiB of state"));
            }
        }
        Ok(())
    }

    /// A segment from which `from_keyframe` rebuilds this state. Each track is reduced to its last value, at `step`.
    pub fn keyframe(&self, step: u32) -> Segment {
        let mut segment = Segment {
            first: step,
            last: step,
            ..Segment::default()
        };
        let mut note = |id, what| segment.changes.push(Change { step, id, what });
        note(0, What::Tick(self.tick_of(step)));
        for (&id, values) in &self.entities {
            note(id, What::Spawn);
            for (name, value) in &values.0 {
                note(id, What::Set(name.clone(), value.clone()));
            }
            let latest = Channel::ALL
                .into_iter()
                .filter_map(|channel| self.tracks.get(&id)?.track_at(channel, f64::MAX));
            segment
                .tracks
                .extend(latest.map(|track| (id, track.end(step))));
        }
        segment
    }

    pub fn from_keyframe(keyframe: Segment) -> Result<Self> {
        let mut state = Self::default();
        for change in &keyframe.changes {
            state.apply(change)?;
        }
        for (id, track) in keyframe.tracks {
            state.add_track(id, track)?;
        }
        Ok(state)
    }
}

fn bytes_of(track: &Track) -> usize {
    size_of::<Track>() + track.keys.len() * size_of::<Key>()
}
