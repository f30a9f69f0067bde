//! Actors whose movement is lent to a client.

mod limits;

use super::*;

#[derive(Resource, Default)]
struct Refusals(u32);

fn lending(prop: Prop, limits: ClientAuthority) -> (Game, Entity) {
    let mut game = party(Link::TYPICAL, |app| {
        app.init_resource::<Refusals>()
            .add_observer(|_: On<ClientStateRefused>, mut count: ResMut<Refusals>| count.0 += 1);
    });
    let actor = game.spawn_with(prop, Vec3::Y * 0.5, limits);
    game.possess(CLIENT, actor);
    game.take_worst(CLIENT, actor);
    (game, actor)
}

fn refusals(game: &Game) -> u32 {
    game.world(SERVER).resource::<Refusals>().0
}

#[test]
fn the_owners_transform_moves_it_for_all_and_pushes_the_servers_bodies() {
    let (mut game, hand) = lending(Prop::Paddle, default());
    let pushed = game.spawn(Prop::Crate, vec3(2.0, 0.5, 0.0));
    game.actor_mut(CLIENT, hand).insert(Glide(Vec3::X * 2.0));
    game.run(0.5);
    game.assert_tracks(CLIENT, hand, 2.0, 0.01);
    game.actor_mut(CLIENT, hand).remove::<Glide>();
    game.run(2.0);
    assert!(game.position(pushed).x > 5.5);
    assert_eq!((game.take_worst(CLIENT, hand), refusals(&game)), (0.0, 0));
    game.assert_matches(hand);
    game.assert_matches_on(FRIEND, hand);
}

#[test]
fn the_owners_simulation_decides_and_it_sleeps_again() {
    let (mut game, body) = lending(Prop::Crate, default());
    game.shove(CLIENT, body, vec3(4.0, 6.0, 0.0));
    game.run(0.3);
    game.shove(SERVER, body, Vec3::Z * 9.0);
    game.run(3.0);
    assert!(game.position(body).x > 4.0 && game.position(body).z.abs() < 0.05);
    assert_eq!(game.take_worst(CLIENT, body), 0.0);
    game.settle(&[body]);
    game.assert_matches_on(FRIEND, body);
}

#[test]
fn a_lent_character_is_not_corrected() {
    let mut game = party(Link::TYPICAL, |_| {});
    let limits = ClientAuthority::with(|limits| limits.crosses_scenery = true);
    let player = game.spawn_for(CLIENT, Vec3::ZERO, limits);
    add_box(game.server(), vec3(2.0, 0.0, -2.0), vec3(2.1, 3.0, 2.0), ());
    game.take_worst(CLIENT, player);
    game.walk(CLIENT, player, Vec3::X);
    game.run(2.0);
    assert!(game.position(player).x > 8.0 && game.take_worst(CLIENT, player) == 0.0);
}

#[test]
fn it_is_handed_on_taken_back_and_returned_in_flight_with_no_jump() {
    let (mut game, body) = lending(Prop::Balloon, default());
    game.spawn_for(FRIEND, Vec3::Z * 30.0, ());
    game.spawn_for(CLIENT, Vec3::Z * -30.0, ());
    game.shove(CLIENT, body, vec3(6.0, 0.5, 0.0));
    game.run(1.0);
    [SERVER, CLIENT, FRIEND]
        .into_iter()
        .for_each(|peer| _ = game.take_trail(peer, body));
    game.possess(FRIEND, body);
    game.actor_mut(SERVER, body).remove::<ClientAuthority>();
    game.run(1.0);
    game.actor_mut(SERVER, body)
        .insert(ClientAuthority::default());
    game.possess(CLIENT, body);
    for peer in [CLIENT, FRIEND] {
        assert_no_jump(&game.take_trail(peer, body).drawn, 0.16);
    }
    game.disconnect(0);
    game.run(1.0);
    assert_even(
        &game.take_trail(SERVER, body).stepped,
        vec3(6.0, 0.5, 0.0) / 60.0,
        0.2,
    );
    assert_eq!(refusals(&game), 0);
}

#[test]
fn a_state_past_a_limit_or_the_games_test_is_put_back() {
    let limits = ClientAuthority::with(|limits| {
        (limits.max_speed, limits.max_distance) = (5.0, 2.0);
        limits.check = |_, _, state| state.position.z < 1.0;
    });
    let cheats: [fn(&mut Game, Entity); 3] = [
        |game, body| game.shove(CLIENT, body, Vec3::X * 20.0),
        |game, body| game.edit::<Transform>(CLIENT, body, |pose| pose.translation.x += 3.0),
        |game, body| game.edit::<Transform>(CLIENT, body, |pose| pose.translation.z += 1.5),
    ];
    for cheat in cheats {
        let (mut game, body) = lending(Prop::Crate, limits);
        cheat(&mut game, body);
        game.run(2.0);
        assert_eq!(refusals(&game), 1);
        assert_near(game.position(body), Vec3::Y * 0.5, 0.01);
        game.assert_matches(body);
        game.shove(CLIENT, body, Vec3::X * 4.0);
        game.run(2.0);
        assert!(game.position(body).x > 0.5);
    }
}

#[test]
fn many_short_jumps_are_no_faster_than_the_top_speed() {
    let (mut game, body) = lending(
        Prop::Balloon,
        ClientAuthority::with(|limits| (limits.max_speed, limits.max_distance) = (5.0, 2.0)),
    );
    for _ in 0..120 {
        game.edit::<Transform>(CLIENT, body, |pose| pose.translation.x += 1.0);
        game.step();
    }
    assert!(game.position(body).x < 12.5 && refusals(&game) > 0);
}

#[test]
fn a_client_cannot_move_what_it_was_not_lent() {
    let (mut game, body) = lending(Prop::Crate, default());
    game.set_link(0, Link::DEAD);
    game.actor_mut(SERVER, body).remove::<ClientAuthority>();
    game.tamper(0, bevy_replicon_actors::testing::Direction::Down, |_, _| {
        Vec::new()
    });
    game.set_link(0, Link::TYPICAL);
    game.shove(CLIENT, body, Vec3::X * 5.0);
    game.run(1.0);
    assert!(game.capsule(CLIENT, body).x > 1.0);
    assert_near(game.position(body), Vec3::Y * 0.5, 0.01);
}
