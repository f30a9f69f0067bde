//! The owner's own character.

use super::*;

under_each_correction!(the_owner_moves_at_once_and_takes_the_path_that_the_server_will);

fn the_owner_moves_at_once_and_takes_the_path_that_the_server_will(correction: Correction) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        app.insert_resource(correction);
        add_rules(app);
        add_block(
            app,
            vec3(2.0, 0.5, 40.0),
            Transform::from_xyz(4.0, 0.0, 0.0),
        );
    });
    let player = game.spawn_walker(Vec3::ZERO, Dash::default());
    game.possess(CLIENT, player);
    for peer in [SERVER, CLIENT] {
        game.take_trail(peer, player);
    }
    let tick = |peer| game.world(peer).resource::<ActorClock>().tick();
    let lead = tick(CLIENT).since(tick(SERVER)) as usize;

    game.walk(CLIENT, player, Vec3::X);
    game.step();
    assert!(game.capsule(CLIENT, player).x > 0.002);
    game.run(1.5);
    game.jump(CLIENT, player);
    game.walk(CLIENT, player, Vec3::Z);
    game.run(1.5);
    game.edit::<Orders>(CLIENT, player, |orders| orders.dash = true);
    game.run(1.5);

    let [truth, predicted] = [SERVER, CLIENT].map(|peer| game.take_trail(peer, player).stepped);
    for (truth, predicted) in truth[lead..].iter().zip(predicted) {
        assert_near(predicted.translation, truth.translation, 0.02);
    }
}

#[test]
fn a_launch_by_the_server_corrects_the_owner_and_the_mesh_hides_it() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.take_trail(CLIENT, player);
    game.edit::<CharacterMotion>(SERVER, player, |motion| motion.launch(vec3(6.0, 6.0, 0.0)));
    game.run(3.5);

    let trail = game.take_trail(CLIENT, player);
    let longest = |poses: &[Transform]| {
        let strides = poses
            .windows(2)
            .map(|pair| pair[0].translation.distance(pair[1].translation));
        strides.fold(0.0, f32::max)
    };
    assert!(longest(&trail.stepped) > 0.6);
    assert!(longest(&trail.drawn) < 0.35, "{}", longest(&trail.drawn));
    assert!(game.position(player).x > 7.0);
    game.assert_matches(player);
}

#[test]
fn the_state_of_rules_is_corrected_with_the_pose() {
    let (mut game, player) = playing(Link::TYPICAL);
    let watcher = game.join();

    game.edit::<Dash>(SERVER, player, |dash| dash.cooldown = 200);
    game.edit::<Orders>(CLIENT, player, |orders| orders.dash = true);
    game.run(0.05);
    assert!(game.capsule(CLIENT, player).x > 0.3, "the owner dashes");
    game.run(1.5);

    assert_near(game.position(player), Vec3::Y * STANDING, 0.005);
    game.assert_matches(player);
    let ready_on = |peer| {
        game.world(peer).resource::<ActorClock>().tick()
            + game.get::<Dash>(peer, player).cooldown.into()
    };
    assert_eq!(ready_on(CLIENT), ready_on(SERVER));
    assert_eq!(ready_on(watcher), ready_on(SERVER));
}

#[test]
fn an_event_is_delivered_once_however_often_it_is_replayed() {
    let (mut game, player) = playing(Link::BAD);
    for _ in 0..10 {
        game.edit::<Orders>(CLIENT, player, |orders| orders.dash = true);
        for _ in 0..80 {
            // The owner cannot foresee this wind, so every update makes it replay.
            game.edit::<CharacterMotion>(SERVER, player, |motion| motion.launch(Vec3::Z * 0.4));
            game.step();
        }
    }
    assert!(game.capsule(CLIENT, player).z > 1.0);
    for peer in [SERVER, CLIENT] {
        assert_eq!(game.world(peer).resource::<Tally>().dashes, 10);
    }
}

#[test]
fn a_running_player_is_moved_by_the_server_and_runs_on() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);
    game.actor_mut(SERVER, player)
        .insert(Transform::from_xyz(0.0, STANDING, 50.0));
    game.run(1.0);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(2.0);
    assert_near(game.position(player), vec3(7.5, STANDING, 50.0), 0.5);
    game.assert_matches(player);
}

#[test]
fn a_player_pushes_a_crate_at_once_and_both_end_where_the_server_has_them() {
    let (mut game, player) = playing(Link::TYPICAL);
    let load = game.spawn(Prop::Crate, vec3(2.0, 0.5, 0.0));
    game.settle(&[load]);

    game.walk(CLIENT, player, Vec3::X);
    game.run_until(1.0, "the client's crate moves", |game| {
        game.capsule(CLIENT, load).x > 2.05
    });
    assert!(game.position(load).x < 2.01);

    game.run(1.0);
    game.walk(CLIENT, player, Vec3::ZERO);
    game.settle(&[load]);
    game.run(1.0);
    game.assert_all_match(&[player, load]);
}

#[test]
fn a_teleported_player_is_drawn_nowhere_in_between() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);
    game.take_trail(CLIENT, player);

    game.actor_mut(SERVER, player)
        .teleport(vec3(5.0, STANDING, 2.0), Quat::IDENTITY);
    game.run(1.0);

    for drawn in game.take_trail(CLIENT, player).drawn {
        let z = drawn.translation.z;
        assert!(z.abs() < 0.01 || (z - 2.0).abs() < 0.01, "drawn at {z}");
    }
    assert!(game.mesh(CLIENT, player).translation.z > 1.9);
}

#[test]
fn a_player_runs_on_evenly_as_each_peer_shifts_its_origin() {
    let (mut game, player) = playing(Link::TYPICAL);
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);
    for (peer, by) in [(SERVER, Vec3::Z * 100.0), (CLIENT, Vec3::X * 50.0)] {
        ShiftOrigin(by).apply(game.app(peer).world_mut());
        game.take_trail(CLIENT, player);
        game.run(1.0);
        assert_even(&game.take_trail(CLIENT, player).drawn, Vec3::X * 0.1, 0.1);
    }
}

/// Floats 2 m above whatever a ray finds, in a mode of the game's own.
#[derive(Component, Serialize, Deserialize)]
struct Hover;

impl MovementRules for Hover {
    type Input = CharacterInput;

    fn step(&mut self, _: &CharacterInput, context: &mut MoveContext) {
        let below = context
            .scene()
            .cast_ray(context.body.position, Vec3::NEG_Y, 2.5, true);
        let height = below.map_or(2.5, |(_, distance)| distance);
        context.motion.mode = MovementMode::Custom(7);
        context.motion.velocity = vec3(2.0, (2.0 - height) * 10.0, 0.0);
        context.walk();
    }
}

#[test]
fn rules_query_the_scene_alike_on_every_peer_and_in_replays() {
    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.add_movement_rules::<Hover>();
        add_block(
            app,
            vec3(20.0, 2.0, 20.0),
            Transform::from_xyz(22.0, 0.0, 0.0),
        );
    });
    let watcher = game.join();
    let player = game.spawn_walker(Vec3::ZERO, Hover);
    game.possess(CLIENT, player);
    for height in [2.0, 3.0] {
        for peer in [SERVER, CLIENT, watcher] {
            assert!((game.mesh(peer, player).translation.y - height).abs() < 0.02);
            assert_eq!(game.motion(peer, player).mode, MovementMode::Custom(7));
        }
        game.run(4.0);
    }
}
