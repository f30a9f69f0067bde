//! Large worlds, large components, narrow links and slow frames.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::testing::{Bottleneck, Direction, Link};
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::{Meter, Transport, in_grid, on_both, spawn_crates};
use crate::support::{CLIENT, Game, Prop, SERVER, seconds};

#[derive(Component, Serialize, Deserialize)]
pub struct Chunk(pub Vec<u8>);

pub fn with_chunks(transport: Transport, link: Link) -> Game {
    transport.server(link, |app| _ = app.replicate::<Chunk>())
}

fn spawn_chunks(game: &mut Game, count: usize, bytes: usize) {
    for index in 0..count {
        let place = Transform::from_translation(in_grid(index % 400, 20.0 + (index / 400) as f32));
        let chunk = (NetActor::default(), Chunk(vec![index as u8; bytes]), place);
        game.server().world_mut().spawn(chunk);
    }
}

/// Runs until the client has `count` chunks. Also returns the longest that a new actor took to appear meanwhile.
fn load(game: &mut Game, count: usize) -> (Meter, f32) {
    let (mut rockets, mut longest) = (Vec::new(), Duration::ZERO);
    let meter = Meter::run(game, 90, |game, step| {
        if step % 30 == 29 {
            rockets.push((game.spawn(Prop::Marker, Vec3::Y), game.now()));
        }
        rockets.retain(|&(rocket, _)| game.find(CLIENT, rocket).is_none());
        longest = longest.max(rockets.first().map_or(longest, |&(_, at)| game.now() - at));
        game.count::<Chunk>(CLIENT) < count
    });
    assert_eq!(game.count::<Chunk>(CLIENT), count);
    game.assert_messages(SERVER, &[]);
    game.assert_messages(CLIENT, &[]);
    (meter, longest.as_secs_f32())
}

#[test]
fn large_actors_wait_their_turn_within_the_budget() {
    for (count, bytes) in [(200, 32_768), (300, 4000), (3, 1 << 20)] {
        let [took, busiest] = on_both(|transport| {
            let mut game = with_chunks(transport, Link::TYPICAL);
            game.server().insert_resource(BudgetSettings {
                kbit_per_second: 4000.0,
                ..default()
            });
            // Small actors come first, so that an average of their sizes would mislead.
            spawn_chunks(&mut game, 300, 1);
            game.join();
            spawn_chunks(&mut game, count, bytes);
            let (meter, waited) = load(&mut game, count + 300);
            // A new actor waits for one chunk at most, and for the link.
            assert!(waited < 0.7 + bytes as f32 / 280e3, "{waited} s");
            [meter.seconds(), meter.busiest()]
        });
        let least = (count * bytes) as f32 / 500e3;
        assert!(
            took < least * 2.0 && busiest <= 4200.0,
            "{took} s, {busiest} kbit"
        );
    }
}

#[test]
fn a_large_entity_that_is_no_actor_arrives_whole_within_the_budget() {
    let mut game = with_chunks(Transport::Sockets, Link::BAD);
    game.join();
    let mut rng = Rng::with_seed(1);
    let bytes = Vec::from_iter((0..500_000).map(|_| rng.u8(..)));
    let entity = game
        .server()
        .world_mut()
        .spawn((Replicated, Chunk(bytes.clone())))
        .id();

    let meter = Meter::run(&mut game, 20, |game, _| game.find(CLIENT, entity).is_none());

    assert!(game.get::<Chunk>(CLIENT, entity).0 == bytes);
    assert!(meter.busiest() <= 1050.0, "{}", meter.busiest());
}

/// The seconds and kilobytes that joining 10,000 actors takes, and the longest wait of a new actor.
fn join(transport: Transport, link: Link, bottleneck: Option<Bottleneck>) -> [f32; 3] {
    let mut game = with_chunks(transport, link);
    spawn_chunks(&mut game, 10_000, 12);
    game.add_client();
    game.set_bottleneck(0, Direction::Down, bottleneck);
    let (meter, waited) = load(&mut game, 10_000);
    [meter.seconds(), meter.kilobytes()[0], waited]
}

#[test]
fn a_narrow_or_a_long_link_adds_few_bytes_to_a_join() {
    let [_, usual, _] = join(Transport::Sockets, Link::TYPICAL, None);
    let far = Link {
        delay: Duration::from_millis(195),
        ..Link::TYPICAL
    };
    let narrow = Bottleneck {
        kbit_per_second: 256.0,
        queue: Duration::from_millis(300),
    };
    for (link, bottleneck) in [(far, None), (Link::TYPICAL, Some(narrow))] {
        let [took, kilobytes] = on_both(|transport| {
            let [took, kilobytes, waited] = join(transport, link, bottleneck);
            assert!(waited < 1.3, "a new actor waited {waited} s");
            [took, kilobytes]
        });
        assert!(kilobytes < usual * 1.25, "{kilobytes} kB against {usual}");
        assert!(took < usual / 32.0 * 1.5, "{took} s");
    }
}

#[test]
fn old_snapshots_that_a_full_socket_kept_are_not_extrapolated_to_the_present() {
    for transport in [Transport::Simulated, Transport::Sockets] {
        for frozen in [300, 420, 720] {
            let mut game = transport.game(Link::TYPICAL);
            let crates = spawn_crates(&mut game, 60);
            let player = game.player_at(CLIENT);
            game.spawn_walker(Vec3::NEG_Z * 25.0, player);
            let (mut rng, mut lowest) = (Rng::with_seed(1), 0.0_f32);
            for step in 0..120 + frozen + 120 {
                if step == 120 {
                    game.stall(CLIENT, seconds(frozen as f32 / 60.0));
                }
                let kicked = crates[rng.usize(..60)];
                if game.position(kicked).y < 1.0 {
                    game.shove(SERVER, kicked, vec3(rng.f32() - 0.5, 4.0, rng.f32() - 0.5));
                }
                game.step();
                if step >= 120 {
                    let heights = crates
                        .iter()
                        .map(|&own| game.mesh(CLIENT, own).translation.y);
                    lowest = heights.fold(lowest, f32::min);
                }
            }
            assert!(
                lowest > -2.0,
                "{lowest} m on {transport:?}, after {frozen} steps"
            );
        }
    }
}

#[test]
fn a_server_with_slow_frames_fills_each_of_them_and_takes_no_reordering_for_loss() {
    let [down, records] = on_both(|transport| {
        let mut game = transport.server(Link::TYPICAL, |_| {});
        let stir = |mut all: Query<&mut Transform, With<NetActor>>, clock: Res<ActorClock>| {
            for (index, mut own) in all.iter_mut().enumerate() {
                let phase = clock.tick().get() as f32 * 0.15 + index as f32;
                own.translation = in_grid(index % 400, 5.0 + phase.sin() * 2.0);
                own.rotation = Quat::from_rotation_y(phase.cos());
            }
        };
        game.server()
            .add_systems(FixedUpdate, stir)
            .insert_resource(BudgetSettings {
                kbit_per_second: 100_000.0,
                ..default()
            })
            .insert_resource(SendSettings {
                rate: 60.0,
                ..default()
            });
        game.set_frame_rate(SERVER, 20.0);
        (0..2000).for_each(|_| _ = game.server().world_mut().spawn(NetActor::default()));
        game.join();
        let before = game.stats().records;
        let meter = Meter::run(&mut game, 2, |_, _| true);
        assert!(game.stats().loss < 0.06, "{}", game.stats().loss);
        [
            meter.kbit_per_second()[0],
            (game.stats().records - before) as f32 / 2.0,
        ]
    });
    // Renet takes 9,600 kbit/s at this frame rate.
    assert!(
        down > 6500.0 && records > 2000.0 * 20.0,
        "{down} kbit/s, {records} records"
    );
}
