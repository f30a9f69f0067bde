//! How many bytes and messages fit.

use std::iter::{once, repeat_n};

use bevy::prelude::*;
use bevy_replicon::bytes::Bytes;
use bevy_replicon_actors::recording::{Recorder, RecordingError};
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use crate::faults::hostile::tamper_upstream;
use crate::support::{CLIENT, Game, Prop, SERVER};

/// It takes a byte for its length.
#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Blob<const N: u8>(Vec<u8>);

impl<const N: u8> Blob<N> {
    fn of(bytes: usize) -> Self {
        Self(vec![7; bytes - 1])
    }
}

impl ActorInput for Blob<0> {}

#[test]
fn an_input_of_64_bytes_arrives_and_a_larger_one_is_dropped() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.add_actor_input::<Blob<0>>();
    });
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, Blob::<0>::default());
    game.possess(CLIENT, actor);

    for (bytes, messages) in [(64, &[][..]), (65, &["at most 64 bytes"])] {
        game.actor_mut(CLIENT, actor).insert(Blob::<0>::of(bytes));
        game.run(0.5);

        let arrived = game.get::<Blob<0>>(SERVER, actor).0.len() + 1;
        assert_eq!(arrived == bytes, bytes == 64);
        game.assert_messages(CLIENT, messages);
    }
}

#[test]
fn values_of_255_bytes_in_all_arrive_and_one_more_byte_is_left_out() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.replicate_with_movement::<Blob<1>>()
            .replicate_with_movement::<Blob<2>>()
            .replicate_with_movement::<Blob<3>>()
            .replicate_with_movement::<Blob<4>>();
    });
    let room = 255 - 3 * (64 + 2) - 2;

    for (bytes, messages) in [(room, &[][..]), (room + 1, &["all together 255"])] {
        let three = (Blob::<1>::of(64), Blob::<2>::of(64), Blob::<3>::of(64));
        let actor = game.spawn_with(Prop::Marker, Vec3::Y, three);
        game.step();
        game.actor_mut(SERVER, actor).insert(Blob::<4>::of(bytes));
        game.run(0.5);

        assert_eq!(game.get::<Blob<3>>(CLIENT, actor).0.len(), 63);
        let last = game.actor(CLIENT, actor).get::<Blob<4>>();
        let arrived = last.map(|last| last.0.len() + 1);
        assert_eq!(arrived, (bytes == room).then_some(room));
        game.assert_messages(SERVER, messages);
    }
}

#[test]
fn the_128th_message_of_a_frame_is_read_and_the_next_is_not() {
    let mut game = Game::new(Link::PERFECT);
    let player = game.spawn_walker(Vec3::ZERO, ());
    game.possess(CLIENT, player);

    // The server shows that it has read a malformed message by reporting it.
    for (number, messages) in [(129, &[][..]), (128, &["malformed"])] {
        let mut is_first = true;
        tamper_upstream(&mut game, move |message| {
            match std::mem::take(&mut is_first) {
                true => Vec::from_iter(
                    repeat_n(message, number - 1).chain(once(Bytes::from_static(&[1]))),
                ),
                false => vec![message],
            }
        });
        game.run(0.5);

        game.assert_messages(SERVER, messages);
    }
}

#[test]
fn a_recording_takes_4096_marks_of_256_bytes_and_no_more() {
    let is_refused = |result| matches!(result, Err(RecordingError::TooLarge(_)));
    let mut recorder = Recorder::new(std::io::sink()).unwrap();

    assert!(is_refused(recorder.mark("a".repeat(257))));
    for _ in 0..4096 {
        recorder.mark("a".repeat(256)).unwrap();
    }
    assert!(is_refused(recorder.mark("")));
    assert!(recorder.error().is_none());
}
