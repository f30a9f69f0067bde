//! Characters on the clients that only watch them.

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use crate::support::*;

under_each_correction!(
    a_character_is_followed_evenly_and_then_costs_nothing,
    motion_can_be_read_on_every_peer,
    a_proxy_stops_outside_a_wall_in_an_outage_and_recovers,
);

fn a_character_is_followed_evenly_and_then_costs_nothing(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let bot = game.spawn_walker(Vec3::ZERO, ());
    game.walk(SERVER, bot, Vec3::X);
    game.run(1.5);
    game.take_trail(CLIENT, bot);
    game.run(2.0);
    assert_even(&game.take_trail(CLIENT, bot).drawn, Vec3::X * 0.1, 0.2);
    assert_near(game.mesh(CLIENT, bot).translation, game.position(bot), 1.0);

    game.walk(SERVER, bot, Vec3::ZERO);
    game.run(2.5);
    game.assert_matches(bot);
    game.assert_quiet_for(3.0, &[bot]);
}

fn motion_can_be_read_on_every_peer(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let bot = game.spawn_walker(Vec3::ZERO, ());
    game.edit::<CharacterInput>(SERVER, bot, |input| (input.yaw, input.pitch) = (1.0, -0.5));
    game.run(1.0);
    assert_near(
        game.motion(CLIENT, bot).view(),
        game.motion(SERVER, bot).view(),
        0.001,
    );

    game.walk(SERVER, bot, Vec3::Z);
    game.run(1.0);
    for peer in [SERVER, CLIENT] {
        let motion = game.motion(peer, bot);
        assert_near(motion.velocity, Vec3::Z * 6.0, 0.1);
        assert_near(motion.acceleration, Vec3::Z * 20.0, 0.3);
        assert_eq!(motion.mode, MovementMode::Walking);
        assert!((motion.yaw - 1.0).abs() < 0.001);
    }

    game.jump(SERVER, bot);
    game.run(0.5);
    assert_eq!(game.motion(CLIENT, bot).mode, MovementMode::Falling);
}

fn a_proxy_stops_outside_a_wall_in_an_outage_and_recovers(correction: Correction) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        app.insert_resource(correction);
        add_block(
            app,
            vec3(0.2, 6.0, 6.0),
            Transform::from_xyz(20.1, 0.0, 0.0),
        );
    });
    let dasher = Character {
        max_speed: 20.0,
        acceleration: 200.0,
        ..default()
    };
    let [blocked, free] = [0.0, 10.0].map(|z| game.spawn_walker(Vec3::Z * z, dasher));
    game.walk(SERVER, blocked, Vec3::X);
    game.walk(SERVER, free, Vec3::X);
    game.run_until(2.0, "the wall is near", |game| {
        game.position(blocked).x > 17.0
    });

    game.set_link(0, Link::DEAD);
    game.run(2.0);

    let trail = game.take_trail(CLIENT, blocked).drawn;
    let furthest = trail.iter().map(|at| at.translation.x).fold(0.0, f32::max);
    assert!(furthest < 19.65, "drawn at {furthest}");
    // A quarter of a second, and the trip of what was in flight.
    let stopped = game.mesh(CLIENT, free).translation.x;
    assert!(stopped < 17.4 + 20.0 * 0.35, "stopped at {stopped}");

    game.walk(SERVER, free, Vec3::ZERO);
    game.set_link(0, Link::TYPICAL);
    game.run(3.0);
    game.assert_all_match(&[blocked, free]);
}

/// The mean distance from a client's capsule to the server's, as a bot runs in circles.
fn error_with(change: fn(&mut CharacterSettings)) -> f32 {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        change(&mut app.world_mut().resource_mut());
    });
    let bot = game.spawn_walker(Vec3::ZERO, ());
    let errors = (0..600).map(|tick| {
        let way = Quat::from_rotation_y((tick / 40) as f32 * 2.0) * Vec3::X;
        game.walk(SERVER, bot, way);
        game.step();
        game.mesh(CLIENT, bot)
            .translation
            .distance(game.mesh(SERVER, bot).translation)
    });
    errors.sum::<f32>() / 600.0
}

#[test]
fn acceleration_and_simulating_to_the_present_each_bring_a_proxy_closer() {
    let full = error_with(|_| {});
    let coasting = error_with(|settings| settings.replicate_acceleration = false);
    let late = error_with(|settings| settings.simulate_to_present = false);
    assert!(
        full < 0.08 && coasting > 2.0 * full && late > 2.0 * full && late < 0.6,
        "{full}, {coasting}, {late}"
    );
}

#[test]
fn a_late_joiner_sees_a_standing_character_in_place() {
    let mut game = Game::unjoined(Link::TYPICAL, Correction::Predict);
    let bot = game.spawn_walker(vec3(30.0, 0.0, 7.0), ());
    game.join();
    for drawn in game.take_trail(CLIENT, bot).drawn {
        assert_same_pose(drawn, *game.get(SERVER, bot));
    }
}

#[derive(Component, Serialize, Deserialize, Debug, PartialEq)]
struct Lean(i8);

#[test]
fn a_value_of_the_game_changes_on_the_same_frame_as_the_pose() {
    let mut game = Game::with(Link::BAD, |app, _| {
        app.replicate_with_movement::<Lean>();
    });
    let actor = game.spawn_with(Prop::Marker, Vec3::ZERO, Lean(1));
    game.run(2.0);
    assert_eq!(game.get::<Lean>(CLIENT, actor), &Lean(1));

    game.actor_mut(SERVER, actor)
        .insert((Lean(-5), Transform::from_xyz(3.0, 0.0, 0.0)));
    for _ in 0..90 {
        game.step();
        let moved = game
            .get::<ReplicatedMovement>(CLIENT, actor)
            .state()
            .position
            .x
            > 1.0;
        assert_eq!(game.get::<Lean>(CLIENT, actor).0 == -5, moved);
    }
    assert_eq!(game.get::<Lean>(CLIENT, actor), &Lean(-5));

    game.actor_mut(SERVER, actor).remove::<Lean>();
    game.run(1.5);
    assert!(!game.actor(CLIENT, actor).contains::<Lean>());
}

#[test]
fn a_listen_server_smooths_a_remote_player_and_not_its_own() {
    let mut game = Game::new(Link::TYPICAL);
    let [host, guest] = [0.0, 5.0].map(|z| game.spawn_walker(Vec3::Z * z, ()));
    game.possess(SERVER, host);
    game.possess(CLIENT, guest);
    for actor in [host, guest] {
        game.edit::<CharacterMotion>(SERVER, actor, |motion| motion.launch(Vec3::X * 12.0));
    }
    game.run(2.0 / 60.0);

    let drawn = |actor| game.mesh(SERVER, actor).translation.x;
    assert_eq!(game.position(host).x, game.position(guest).x);
    assert!(
        drawn(host) > 0.19 && drawn(guest) < drawn(host) - 0.05,
        "{}, {}",
        drawn(host),
        drawn(guest)
    );

    game.run(1.5);
    game.assert_matches_on(SERVER, guest);
}

#[test]
fn a_character_that_is_teleported_at_a_tilt_stands_upright_on_every_peer() {
    let mut game = Game::new(Link::TYPICAL);
    let bot = game.spawn_walker(Vec3::ZERO, ());
    let facing = Quat::from_rotation_y(1.0);
    game.actor_mut(SERVER, bot).teleport(
        vec3(3.0, STANDING, 0.0),
        facing * Quat::from_rotation_x(0.4),
    );
    game.run(2.0);

    for peer in [SERVER, CLIENT] {
        assert!(degrees_between(game.mesh(peer, bot).rotation, facing) < MATCH_DEGREES);
    }
}
