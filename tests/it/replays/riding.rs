//! Bodies that ride a moving actor.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use crate::support::*;

under_each_correction!(
    riders_that_stay_put_cost_nothing,
    a_rider_keeps_its_place_on_a_moving_and_turning_deck,
    a_stack_rides_a_turning_deck_as_one,
    a_body_gets_on_and_off_a_deck_without_a_jump,
);

/// Turns an actor about the vertical, in radians a second.
#[derive(Component)]
pub struct Spin(pub f32);

pub fn add_spin(app: &mut App) {
    let spin = |time: Res<Time>, mut actors: Query<(&mut Transform, &Spin)>| {
        for (mut transform, spin) in &mut actors {
            transform.rotate_y(spin.0 * time.delta_secs());
        }
    };
    app.add_systems(FixedUpdate, spin.before(PhysicsSet::SyncBackend));
}

/// A game with a deck 8 m square, whose top is at a height of 3 m, going round in a circle.
fn game_with_deck(correction: Correction) -> (Game, Entity) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    add_spin(game.server());
    let deck = game.spawn(Prop::Paddle, Vec3::Y * 2.5);
    game.equip(deck, Collider::cuboid(4.0, 0.5, 4.0));
    game.actor_mut(SERVER, deck)
        .insert((Glide(Vec3::X * 2.0), Orbit(0.3), Spin(0.4)));
    game.run(1.0);
    (game, deck)
}

/// Sets a crate down at a place relative to the deck's centre, moving with it.
fn load(game: &mut Game, deck: Entity, at: Vec3) -> Entity {
    let velocity = Velocity::linear(game.get::<Glide>(SERVER, deck).0);
    game.spawn_with(Prop::Crate, game.position(deck) + at, velocity)
}

fn frame_of(game: &Game, actor: Entity) -> Option<Entity> {
    game.get::<ReplicatedMovement>(CLIENT, actor).frame
}

/// Where a peer draws a rider on the deck.
fn place(game: &Game, peer: Peer, deck: Entity, rider: Entity) -> Vec3 {
    let (deck, rider) = (game.mesh(peer, deck), game.mesh(peer, rider));
    deck.rotation.inverse() * (rider.translation - deck.translation)
}

/// Asserts that for ten seconds the riders are drawn at their places on the deck, and returns how
/// many states arrived for them.
#[track_caller]
fn ride(game: &mut Game, deck: Entity, riders: &[Entity]) -> usize {
    let newest = |game: &Game, rider| game.get::<ReplicatedMovement>(CLIENT, rider).tick;
    let mut ticks: Vec<_> = riders.iter().map(|&rider| newest(game, rider)).collect();
    let mut records = 0;
    for frame in 0..600 {
        game.step();
        for (&rider, tick) in riders.iter().zip(&mut ticks) {
            let gap = place(game, CLIENT, deck, rider).distance(place(game, SERVER, deck, rider));
            assert!(gap < 0.02, "{gap} m off on frame {frame}");
            assert_eq!(frame_of(game, rider), game.find(CLIENT, deck));
            records += usize::from(*tick != newest(game, rider));
            *tick = newest(game, rider);
        }
    }
    records
}

fn riders_that_stay_put_cost_nothing(correction: Correction) {
    let (mut game, deck) = game_with_deck(correction);
    game.actor_mut(SERVER, deck).remove::<Spin>();
    let stack = [1.0, 2.0, 3.0].map(|y| load(&mut game, deck, vec3(2.0, y, 0.0)));
    game.run(5.0);

    assert_eq!(ride(&mut game, deck, &stack), 0);
}

fn a_rider_keeps_its_place_on_a_moving_and_turning_deck(correction: Correction) {
    let (mut game, deck) = game_with_deck(correction);
    let rider = load(&mut game, deck, vec3(2.0, 1.0, 0.0));
    game.run(4.0);
    let start = place(&game, SERVER, deck, rider);

    let records = ride(&mut game, deck, &[rider]);

    // Rapier itself lets it creep outwards a little, and only that is sent, 4 mm at a time.
    let crept = place(&game, SERVER, deck, rider).distance(start);
    assert!(crept < 0.03, "it crept by {crept} m");
    assert!(records as f32 <= crept / 0.003 + 1.0, "{records} records");
}

fn a_stack_rides_a_turning_deck_as_one(correction: Correction) {
    let (mut game, deck) = game_with_deck(correction);
    let stack = [1.0, 2.0, 3.0].map(|y| load(&mut game, deck, vec3(0.5, y, 0.0)));
    game.run(5.0);

    assert!(ride(&mut game, deck, &stack) <= 2 * stack.len());
}

fn a_body_gets_on_and_off_a_deck_without_a_jump(correction: Correction) {
    let (mut game, deck) = game_with_deck(correction);
    let rider = load(&mut game, deck, vec3(1.0, 3.0, 0.0));
    game.run(0.3);
    assert_eq!(frame_of(&game, rider), None);
    game.take_trail(CLIENT, rider);
    game.run(3.0);
    assert_eq!(frame_of(&game, rider), game.find(CLIENT, deck));
    // It lands at 6 m/s, which is 0.1 m a frame.
    assert_no_jump(&game.take_trail(CLIENT, rider).drawn, 0.16);

    game.shove(SERVER, rider, vec3(-7.0, 4.0, 0.0));
    game.settle(&[rider]);

    assert_eq!(frame_of(&game, rider), None);
    assert!(game.position(rider).y < 1.0);
    game.assert_matches(rider);
    assert_no_jump(&game.take_trail(CLIENT, rider).drawn, 0.45);
}

#[test]
fn a_rider_comes_to_rest_when_its_deck_does() {
    let (mut game, deck) = game_with_deck(Correction::Predict);
    let rider = load(&mut game, deck, vec3(1.0, 1.0, 0.0));
    game.run(4.0);

    game.actor_mut(SERVER, deck).remove::<(Glide, Spin)>();
    game.settle(&[rider]);

    game.assert_all_match(&[deck, rider]);
    game.assert_quiet_for(3.0, &[deck, rider]);
}

#[test]
fn a_late_joiner_finds_a_rider_on_its_deck() {
    let (mut game, deck) = game_with_deck(Correction::Predict);
    let rider = load(&mut game, deck, vec3(0.0, 1.0, 0.0));
    game.run(8.0);

    let late = game.join();

    let [deck_at, rider_at] = [deck, rider].map(|actor| game.mesh(late, actor).translation);
    let place = game.position(rider) - game.position(deck);
    assert_near(rider_at - deck_at, place, 0.03);
}
