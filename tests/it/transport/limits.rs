//! The limits of a frame, a channel, a socket and a backlog.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::testing::{Direction, Link};
use serde::{Deserialize, Serialize};

use super::loads::{Chunk, with_chunks};
use super::{Transport, on_both, spawn_crates};
use crate::support::{CLIENT, Game, SERVER, seconds};

#[derive(Event, Serialize, Deserialize)]
struct Blob(Vec<u8>);

#[derive(Resource, Default)]
struct Heard(u32);

fn with_blobs(transport: Transport, channel: Channel) -> Game {
    let mut game = transport.server(Link::PERFECT, move |app| {
        app.add_server_event::<Blob>(channel)
            .init_resource::<Heard>()
            .add_observer(|_: On<Blob>, mut heard: ResMut<Heard>| heard.0 += 1);
    });
    game.join();
    game
}

fn send_blobs(game: &mut Game, count: usize) {
    for _ in 0..count {
        game.server().world_mut().server_trigger(ToClients {
            targets: SendTargets::All,
            message: Blob(vec![0; 1000]),
        });
    }
}

fn heard(game: &Game) -> f32 {
    game.world(CLIENT).resource::<Heard>().0 as f32
}

#[test]
fn a_frame_carries_only_so_many_unreliable_messages() {
    let [heard] = on_both(|transport| {
        let mut game = with_blobs(transport, Channel::Unreliable);
        send_blobs(&mut game, 100);
        game.run(1.0);
        [heard(&game)]
    });
    assert_eq!(heard, 59.0);
}

#[test]
fn reliable_messages_go_on_every_frame_until_all_have_left() {
    let [heard] = on_both(|transport| {
        let mut game = with_blobs(transport, Channel::Ordered);
        send_blobs(&mut game, 600);
        game.run(0.25);
        [heard(&game)]
    });
    assert_eq!(heard, 600.0);
}

#[test]
fn a_full_reliable_channel_ends_the_connection() {
    for transport in [Transport::Simulated, Transport::Sockets] {
        let mut game = with_blobs(transport, Channel::Ordered);
        send_blobs(&mut game, 5300);
        game.run(1.0);
        assert!(!game.is_connected(0), "{transport:?}");
    }
}

/// Other systems size their sockets differently, so this is not compared with a real one.
#[test]
fn a_frozen_peers_socket_keeps_only_the_oldest_datagrams() {
    let mut game = with_blobs(Transport::Simulated, Channel::Unreliable);
    game.stall(CLIENT, seconds(1.0));
    for _ in 0..10 {
        send_blobs(&mut game, 20);
        game.step();
    }
    game.run(1.0);
    assert!((85.0..=95.0).contains(&heard(&game)), "{}", heard(&game));
}

#[test]
fn a_client_is_sent_away_with_a_message_once_too_much_waits_for_it() {
    for (bytes, is_kept) in [((32 << 20) - 100, true), (32 << 20, false)] {
        let mut game = with_chunks(Transport::Simulated, Link::PERFECT);
        game.join();
        (game.server().world_mut()).spawn((Replicated, Chunk(vec![0; bytes])));
        game.run(1.0);
        assert_eq!(game.is_connected(0), is_kept);
        game.assert_messages(SERVER, if is_kept { &[] } else { &["32 MiB"] });
        game.assert_messages(CLIENT, &[]);
    }
}

#[test]
fn the_least_max_size_carries_a_world_and_a_smaller_one_gets_a_message() {
    for (max_size, told) in [(512, &[][..]), (511, &["max_size"])] {
        let mut game = Transport::Simulated.game(Link::TYPICAL);
        let client = game.client_entity(0);
        (game.server().world_mut().entity_mut(client)).insert(ConnectedClient { max_size });
        // Channel 0 has whole updates, before they are sliced.
        game.tamper(0, Direction::Down, |channel, message| {
            assert!(channel == 0 || message.len() <= 512);
            vec![message]
        });
        let crates = spawn_crates(&mut game, 100);
        game.settle(&crates);
        game.assert_all_match(&crates);
        game.assert_messages(SERVER, told);
    }
}
