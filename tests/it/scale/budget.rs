use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use super::{kbit_per_second, set_budget, watch_from};
use crate::support::{CLIENT, Game, Glide, Orbit, Prop, SERVER, seconds};

/// Plain actors that turn so tightly that every round has news of each.
fn spawn_swarm(game: &mut Game, count: usize) -> Vec<Entity> {
    let places = (0..count).map(|i| vec3((i % 20) as f32, 1.0, (i / 20) as f32));
    let swarm = places
        .map(|at| game.spawn_with(Prop::Marker, at, (Glide(Vec3::X * 6.0), Orbit(9.0))))
        .collect();
    game.run(2.0);
    swarm
}

/// How many ticks old the first client's news of an actor is.
fn age(game: &Game, actor: Entity) -> i32 {
    game.world(SERVER)
        .resource::<ActorClock>()
        .tick()
        .since(game.get::<ReplicatedMovement>(CLIENT, actor).tick)
}

#[test]
fn five_thousand_bodies_arrive_within_the_budget_and_nearest_first() {
    let mut game = Game::unjoined(Link::TYPICAL, Correction::Predict);
    let mut rng = fastrand::Rng::with_seed(5);
    let mut places: Vec<_> = (0..5000)
        .map(|i| {
            vec3(
                (i % 71) as f32 * 2.0 - 70.0,
                0.5,
                (i / 71) as f32 * 2.0 - 70.0,
            )
        })
        .collect();
    rng.shuffle(&mut places);
    let crates: Vec<_> = places
        .iter()
        .map(|&at| game.spawn(Prop::Crate, at))
        .collect();
    game.settle(&crates);

    game.add_client();
    watch_from(&mut game, Vec3::ZERO);
    let mut partial_frames = 0;
    let (most, _) = kbit_per_second(&mut game, 7, |game| {
        let game = &*game;
        let distances = |arrived| {
            crates
                .iter()
                .zip(&places)
                .filter(move |&(&actor, _)| game.on_client(0, actor).is_some() == arrived)
                .map(|(_, at)| at.length())
                .collect::<Vec<_>>()
        };
        let (furthest_here, nearest_missing) = (
            distances(true).into_iter().reduce(f32::max),
            distances(false).into_iter().reduce(f32::min),
        );
        if let (Some(here), Some(missing)) = (furthest_here, nearest_missing) {
            assert!(
                here <= missing + 0.01,
                "one at {here} m came before one at {missing} m"
            );
            partial_frames += 1;
        }
    });

    assert!(most <= 1000.0, "{most} kbit in a second");
    assert!(partial_frames > 60 && game.is_connected(0));
    game.assert_all_match(&crates);
}

#[test]
fn a_tenth_of_what_the_scene_wants_is_held_and_nothing_starves() {
    let mut game = Game::new(Link::TYPICAL);
    let swarm = spawn_swarm(&mut game, 300);
    let (_, wanted) = kbit_per_second(&mut game, 2, |_| {});
    set_budget(&mut game, wanted / 10.0);
    game.run(1.1);

    let mut oldest = 0;
    let (most, mean) = kbit_per_second(&mut game, 6, |game| {
        oldest = swarm
            .iter()
            .map(|&actor| age(game, actor))
            .fold(oldest, i32::max)
    });
    assert!(
        most <= wanted / 10.0 && mean > wanted / 13.0,
        "{most} and {mean} of {wanted}"
    );
    assert!((20..150).contains(&oldest), "{oldest} ticks");

    for &actor in &swarm {
        game.actor_mut(SERVER, actor).remove::<Glide>();
    }
    game.run(4.0);
    game.assert_all_match(&swarm);
}

#[test]
fn the_owners_actor_comes_first_and_then_the_heavy_and_the_near() {
    let mut game = Game::new(Link::PERFECT);
    let swarm = spawn_swarm(&mut game, 200);
    let restless = || (Glide(Vec3::X * 6.0), Orbit(9.0));
    let far = game.spawn_with(Prop::Marker, vec3(100.0, 1.0, 0.0), restless());
    let heavy = game.spawn_with(
        Prop::Marker,
        vec3(100.0, 1.0, 0.0),
        (
            restless(),
            NetActor {
                priority: 30.0,
                ..default()
            },
        ),
    );
    let own = game.spawn_with(
        Prop::Marker,
        Vec3::Y,
        (
            restless(),
            NetActor {
                priority: 0.01,
                ..default()
            },
        ),
    );
    game.possess(CLIENT, own);
    set_budget(&mut game, 64.0);
    game.run(1.5);

    let (watched, mut sums) = ([own, heavy, swarm[0], far], [0; 4]);
    for _ in 0..300 {
        game.step();
        assert!(age(&game, own) <= 3);
        sums.iter_mut()
            .zip(watched)
            .for_each(|(sum, actor)| *sum += age(&game, actor));
    }
    assert!(sums.is_sorted() && sums[3] > 2 * sums[1], "{sums:?}");
}

#[test]
fn the_games_own_traffic_is_taken_out_of_the_budget() {
    #[derive(Message, Serialize, Deserialize)]
    struct Chatter(Vec<u8>);

    let mut game = Game::with(Link::PERFECT, |app, _| {
        app.add_server_message::<Chatter>(Channel::Unreliable);
    });
    spawn_swarm(&mut game, 200);
    set_budget(&mut game, 176.0);
    // With its headers 75 kbit/s, and 26 more for an acknowledgement on every frame.
    let chatter = |game: &mut Game| {
        game.server().world_mut().write_message(ToClients {
            targets: SendTargets::All,
            message: Chatter(vec![0; 100]),
        });
    };
    kbit_per_second(&mut game, 2, chatter);

    let before = game.stats().bytes;
    let (most, _) = kbit_per_second(&mut game, 4, chatter);
    let snapshots = (game.stats().bytes - before) as f32 / 125.0 / 4.0;
    assert!(
        most <= 176.0 && (40.0..75.0).contains(&snapshots),
        "{most} in all, {snapshots} of snapshots"
    );
}

#[test]
fn the_rate_backs_off_under_heavy_loss_or_a_growing_delay_and_recovers() {
    for congested in [
        Link {
            loss: 0.6,
            ..Link::TYPICAL
        },
        Link {
            delay: seconds(0.3),
            ..Link::TYPICAL
        },
    ] {
        let mut game = Game::new(Link::TYPICAL);
        spawn_swarm(&mut game, 200);
        let (_, usual) = kbit_per_second(&mut game, 2, |_| {});

        game.set_link(0, congested);
        game.run(3.0);
        let (_, backed_off) = kbit_per_second(&mut game, 2, |_| {});
        game.set_link(0, Link::TYPICAL);
        game.run(6.0);
        let (_, recovered) = kbit_per_second(&mut game, 2, |_| {});
        assert!(
            backed_off < usual * 0.6 && recovered > usual * 0.9,
            "{usual}, {backed_off}, {recovered}"
        );
    }
}

#[test]
fn a_body_in_free_flight_is_sent_only_now_and_then() {
    let mut game = Game::new(Link::PERFECT);
    game.server().insert_resource(RelevancySettings::EVERYTHING);
    let ball = game.spawn(Prop::Ball, Vec3::Y * 500.0);
    game.run(0.5);

    let before = game.stats().records;
    game.run(4.0);
    assert!(
        (3..=5).contains(&(game.stats().records - before)),
        "{}",
        game.stats().records - before
    );
    assert!(game.position(ball).y < 420.0);
}

#[test]
fn a_client_may_ask_for_a_tighter_tolerance_but_not_a_looser_one() {
    let records = [None, Some(0.002), Some(1.0)].map(|tolerance| {
        let mut game = Game::new(Link::PERFECT);
        game.app(CLIENT).insert_resource(ReceiveSettings {
            tolerance,
            ..default()
        });
        game.spawn_with(Prop::Marker, Vec3::Y, (Glide(Vec3::X), Orbit(0.5)));
        game.run(5.0);
        game.stats().records
    });
    assert!(
        records[1] > records[0] * 2 && records[2] == records[0],
        "{records:?}"
    );
}

/// Reverses a fast actor again and again. Returns how many ticks each reversal took to reach the
/// client, and how many records that took in all.
fn reversals(link: Link, count: usize) -> (Vec<i32>, u64) {
    let mut game = Game::new(link);
    let marker = game.spawn_with(Prop::Marker, Vec3::Y, Glide(Vec3::X * 6.0));
    game.run(10.0);
    let before = game.stats().records;
    let delays = (0..count).map(|_| {
        let mut actor = game.actor_mut(SERVER, marker);
        actor.get_mut::<Glide>().unwrap().0 *= -1.0;
        let heading = actor.get::<Glide>().unwrap().0;
        let tick = |game: &Game| game.world(SERVER).resource::<ActorClock>().tick();
        let start = tick(&game);
        game.run_until(3.0, "the reversal", |game| {
            let heard = game.get::<ReplicatedMovement>(CLIENT, marker);
            heard.linear_velocity.dot(heading) > 0.0
        });
        let delay = tick(&game).since(start);
        game.run(0.4);
        delay
    });
    (delays.collect(), game.stats().records - before)
}

#[test]
fn a_surprise_that_is_lost_does_not_wait_a_round_trip() {
    let (delays, _) = reversals(Link::BAD, 200);

    // One in ten is lost. A trip takes up to 9 ticks, and a send comes every 3.
    let late = delays.iter().filter(|&&ticks| ticks > 18).count();
    assert!(late <= 8, "{late} of {delays:?}");
}

#[test]
fn a_surprise_is_sent_once_on_a_link_that_loses_nothing() {
    let (_, records) = reversals(Link::PERFECT, 50);

    assert!((50..75).contains(&records), "{records}");
}
