//! Rapier's step, and a server that has it switched off.

use bevy_replicon_actors::world_time::WorldTime;

use super::*;

fn step_of(game: &Game, peer: Peer) -> f32 {
    let step = game
        .world(peer)
        .resource::<Time<Fixed>>()
        .timestep()
        .as_secs_f32();
    let mode = *game.world(peer).resource::<TimestepMode>();
    assert!(
        matches!(mode, TimestepMode::Fixed { dt, .. } if dt == step),
        "{mode:?}"
    );
    step
}

#[test]
fn the_world_keeps_time_whatever_mode_the_game_gives_rapier() {
    let (dt, substeps) = (1.0 / 50.0, 2);
    let interpolated = TimestepMode::Interpolated {
        dt,
        time_scale: 1.0,
        substeps,
    };
    for (mode, step) in [
        (TimestepMode::Fixed { dt, substeps }, dt),
        (interpolated, 1.0 / 64.0),
    ] {
        let mut game = Game::with(Link::TYPICAL, move |app, _| {
            app.insert_resource(Time::<Fixed>::default())
                .insert_resource(mode);
        });
        let ball = game.spawn_with(
            Prop::Balloon,
            Vec3::Y * 5.0,
            Velocity::linear(Vec3::X * 10.0),
        );
        game.run(5.0);

        assert_near(game.position(ball), vec3(50.0, 5.0, 0.0), 0.3);
        for peer in PEERS {
            assert!((step_of(&game, peer) - step).abs() < 1e-6);
            game.assert_messages(peer, &[]);
        }
    }
}

#[test]
fn a_client_has_the_servers_step_while_it_is_connected() {
    let mut game = Game::in_level(|_| {});
    game.disconnect(0);
    game.run(0.5);
    game.client(0).insert_resource(Time::<Fixed>::from_hz(30.0));
    game.connect(0);
    game.run(2.0);
    let player = game.spawn_player(Vec3::ZERO, ());

    for hertz in [60.0, 72.5] {
        game.server()
            .world_mut()
            .resource_mut::<Time<Fixed>>()
            .set_timestep_hz(hertz);
        game.run(3.0);
        game.forget_corrections();
        game.walk(CLIENT, player, Vec3::X);
        game.run(3.0);
        game.walk(CLIENT, player, Vec3::ZERO);
        assert!((step_of(&game, CLIENT) - step_of(&game, SERVER)).abs() < 2e-6);
        game.assert_predicted();
    }
    game.assert_messages(CLIENT, &[]);

    game.disconnect(0);
    game.run(0.5);
    assert!((step_of(&game, CLIENT) - 1.0 / 30.0).abs() < 1e-6);
}

#[test]
fn a_server_with_no_use_for_rapier_is_not_paused() {
    for peers in [&PEERS[..1], &PEERS] {
        let mut game = Game::new(Link::TYPICAL);
        peers
            .iter()
            .for_each(|&peer| game.switch_physics(peer, false));
        let ship = game.spawn(Prop::Paddle, Vec3::Y);
        game.run(1.0);
        assert!(!game.world(CLIENT).resource::<WorldTime>().is_paused());

        game.actor_mut(SERVER, ship).insert(Glide(Vec3::X * 2.0));
        game.run(3.0);
        assert_near(
            game.mesh(CLIENT, ship).translation,
            game.position(ship),
            0.05,
        );
    }
}

#[test]
fn a_server_that_moves_actors_without_rapier_has_its_bodies_stand_still_on_clients_too() {
    let mut game = Game::in_level(|_| {});
    let player = game.spawn_player(Vec3::Z * 5.0, ());
    let ship = game.spawn_with(Prop::Paddle, Vec3::Y, Glide(Vec3::X * 2.0));
    let ball = game.spawn(Prop::Ball, vec3(0.0, 9.0, -5.0));
    game.walk(CLIENT, player, Vec3::X);
    game.run(0.5);

    game.switch_physics(SERVER, false);
    game.run(4.0);

    assert_near(
        game.mesh(CLIENT, ship).translation,
        game.position(ship),
        0.3,
    );
    assert!(game.position(ball).y > 5.0);
    game.assert_all_match(&[player, ball]);
    game.switch_physics(SERVER, true);
    game.run(2.0);
    game.forget_corrections();
    game.run(1.0);
    game.assert_predicted();
    assert!(game.position(ball).y < 5.0);
    PEERS
        .into_iter()
        .for_each(|peer| game.assert_messages(peer, &[]));
}
