//! What `cargo fuzz` calls: each decoder, and the code that acts on what it decodes.
//!
//! The input is a run of messages, each after a byte that gives its length, so that a message can
//! depend on an earlier one.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bevy::{math::DVec3, prelude::*};
use bevy_replicon::prelude::RepliconTick;
use serde::{Deserialize, Serialize};

use crate::actor::{body::Description, replication::spawn::Spawn};
use crate::client::life::bodies::ReceivedBodies;
use crate::client::{link::updates::Slices, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::{Tick, TickTime};
use crate::core::time::timeline::Timeline;
use crate::physics::description::piece::Piece;
use crate::recording::format::file::{self, Kind};
use crate::recording::play::playback::{Cursor, Playback};
use crate::recording::{
    format::cbor::read::decode, format::cbor::write::encode, saved::SavedWorld,
};
use crate::server::link::connection::Connection;
use crate::simulation::character::{capsule::Character, input::CharacterInput};
use crate::simulation::{character::motion::CharacterMotion, input::components::ActorInput};
use crate::wire::view::{self, View};
use crate::wire::{self, codec, id::ActorId, inputs::Upstream, snapshot::Snapshot, state::Packed};

/// Stands in for a game's type, with the nested collections and entities that make decoding risky.
type Awkward = (Vec<String>, Option<Box<[f32]>>, Vec<Vec<u64>>, Entity);

fn messages(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (&len, rest) = bytes.split_first()?;
        let (message, rest) = rest.split_at(rest.len().min(len.into()));
        bytes = rest;
        Some(message)
    })
}

/// Slices, and then snapshots and spawns into a snapshot buffer that is then sampled.
pub fn snapshots(bytes: &[u8]) {
    let (mut buffer, mut slices) = (SnapshotBuffer::new(Packed::default()), Slices::default());
    for message in messages(bytes) {
        let _ = slices.receive(message, Duration::ZERO);
        if let Ok((spawn, _)) = Spawn::read(message) {
            assert!(spawn.state.unpack(DVec3::ZERO).is_valid());
        }
        let _ = crate::wire::relay::read(message);
        let Ok(Snapshot { header, records }) = Snapshot::read(message) else {
            continue;
        };
        for state in records
            .iter()
            .filter_map(|(_, record)| buffer.decode(record, header.step))
            .collect::<Vec<_>>()
        {
            CharacterMotion::default().with_extras(&state.extra, 3, &Character::default());
            buffer.insert(state, header.tick - 3);
        }
        for timeline in [Timeline::Interpolation, Timeline::Present] {
            let moment = TickTime::before(header.tick, 1.5);
            assert!(
                buffer
                    .sample(timeline, header.tick, moment, 0.016, DVec3::ZERO)
                    .0
                    .is_valid()
            );
        }
    }
}

/// Messages of bodies, and the bytes as each kind of piece. Each description that passes the checks is given to `build`.
pub fn bodies(bytes: &[u8], mut build: impl FnMut(&dyn Fn(&mut EntityWorldMut))) {
    let _ =
        wire::bodies::read(bytes).map(|(entries, _)| ReceivedBodies::default().receive(entries));
    let mut pieces = messages(bytes).map(|bytes| Piece::from_bytes(bytes.into()));
    let description = Description::from_pieces([(); 3].map(|()| pieces.next()));
    if description.is_valid() {
        build(&|entity| {
            let collider = description.shape.as_ref().and_then(Piece::collider);
            collider
                .into_iter()
                .for_each(|own| _ = entity.insert(own.clone()));
            description
                .decoded()
                .into_iter()
                .for_each(|own| own.insert(entity));
        });
    }
}

/// Acknowledgements, against an ack tracker with snapshots in flight.
pub fn acknowledgements(bytes: &[u8]) {
    let mut connection = Connection::new(1, Duration::ZERO);
    connection
        .acks
        .note_spawn(ActorId(0), &default(), RepliconTick::default());
    for (tick, message) in (1..).zip(messages(bytes)) {
        let (now, state) = (
            Duration::from_millis(50) * tick,
            Arc::new(Packed {
                tick: Tick::new(tick),
                ..default()
            }),
        );
        connection
            .acks
            .note_sent(now, [(ActorId(0), state.clone())].into_iter());
        if let Ok(Upstream::Ack(ack)) = Upstream::read(message) {
            connection.acknowledge(&ack, now);
            assert!((0.0..=1.0).contains(&connection.loss));
        }
    }
}

/// Inputs, the values and views in them, and lists of overrides.
pub fn inputs(bytes: &[u8]) {
    let mut connection = Connection::new(1, Duration::ZERO);
    connection
        .control
        .add_actor(Entity::PLACEHOLDER, ActorId(0));
    for (tick, message) in (1..).zip(messages(bytes)) {
        let _ = view::read_overrides(message);
        codec::decode::<Awkward>(message);
        let Ok(Upstream::Inputs(inputs)) = Upstream::read(message) else {
            continue;
        };
        for (_, value) in inputs
            .actors
            .iter()
            .flat_map(|(_, ticks)| ticks)
            .flat_map(|values| values.iter())
        {
            assert!(View::read(value).ok().is_none_or(|view| {
                view.lag(Timeline::Lagged, Default::default(), false)
                    .is_finite()
            }));
            assert!(
                codec::decode::<CharacterInput>(value)
                    .is_none_or(|mut input| input.validate() && input.movement.length() < 1.02)
            );
        }
        connection
            .control
            .receive(inputs, Tick::new(tick), Duration::from_millis(16));
    }
}

/// Stands for a game's recorded type, with each of serde's shapes.
#[derive(Component, Serialize, Deserialize)]
#[expect(missing_docs)]
pub enum Stored {
    Unit,
    Newtype(Option<Box<Stored>>),
    Tuple(#[entities] Entity, #[serde(default)] i128),
    Struct {
        #[serde(default)]
        cells: BTreeMap<(i8, char), Vec<Stored>>,
        #[serde(default)]
        tick: Tick,
        loose: Option<Loose>,
    },
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
#[expect(missing_docs)]
pub enum Loose {
    Text(String),
    List(Vec<f32>),
}

/// Decodes the bytes as a recording and a saved world, both raw and wrapped in blocks with valid checksums, and as one
/// recorded value. Each saved world that opens is given to `restore`.
pub fn recordings(bytes: &[u8], restore: impl FnMut(SavedWorld)) {
    if let Ok(value) = decode::<Stored>(bytes, &mut default())
        && let Ok(again) = encode(&value)
    {
        decode::<Stored>(&again, &mut default()).unwrap();
    }
    let mut saved = Vec::new();
    file::write_preamble(&mut saved).unwrap();
    file::write_block(&mut saved, Kind::Saved, [0; 2], bytes).unwrap();
    [bytes, &saved]
        .into_iter()
        .flat_map(SavedWorld::read)
        .for_each(restore);
    let mut sealed = Vec::new();
    file::write_preamble(&mut sealed).unwrap();
    file::write_block(
        &mut sealed,
        Kind::Start,
        [0; 2],
        &16_000_000u64.to_le_bytes(),
    )
    .unwrap();
    for (first, message) in (0..).step_by(60).zip(messages(bytes)).take(8) {
        file::write_block(&mut sealed, Kind::Segment, [first, first + 59], message).unwrap();
        if first == 120 {
            file::write_block(&mut sealed, Kind::Keyframe, [first + 59; 2], message).unwrap();
        }
    }
    for mut playback in [bytes.to_vec(), sealed]
        .into_iter()
        .filter_map(|file| Playback::new(std::io::Cursor::new(file)).ok())
    {
        let mut cursor = Cursor::default();
        for millis in [0, 500, 7000, 1001, 3500] {
            playback.seek(Duration::from_millis(millis));
            if cursor.follow(&mut playback).is_err() {
                break;
            }
            let poses = cursor
                .state
                .tracks
                .values()
                .filter_map(|tracks| tracks.pose_at(millis as f64 / 16.0));
            assert!(poses.into_iter().all(|(position, _)| position.is_finite()));
        }
    }
}
