//! Actors that rest for so long that their ticks would wrap, and look like the future.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link, testing::Peer, testing::STEP};
use serde::{Deserialize, Serialize};

use crate::support::{CLIENT, Game, Prop, SERVER, assert_near, filter, under_each_correction};

under_each_correction!(
    a_joiner_follows_what_has_rested_for_over_a_year,
    a_client_that_stays_for_years_follows_what_has_rested,
);

/// About 420 days.
const OVER_HALF: u32 = (1 << 31) + (1 << 25);

#[derive(Component, Serialize, Deserialize)]
struct Secret(u8);

/// Moves the clocks of these peers on, as if nothing had happened for this many ticks.
fn skip(game: &mut Game, peers: &[Peer], ticks: u32) {
    for &peer in peers {
        let world = game.app(peer).world_mut();
        world.resource_mut::<Time<Real>>().advance_by(STEP * ticks);
        world
            .resource_mut::<Time<Virtual>>()
            .advance_by(STEP * ticks);
        world.resource_mut::<Time<Fixed>>().advance_by(STEP * ticks);
        let tick = world.resource::<ActorClock>().tick().get();
        world.insert_resource(ActorClock::starting_at(Tick::new(tick.wrapping_add(ticks))));
    }
    game.run(0.5);
}

/// A body that has fallen, one with a secret, a plain actor that has moved, and a character.
fn resting_world(correction: Correction) -> (Game, [Entity; 4]) {
    let mut game = Game::from_scratch(Link::TYPICAL, move |app, _| {
        app.add_plugins(RepliconPlugins);
        crate::support::add_game(app);
        app.insert_resource(correction)
            .replicate_with_movement::<Secret>()
            .send_to_owner_only::<Secret>();
    });
    let actors = [
        game.spawn(Prop::Crate, vec3(0.0, 2.0, 0.0)),
        game.spawn_with(Prop::Crate, vec3(0.0, 2.0, 4.0), Secret(1)),
        game.spawn(Prop::Paddle, vec3(0.0, 2.0, 8.0)),
        game.spawn_walker(Vec3::Z * 12.0, ()),
    ];
    game.settle(&actors[..2]);
    (game, actors)
}

/// Moves each actor of a `resting_world`, and asserts that the client draws it where it comes to rest.
#[track_caller]
fn assert_follows(game: &mut Game, actors: [Entity; 4]) {
    let before = actors.map(|actor| game.position(actor));
    for &body in &actors[..2] {
        game.shove(SERVER, body, vec3(2.0, 4.0, 0.0));
    }
    game.edit::<Transform>(SERVER, actors[2], |at| at.translation.x += 1.0);
    game.walk(SERVER, actors[3], Vec3::X);
    game.run(0.5);
    game.walk(SERVER, actors[3], Vec3::ZERO);
    game.settle(&actors[..2]);

    for (actor, before) in actors.into_iter().zip(before) {
        assert!(game.position(actor).distance(before) > 0.9);
        game.assert_matches(actor);
    }
    game.assert_messages(SERVER, &[]);
    game.assert_messages(CLIENT, &[]);
}

fn a_joiner_follows_what_has_rested_for_over_a_year(correction: Correction) {
    let (mut game, actors) = resting_world(correction);
    skip(&mut game, &[SERVER], OVER_HALF);
    game.join();

    game.assert_all_match(&actors);
    assert_follows(&mut game, actors);
}

fn a_client_that_stays_for_years_follows_what_has_rested(correction: Correction) {
    let (mut game, actors) = resting_world(correction);
    game.join();
    assert_follows(&mut game, actors);
    let places = actors.map(|actor| game.take_trail(CLIENT, actor).drawn.pop().unwrap());

    for _ in 0..11 {
        skip(&mut game, &[SERVER, CLIENT], 1 << 28);
    }

    for (actor, place) in actors.into_iter().zip(places) {
        for drawn in game.take_trail(CLIENT, actor).drawn {
            assert_near(drawn.translation, place.translation, 0.005);
        }
    }
    game.assert_quiet_for(1.0, &actors);
    assert_follows(&mut game, actors);
}

#[test]
fn an_actor_that_is_withheld_for_years_stays_in_place_and_then_follows() {
    filter!(Fog, Entity, AlwaysPresent);

    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.add_visibility_filter::<Fog>();
    });
    let actor = game.spawn(Prop::Marker, Vec3::Y);
    game.run(0.5);
    game.edit::<Transform>(SERVER, actor, |at| at.translation.x += 1.0);
    game.run(1.0);
    game.actor_mut(SERVER, actor).insert(Fog);
    game.run(1.0);

    for _ in 0..11 {
        skip(&mut game, &[SERVER, CLIENT], 1 << 28);
        game.assert_matches(actor);
    }
    game.edit::<Transform>(SERVER, actor, |at| at.translation.x += 1.0);
    game.actor_mut(SERVER, actor).remove::<Fog>();
    game.run(1.5);

    game.assert_matches(actor);
}
