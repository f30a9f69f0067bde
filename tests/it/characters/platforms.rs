//! Characters on ground that moves.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

under_each_correction!(a_player_stands_and_jumps_on_a_turning_rising_deck);

const WATCHER: Peer = Peer::Client(1);

#[derive(Component, Serialize, Deserialize)]
struct Deck;

#[derive(Component)]
struct Turning(f32);

fn turn(time: Res<Time>, mut decks: Query<(&mut Transform, &Turning)>) {
    for (mut deck, turning) in &mut decks {
        deck.rotate_y(turning.0 * time.delta_secs());
    }
}

/// A player who stands 3 m from the middle of a deck, and a second client.
fn on_deck(correction: Correction) -> (Game, Entity, Entity) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        app.insert_resource(correction)
            .replicate::<Deck>()
            .add_systems(FixedUpdate, turn.before(ActorSystems::Correct))
            .add_observer(|add: On<Add, Deck>, mut commands: Commands| {
                commands.entity(add.entity).insert((
                    RigidBody::KinematicPositionBased,
                    Collider::cuboid(6.0, 0.25, 6.0),
                ));
            });
    });
    game.join();
    let deck = game.spawn_with(Prop::Marker, Vec3::Y, Deck);
    let player = game.spawn_walker(vec3(3.0, 1.25, 0.0), ());
    game.possess(CLIENT, player);
    (game, deck, player)
}

fn drawn_on(game: &Game, peer: Peer, deck: Entity, player: Entity) -> Vec3 {
    let deck = game.mesh(peer, deck);
    deck.rotation.inverse() * (game.mesh(peer, player).translation - deck.translation)
}

#[track_caller]
fn assert_stays(game: &mut Game, deck: Entity, player: Entity, place: Vec3) {
    for _ in 0..300 {
        game.step();
        for peer in [SERVER, CLIENT, WATCHER] {
            let at = drawn_on(game, peer, deck, player);
            assert!(at.distance(place) < 0.02, "{peer:?}: {at}, not {place}");
        }
    }
}

fn a_player_stands_and_jumps_on_a_turning_rising_deck(correction: Correction) {
    let (mut game, deck, player) = on_deck(correction);
    let place = drawn_on(&game, SERVER, deck, player);
    game.actor_mut(SERVER, deck)
        .insert((Turning(0.5), Glide(Vec3::Y * 0.5)));
    game.run(1.5);
    assert_stays(&mut game, deck, player, place);
    assert_eq!(game.motion(SERVER, player).base, Some(deck));

    game.jump(CLIENT, player);
    game.run(0.6);
    assert!(drawn_on(&game, SERVER, deck, player).y > place.y + 1.0);
    game.run(2.0);

    // It leaves along the tangent, with the deck's speed.
    let landed = drawn_on(&game, SERVER, deck, player);
    assert_near(landed, place, 0.6);
    assert_stays(&mut game, deck, player, landed);
}

#[test]
fn a_player_walks_across_a_sinking_deck_and_off_it_with_its_speed() {
    let (mut game, deck, player) = on_deck(Correction::Predict);
    game.actor_mut(SERVER, deck).insert(Glide(Vec3::Y * 3.0));
    game.run(3.0);
    game.actor_mut(SERVER, deck)
        .insert(Glide(vec3(0.0, -1.0, 4.0)));
    game.run(1.0);

    game.walk(CLIENT, player, Vec3::X);
    game.run_until(2.0, "it steps off", |game| {
        game.motion(SERVER, player).mode == MovementMode::Falling
    });

    assert!(game.position(player).x > 6.0, "{}", game.position(player));
    let velocity = game.motion(SERVER, player).velocity;
    assert_near(velocity, vec3(6.0, -1.0, 4.0), 0.5);
}

#[test]
fn a_player_keeps_its_place_on_a_lift_through_each_of_the_lifts_corrections() {
    let mut game = Game::new(Link::BAD);
    let lift = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    game.actor_mut(SERVER, lift)
        .get_mut::<Transform>()
        .unwrap()
        .scale = vec3(3.0, 0.2, 3.0);
    let player = game.spawn_player(Vec3::Y * 2.5, ());
    game.run(2.0);
    let height = |game: &Game| {
        let [rider, deck] =
            [player, lift].map(|actor| game.get::<Transform>(CLIENT, actor).translation);
        rider - deck
    };
    let place = height(&game);
    for tick in 0..600u16 {
        let speed = 2.0 * (f32::from(tick) / 30.0).sin();
        game.actor_mut(SERVER, lift).insert(Glide(Vec3::Y * speed));
        game.step();
        assert_near(height(&game), place, 0.01);
    }
}

#[test]
fn a_moving_wall_shoves_a_standing_player_along() {
    let mut game = Game::new(Link::TYPICAL);
    let player = game.spawn_walker(Vec3::ZERO, ());
    game.possess(CLIENT, player);
    let wall = game.spawn_with(Prop::Paddle, vec3(-3.0, 0.9, 0.0), Glide(Vec3::X * 2.0));
    game.run(3.0);
    game.actor_mut(SERVER, wall).remove::<Glide>();
    game.run(2.0);

    assert_near(game.position(player), vec3(3.9, STANDING, 0.0), 0.1);
    game.assert_all_match(&[player, wall]);
}

#[test]
fn a_player_is_carried_by_a_dynamic_body() {
    let mut game = Game::new(Link::TYPICAL);
    let raft = game.spawn(Prop::Crate, Vec3::Y * 0.5);
    let player = game.spawn_walker(Vec3::Y, ());
    game.possess(CLIENT, player);

    game.shove(SERVER, raft, Vec3::X * 4.0);
    game.settle(&[raft]);
    game.run(1.0);

    assert!(game.position(raft).x > 1.0);
    assert_near(
        game.position(player),
        game.position(raft) + Vec3::Y * (0.5 + STANDING),
        0.1,
    );
    game.assert_all_match(&[player, raft]);
}

#[test]
fn a_player_rides_attached_and_leaves_with_the_velocity_given() {
    let mut game = Game::new(Link::TYPICAL);
    let player = game.spawn_walker(Vec3::ZERO, ());
    game.possess(CLIENT, player);
    game.walk(CLIENT, player, Vec3::Z);
    game.run(0.5);
    let cart = game.spawn_with(Prop::Marker, Vec3::Y * 6.0, Glide(Vec3::X * 2.0));
    game.actor_mut(SERVER, player)
        .attach(cart, AttachPose::Snap);
    game.run(2.0);
    let [seat, rider] = [cart, player].map(|actor| game.mesh(CLIENT, actor).translation);
    assert_near(rider, seat, 0.005);
    for peer in [SERVER, CLIENT] {
        assert_eq!(game.motion(peer, player).velocity, Vec3::ZERO);
    }

    game.walk(CLIENT, player, Vec3::ZERO);
    game.run(0.5);
    game.actor_mut(SERVER, player)
        .detach(Velocity::linear(Vec3::NEG_Z * 5.0));
    game.run(0.5);
    for peer in [SERVER, CLIENT] {
        assert_near(
            game.motion(peer, player).velocity.with_y(0.0),
            Vec3::NEG_Z * 5.0,
            0.1,
        );
    }
    game.run(2.5);
    assert!((game.position(player).y - STANDING).abs() < 0.005);
    game.assert_matches(player);
}

#[test]
fn a_character_whose_body_is_disabled_is_left_behind_by_its_deck() {
    let (mut game, deck, player) = on_deck(Correction::Predict);
    game.actor_mut(SERVER, player).insert(RigidBodyDisabled);
    game.run(1.0);

    game.actor_mut(SERVER, deck).insert(Glide(Vec3::Z));
    game.run(2.0);

    for peer in [CLIENT, WATCHER] {
        game.assert_matches_on(peer, player);
    }
}
