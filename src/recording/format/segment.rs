//! A stretch of a recording, and its encoding as a list of items. See `docs/file-format.md`.

use std::sync::Arc;

use bevy::platform::collections::HashMap;
use serde::{Deserialize, Serialize};

use super::track::{Channel, Key, MAX_FINENESS, Track};
use crate::core::time::clock::Tick;
use crate::recording::error::{RecordingError, Result};

/// The most steps in a segment.
pub(crate) const MAX_STEPS: u32 = 128;
/// The most bytes in a type's name.
pub(crate) const MAX_NAME: usize = 128;
/// The most bytes in one value.
pub(crate) const MAX_VALUE: usize = 1 << 20;
/// The most items in a segment, and the most bytes that all its values come to.
const MAX_ITEMS: usize = 1 << 21;
const MAX_VALUES: usize = 1 << 27;

/// Identifies an entity within one file. It is `Entity::to_bits` on the peer that wrote the file.
pub(crate) type Id = u64;
/// The stable name of a type.
pub(crate) type TypeName = Arc<str>;
/// A value in CBOR.
pub(crate) type Encoded = Arc<[u8]>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum What {
    Spawn,
    Despawn,
    Set(TypeName, Encoded),
    Remove(TypeName),
    Event(TypeName, Encoded),
    /// Sets the tick of the change's step. Later steps count on from it.
    Tick(Tick),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Change {
    pub step: u32,
    pub id: Id,
    pub what: What,
}

/// What happens in the steps from `first` to `last`.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Segment {
    pub first: u32,
    pub last: u32,
    /// In order of step.
    pub changes: Vec<Change>,
    pub tracks: Vec<(Id, Track)>,
}

/// The order of the variants, and of their fields, is the file format.
#[derive(Serialize, Deserialize)]
enum Item<'a> {
    Name(&'a str),
    Bytes(&'a [u8]),
    Step(u32),
    Entity(i64),
    Spawn,
    Despawn,
    Set(u32, u32),
    Remove(u32),
    Event(u32, u32),
    Tick(u32),
    Track(Channel, u8, u32, [i64; 3]),
    Line(u8, [i32; 3]),
    Curve(u8, [i32; 3], [i32; 3]),
}

#[derive(Default)]
struct Writer<'a> {
    bytes: Vec<u8>,
    items: usize,
    value_bytes: usize,
    names: HashMap<&'a str, u32>,
    values: HashMap<&'a [u8], u32>,
    id: Id,
}

impl<'a> Writer<'a> {
    fn put(&mut self, item: Item) {
        self.items += 1;
        self.bytes = postcard::to_extend(&item, std::mem::take(&mut self.bytes))
            .expect("a `Vec` takes any item");
    }

    fn name(&mut self, name: &'a str) -> u32 {
        let next = self.names.len() as u32;
        let index = *self.names.entry(name).or_insert(next);
        if index == next {
            self.put(Item::Name(name));
        }
        index
    }

    fn value(&mut self, value: &'a [u8]) -> u32 {
        let next = self.values.len() as u32;
        let index = *self.values.entry(value).or_insert(next);
        self.value_bytes += value.len();
        if index == next {
            self.put(Item::Bytes(value));
        }
        index
    }

    fn entity(&mut self, id: Id) {
        let step = id.wrapping_sub(std::mem::replace(&mut self.id, id));
        if step != 0 {
            self.put(Item::Entity(step as i64));
        }
    }
}

fn check_size(items: usize, value_bytes: usize) -> Result<()> {
    match items <= MAX_ITEMS && value_bytes <= MAX_VALUES {
        true => Ok(()),
        false => Err(RecordingError::TooLarge(
            "2 million items or 128 MiB of values in a second",
        )),
    }
}

impl Segment {
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (mut out, mut step) = (Writer::default(), self.first);
        for change in &self.changes {
            if change.step != step {
                out.put(Item::Step(
                    change.step - std::mem::replace(&mut step, change.step),
                ));
            }
            out.entity(change.id);
            let item = match &change.what {
                What::Spawn => Item::Spawn,
                What::Despawn => Item::Despawn,
                What::Set(name, value) => Item::Set(out.name(name), out.value(value)),
                What::Remove(name) => Item::Remove(out.name(name)),
                What::Event(name, value) => Item::Event(out.name(name), out.value(value)),
                What::Tick(tick) => Item::Tick(tick.get()),
            };
            out.put(item);
        }
        for (id, track) in &self.tracks {
            out.entity(*id);
            let after = track.first + 1 - self.first;
            out.put(Item::Track(
                track.channel,
                track.fineness,
                after,
                track.start.to_array(),
            ));
            for &Key { steps, delta, bow } in &track.keys {
                out.put(match bow.to_array() {
                    [0, 0, 0] => Item::Line(steps, delta.to_array()),
                    bow => Item::Curve(steps, delta.to_array(), bow),
                });
            }
        }
        check_size(out.items, out.value_bytes).map(|()| out.bytes)
    }

    /// `last` is from `first` to under [`MAX_STEPS`] after it, and far from overflowing.
    pub fn read(first: u32, last: u32, mut bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader {
            segment: Self {
                first,
                last,
                ..Self::default()
            },
            step: first,
            ..Reader::default()
        };
        for items in 1.. {
            if bytes.is_empty() {
                break;
            }
            let (item, rest) = postcard::take_from_bytes(bytes)
                .map_err(|_| RecordingError::Damaged("an item cannot be read"))?;
            reader
                .take(item)
                .ok_or(RecordingError::Damaged("an item is out of range"))?;
            check_size(items, reader.value_bytes)?;
            bytes = rest;
        }
        Ok(reader.segment)
    }
}

#[derive(Default)]
struct Reader {
    segment: Segment,
    names: Vec<TypeName>,
    values: Vec<Encoded>,
    value_bytes: usize,
    step: u32,
    id: Id,
    /// The last step of the latest track.
    reached: u32,
}

impl Reader {
    fn take(&mut self, item: Item) -> Option<()> {
        match item {
            Item::Name(name) => self
                .names
                .push(Some(name).filter(|name| name.len() <= MAX_NAME)?.into()),
            Item::Bytes(value) => self
                .values
                .push(Some(value).filter(|value| value.len() <= MAX_VALUE)?.into()),
            Item::Step(steps) => self.step = self.within(self.step.checked_add(steps))?,
            Item::Entity(step) => self.id = self.id.wrapping_add(step as u64),
            Item::Spawn => self.change(What::Spawn),
            Item::Despawn => self.change(What::Despawn),
            Item::Tick(tick) => self.change(What::Tick(Tick::new(tick))),
            Item::Remove(name) => self.change(What::Remove(self.names.get(name as usize)?.clone())),
            Item::Set(name, value) => self.with_value(What::Set, name, value)?,
            Item::Event(name, value) => self.with_value(What::Event, name, value)?,
            Item::Track(channel, fineness, after, start) => {
                let first = self.within(self.segment.first.checked_add(after)?.checked_sub(1))?;
                let track = Track {
                    channel,
                    fineness,
                    first,
                    start: start.into(),
                    keys: Vec::new(),
                };
                self.segment
                    .tracks
                    .push((self.id, Some(track).filter(|_| fineness <= MAX_FINENESS)?));
                self.reached = first;
            }
            Item::Line(steps, delta) => self.key(steps, delta, [0; 3])?,
            Item::Curve(steps, delta, bow) => self.key(steps, delta, bow)?,
        }
        Some(())
    }

    fn within(&self, step: Option<u32>) -> Option<u32> {
        step.filter(|&step| step <= self.segment.last)
    }

    fn change(&mut self, what: What) {
        self.segment.changes.push(Change {
            step: self.step,
            id: self.id,
            what,
        });
    }

    fn with_value(
        &mut self,
        what: fn(TypeName, Encoded) -> What,
        name: u32,
        value: u32,
    ) -> Option<()> {
        let (name, value) = (
            self.names.get(name as usize)?,
            self.values.get(value as usize)?,
        );
        self.value_bytes += value.len();
        self.change(what(name.clone(), value.clone()));
        Some(())
    }

    fn key(&mut self, steps: u8, delta: [i32; 3], bow: [i32; 3]) -> Option<()> {
        self.reached = self.within((steps > 0).then(|| self.reached + u32::from(steps)))?;
        let key = Key {
            steps,
            delta: delta.into(),
            bow: bow.into(),
        };
        self.segment.tracks.last_mut()?.1.keys.push(key);
        Some(())
    }
}
