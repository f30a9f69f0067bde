//! Crouching, sprinting, flying and the kinds of jump, as a player on a client has them.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::support::*;

/// How high a default character jumps.
const JUMP: f32 = 25.0 / 19.62;

fn able(change: impl FnOnce(&mut CharacterAbilities)) -> (Game, Entity) {
    let mut game = Game::in_level(|app| {
        // A tunnel along X, and a ledge towards −X.
        add_box(app, vec3(3.0, 1.3, -3.0), vec3(8.0, 2.0, 3.0), ());
        add_box(app, vec3(-20.0, 0.0, -3.0), vec3(-10.0, 5.0, 3.0), ());
    });
    let player = game.spawn_player(Vec3::ZERO, CharacterAbilities::with(change));
    (game, player)
}

fn collider_height(game: &Game, peer: bevy_replicon_actors::testing::Peer, actor: Entity) -> f32 {
    game.get::<Collider>(peer, actor)
        .raw
        .compute_local_aabb()
        .extents()
        .y
}

#[test]
fn it_crouches_through_a_tunnel_and_stands_only_beyond_it() {
    let (mut game, player) = able(|can| can.crouch_height = Some(1.2));
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.5);
    assert!(game.position(player).x < 2.7, "it is too tall");

    game.hold(player, |keys| keys.crouch = true);
    game.run(1.0);
    assert_near(game.motion(SERVER, player).velocity, Vec3::X * 3.0, 0.01);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.hold(player, |keys| keys.crouch = false);
    let joiner = game.join();
    for peer in [SERVER, CLIENT, joiner] {
        assert!(game.motion(peer, player).is_crouching());
        assert!((collider_height(&game, peer, player) - 1.2).abs() < 1e-4);
        assert!((game.mesh(peer, player).translation.y - 0.62).abs() < 0.005);
    }

    game.walk(CLIENT, player, Vec3::X);
    game.run(2.5);
    for peer in [SERVER, CLIENT, joiner] {
        assert!((collider_height(&game, peer, player) - 1.8).abs() < 1e-4);
        assert!((game.mesh(peer, player).translation.y - STANDING).abs() < 0.005);
    }
    game.assert_predicted();
}

#[test]
fn rules_that_shorten_it_resize_the_collider_and_keep_its_feet_on_the_floor() {
    #[derive(Component, serde::Serialize, serde::Deserialize)]
    struct Short;

    impl MovementRules for Short {
        type Input = CharacterInput;

        fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
            context.walk_with(|character| character.height = 1.0);
        }
    }

    let mut game = Game::in_level(|app| _ = app.add_movement_rules::<Short>());
    let player = game.spawn_player(Vec3::ZERO, Short);
    assert_near(game.position(player), Vec3::Y * 0.52, 0.005);
    for peer in [SERVER, CLIENT] {
        assert!((collider_height(&game, peer, player) - 1.0).abs() < 1e-4);
    }
}

#[test]
fn keys_do_nothing_unless_the_ability_is_given() {
    let (mut game, player) = able(|_| {});
    game.hold(player, |keys| {
        (keys.crouch, keys.sprint, keys.fly) = (true, true, true)
    });
    game.walk(CLIENT, player, Vec3::Z);
    game.run(1.0);
    assert_near(game.motion(SERVER, player).velocity, Vec3::Z * 6.0, 0.01);
    assert_eq!(game.mode(player), MovementMode::Walking);
}

#[test]
fn it_sprints_and_a_watcher_keeps_up() {
    let (mut game, player) = able(|can| can.sprint_speed = Some(10.0));
    let watcher = game.join();
    game.hold(player, |keys| keys.sprint = true);
    game.walk(CLIENT, player, Vec3::Z);
    game.run(2.0);
    for peer in [SERVER, CLIENT, watcher] {
        let speed = game.motion(peer, player).velocity.z;
        assert!((speed - 10.0).abs() < 0.05, "{speed} on {peer:?}");
    }
    game.assert_predicted();
}

#[test]
fn it_flies_while_the_key_is_held() {
    let (mut game, player) = able(|can| can.fly_speed = Some(4.0));
    game.hold(player, |keys| keys.fly = true);
    game.walk(CLIENT, player, Vec3::Y);
    game.run(1.0);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(2.0);
    assert_near(game.position(player), Vec3::Y * (4.0 + STANDING), 0.1);

    game.hold(player, |keys| keys.fly = false);
    game.run(2.0);
    game.assert_stands(player);
    game.assert_predicted();
}

#[test]
fn the_height_of_a_jump_follows_how_long_the_key_is_held() {
    let (mut game, player) = able(|can| can.jump_cut = 0.3);
    let heights = [0.05, 0.2, 1.0].map(|held| {
        game.hold(player, |keys| keys.hold_jump = true);
        game.jump(CLIENT, player);
        let early = game.peak(held, player);
        game.hold(player, |keys| keys.hold_jump = false);
        game.peak(1.5, player).max(early) - STANDING
    });
    assert!(
        heights[0] < 0.45 && (0.7..1.0).contains(&heights[1]),
        "{heights:?}"
    );
    assert!((heights[2] - JUMP).abs() < 0.02);
    game.assert_predicted();
}

#[test]
fn a_jump_just_past_an_edge_counts_only_within_the_coyote_time() {
    for (grace, late, jumps) in [(0.15, 0.1, true), (0.15, 0.2, false), (0.0, 0.02, false)] {
        let (mut game, _) = able(|_| {});
        let abilities = CharacterAbilities::with(|can| can.coyote_time = seconds(grace));
        let player = game.spawn_player(vec3(-12.0, 5.0, 0.0), abilities);
        game.walk(CLIENT, player, Vec3::X);
        game.run_until(2.0, "it runs off", |game| {
            game.motion(CLIENT, player).mode == MovementMode::Falling
        });
        game.run(late);
        game.jump(CLIENT, player);
        assert_eq!(game.peak(1.0, player) > 6.3, jumps, "{late} s of {grace}");
        game.assert_predicted();
    }
}

#[test]
fn a_press_just_before_landing_is_remembered_only_within_the_buffer() {
    for (buffer, pressed, jumps) in [(0.15, 0.92, true), (0.15, 0.7, false), (0.0, 0.95, false)] {
        let (mut game, player) = able(|can| can.jump_buffer = seconds(buffer));
        game.jump(CLIENT, player);
        game.run(pressed);
        game.jump(CLIENT, player);
        game.run(1.4 - pressed);
        assert_eq!(
            game.peak(1.0, player) > 2.0,
            jumps,
            "at {pressed} s with {buffer}"
        );
        game.assert_predicted();
    }
}

#[test]
fn it_has_its_air_jumps_once_between_landings() {
    let (mut game, player) = able(|can| can.air_jumps = 2);
    for _ in 0..2 {
        let mut peak = 0f32;
        for _ in 0..5 {
            game.jump(CLIENT, player);
            peak = peak.max(game.peak(0.45, player));
        }
        assert!((peak - STANDING - 3.0 * JUMP).abs() < 0.1, "{peak}");
        game.run(2.0);
    }
    game.assert_predicted();
}

#[test]
fn impossible_abilities_are_refused_by_name() {
    let (game, player) = able(|can| can.crouch_speed = f32::NAN);
    assert_eq!(*game.get::<CharacterAbilities>(CLIENT, player), default());
    let problems = String::from_iter(game.world(SERVER).resource::<ActorProblems>().iter());
    assert!(problems.contains("crouch_speed"), "{problems}");
}
