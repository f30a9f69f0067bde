use bevy::prelude::*;
use bevy_replicon::server::server_tick::ServerTick;
use bevy_replicon_actors::{prelude::*, testing::Link};

use super::{assert_keeps_up, problems, spawn_circler};
use crate::support::{CLIENT, Game, Prop, SERVER, assert_near, seconds};

#[derive(Resource, Default)]
struct StepsInAFrame {
    this: u32,
    most: u32,
}

#[test]
fn all_is_well_two_seconds_after_either_peer_stalls_for_ten() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.init_resource::<StepsInAFrame>()
            .add_systems(FixedFirst, |mut steps: ResMut<StepsInAFrame>| {
                steps.this += 1
            })
            .add_systems(Last, |mut steps: ResMut<StepsInAFrame>| {
                steps.most = steps.most.max(std::mem::take(&mut steps.this))
            });
    });
    let (circler, crates) = (spawn_circler(&mut game), game.spawn_stacks(2, 3));
    let player = game.spawn_walker(Vec3::Z * -10.0, ());
    let other = game.join();
    game.possess(other, player);

    for stalled in [CLIENT, other, SERVER] {
        game.topple(&crates);
        game.stall(stalled, seconds(10.0));
        game.run(12.0);

        assert_keeps_up(&mut game, CLIENT, circler);
        let before = game.position(player);
        game.walk(other, player, Vec3::X);
        game.run(0.6);
        game.walk(other, player, Vec3::ZERO);
        assert!(game.position(player).x > before.x + 1.0);
        game.settle(&crates);
        game.assert_all_match(&crates);
        // Bevy caps a frame at a quarter of a second, which is 5 ns short of 15 steps. The server has no
        // part of a step left over to make that up, and a client, whose clock slews, may have.
        let most = game.world(stalled).resource::<StepsInAFrame>().most;
        let expected = if stalled == SERVER { 14..=14 } else { 14..=15 };
        assert!(expected.contains(&most), "{stalled:?} ran {most} steps");
    }
}

#[test]
fn the_clock_follows_a_drift_of_a_hundredth_and_steps_in_the_round_trip() {
    let quick = Link {
        delay: seconds(0.02),
        ..Link::PERFECT
    };
    for speed in [0.99, 1.01] {
        let mut game = Game::new(quick);
        let circler = spawn_circler(&mut game);
        game.set_clock_speed(CLIENT, speed);
        for link in [
            quick,
            Link {
                delay: seconds(0.15),
                ..quick
            },
            quick,
        ] {
            game.set_link(0, link);
            // Without correction, each such stretch would drift by six ticks.
            game.run(9.0);
            assert_keeps_up(&mut game, CLIENT, circler);
            assert!(game.stats().round_trip.abs_diff(link.delay * 2) < seconds(0.04));
        }
    }
}

#[test]
fn ticks_run_through_their_wrap() {
    let mut game = Game::with(Link::TYPICAL, |app, peer| {
        if peer == SERVER {
            app.insert_resource(ActorClock::starting_at(Tick::new(u32::MAX - 500)));
            app.world_mut()
                .resource_mut::<ServerTick>()
                .increment_by(u32::MAX - 500);
        }
    });
    let (circler, other) = (spawn_circler(&mut game), game.join());
    let player = game.spawn_walker(Vec3::Z * -10.0, ());
    game.possess(other, player);
    assert!(game.world(SERVER).resource::<ActorClock>().tick().get() > u32::MAX - 60);

    game.walk(other, player, Vec3::X);
    let mut crates = Vec::new();
    for x in 0..3 {
        crates.push(game.spawn(Prop::Crate, vec3(x as f32 * 2.0, 2.0, 0.0)));
        assert_keeps_up(&mut game, CLIENT, circler);
    }
    assert!(game.world(SERVER).resource::<ActorClock>().tick().get() < 200);
    assert_near(game.motion(SERVER, player).velocity, Vec3::X * 6.0, 0.01);
    game.settle(&crates);
    game.assert_all_match(&crates);
    assert!(problems(&game, CLIENT).is_empty());
}

#[test]
fn the_teleport_counter_wraps_and_ids_are_reused() {
    let mut game = Game::new(Link::PERFECT);
    game.server().insert_resource(RelevancySettings::EVERYTHING);
    let jumper = game.spawn(Prop::Marker, Vec3::Y);
    for round in 0..300 {
        game.actor_mut(SERVER, jumper)
            .teleport(vec3((round % 2) as f32, 1.0, 0.0), Quat::IDENTITY);
        let brief = game.spawn(Prop::Marker, vec3(round as f32, 9.0, 0.0));
        game.run(0.15);
        game.assert_matches(brief);
        game.actor_mut(SERVER, brief).despawn();
    }
    let drawn = game.take_trail(CLIENT, jumper).drawn;
    assert!(
        drawn
            .iter()
            .all(|pose| (pose.translation.x - pose.translation.x.round()).abs() < 1e-4)
    );
    game.assert_matches(jumper);
}
