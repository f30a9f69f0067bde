//! Giving actors, taking them back and handing them on.

use bevy_replicon_actors::testing::Peer;

use super::*;

const SECOND: Peer = Peer::Client(1);

#[track_caller]
fn assert_controller(game: &Game, actor: Entity, controller: Option<Peer>) {
    for peer in [SERVER, CLIENT, SECOND] {
        let is_ours = controller == Some(peer);
        let role = match peer {
            SERVER => NetRole::Authority,
            _ if is_ours => NetRole::AutonomousProxy,
            _ => NetRole::SimulatedProxy,
        };
        assert_eq!(*game.get::<NetRole>(peer, actor), role);
        assert_eq!(
            game.actor(peer, actor).contains::<LocallyControlled>(),
            is_ours
        );
    }
}

#[test]
fn a_character_is_handed_on_and_taken_back_and_obeys_only_its_player() {
    let (mut game, actor) = playing(Link::TYPICAL);
    game.join();
    let turns = [
        (CLIENT, Vec3::X),
        (SECOND, Vec3::Z),
        (SERVER, Vec3::NEG_X),
        (CLIENT, Vec3::NEG_Z),
    ];
    for (peer, way) in turns {
        game.possess(peer, actor);
        assert_controller(&game, actor, Some(peer));
        assert_eq!(game.motion(SERVER, actor).velocity, Vec3::ZERO);

        for other in [CLIENT, SECOND] {
            game.walk(other, actor, -way);
        }
        game.walk(peer, actor, way);
        game.run(1.0);
        for seen_by in [SERVER, CLIENT, SECOND] {
            assert_near(game.motion(seen_by, actor).velocity, way * 6.0, 0.1);
        }
        for other in [CLIENT, SECOND].into_iter().filter(|&other| other != peer) {
            game.walk(other, actor, Vec3::ZERO);
        }
    }

    game.actor_mut(SERVER, actor).remove::<ControlledBy>();
    game.run(2.5);
    assert_controller(&game, actor, None);
    game.assert_matches(actor);
    game.assert_quiet_for(1.0, &[actor]);
}

#[test]
fn a_character_stops_and_is_nobodys_when_its_player_leaves() {
    let (mut game, actor) = playing(Link::TYPICAL);
    game.walk(CLIENT, actor, Vec3::X);
    game.run(1.0);
    game.disconnect(0);
    game.run(1.0);
    assert!(!game.actor(SERVER, actor).contains::<ControlledBy>());
    assert_eq!(game.motion(SERVER, actor).velocity, Vec3::ZERO);
}

#[test]
fn a_character_can_be_given_as_its_player_connects() {
    let mut game = Game::unjoined(Link::BAD, Correction::Predict);
    game.add_client();
    let owner = game.player_at(CLIENT);
    let actor = game.spawn_walker(Vec3::ZERO, owner);
    game.run(2.0);
    game.walk(CLIENT, actor, Vec3::X);
    game.run(1.5);
    assert_near(game.motion(SERVER, actor).velocity, Vec3::X * 6.0, 0.01);
}

#[test]
fn one_client_drives_several_actors_with_several_inputs() {
    let (mut game, first) = playing(Link::TYPICAL);
    let second = game.spawn_walker(Vec3::Z * 3.0, ());
    game.possess(CLIENT, second);

    game.edit::<Orders>(CLIENT, first, |orders| orders.throttle = 0.5);
    game.walk(CLIENT, first, Vec3::NEG_Z);
    game.walk(CLIENT, second, Vec3::X);
    game.run(1.0);

    assert_eq!(game.get::<Orders>(SERVER, first).throttle, 0.5);
    assert_near(game.motion(SERVER, first).velocity, Vec3::Z * -6.0, 0.01);
    assert_near(game.motion(SERVER, second).velocity, Vec3::X * 6.0, 0.01);
}

#[test]
fn a_plain_actor_is_left_to_the_client_that_controls_it() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn(Prop::Marker, Vec3::ZERO);
    game.possess(CLIENT, actor);

    game.actor_mut(SERVER, actor).insert(Glide(Vec3::X));
    game.run(2.0);
    assert!(
        game.get::<ReplicatedMovement>(CLIENT, actor)
            .state()
            .position
            .x
            > 0.0
    );
    assert_eq!(game.capsule(CLIENT, actor), Vec3::ZERO);

    game.actor_mut(SERVER, actor)
        .remove::<(Glide, ControlledBy)>();
    game.run(2.0);
    game.assert_matches(actor);
}
