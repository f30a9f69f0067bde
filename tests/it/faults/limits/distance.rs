//! Actors at the edge of what the wire can place, and those that it cannot place at all.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::{CLIENT, Game, Prop, SERVER, assert_near};

const EDGE: f32 = 200_000.0;
const FAR: Vec3 = vec3(EDGE + 0.1, 5.0, 0.0);
const NEAR: Vec3 = vec3(3.0, 5.0, 0.0);

fn boundless() -> Game {
    Game::with(Link::TYPICAL, |app, _| {
        app.insert_resource(RelevancySettings::EVERYTHING);
    })
}

#[test]
fn an_actor_is_followed_to_the_edge_of_each_axis_and_stays_there() {
    let mut game = boundless();
    let ways = Vec::from_iter(Vec3::AXES.into_iter().flat_map(|axis| [axis, -axis]));
    let actors = Vec::from_iter(ways.iter().map(|&way| game.spawn(Prop::Marker, way)));

    for (distance, messages) in [(EDGE, &[][..]), (EDGE + 0.1, &["200000 m from zero"])] {
        game.run(0.5);
        for (&actor, &way) in actors.iter().zip(&ways) {
            game.actor_mut(SERVER, actor)
                .teleport(way * distance, Quat::IDENTITY);
        }
        game.run(1.0);

        for (&actor, &way) in actors.iter().zip(&ways) {
            assert_near(game.mesh(CLIENT, actor).translation, way * EDGE, 0.02);
        }
        game.assert_messages(SERVER, messages);
    }
}

#[test]
fn an_actor_born_at_the_edge_arrives() {
    let mut game = boundless();
    let actor = game.spawn(Prop::Paddle, FAR.with_x(EDGE));
    game.run(0.5);

    game.assert_matches(actor);
    game.assert_messages(SERVER, &[]);
}

#[test]
fn an_actor_born_with_no_place_waits_with_its_load_until_it_has_one() {
    for (prop, at, message) in [
        (Prop::Paddle, FAR, "200000 m from zero"),
        (Prop::Balloon, FAR, "200000 m from zero"),
        (Prop::Marker, Vec3::NAN, "not finite"),
    ] {
        let mut game = boundless();
        let actor = game.spawn(prop, at);
        let load = game.spawn_with(Prop::Marker, Vec3::Y * 2.0, ChildOf(actor));
        game.run(0.5);
        let joiner = game.join();

        for peer in [CLIENT, joiner] {
            assert_eq!(game.count::<Prop>(peer), 0, "{prop:?}");
        }

        game.actor_mut(SERVER, actor).teleport(NEAR, Quat::IDENTITY);
        game.run(1.0);

        for peer in [CLIENT, joiner] {
            for (actor, place) in [(actor, NEAR), (load, NEAR + Vec3::Y * 2.0)] {
                let drawn = game.take_trail(peer, actor).drawn;
                assert_near(drawn.last().unwrap().translation, place, 0.005);
                assert!(drawn.iter().all(|pose| pose.translation.length() > 1.0));
            }
            game.assert_messages(peer, &[]);
        }
        game.assert_messages(SERVER, &[message]);
    }
}

#[test]
fn an_actor_born_with_no_velocity_arrives_once_that_is_mended() {
    let mut game = boundless();
    let actor = game.spawn_with(Prop::Marker, NEAR, Velocity::linear(Vec3::NAN));
    game.run(0.5);
    assert_eq!(game.find(CLIENT, actor), None);

    game.shove(SERVER, actor, Vec3::ZERO);
    game.run(0.5);

    game.assert_matches(actor);
    game.assert_messages(SERVER, &["not finite"]);
}

#[test]
fn an_actor_that_leaves_the_pool_too_far_away_is_not_shown_where_it_was() {
    use bevy::ecs::entity_disabling::Disabled;

    let mut game = boundless();
    let actor = game.spawn(Prop::Marker, NEAR);
    game.run(0.5);
    game.actor_mut(SERVER, actor).insert(Disabled);
    game.run(0.5);

    game.actor_mut(SERVER, actor)
        .insert(Transform::from_translation(FAR))
        .remove::<Disabled>();
    game.run(1.5);
    let proxy = game.find(CLIENT, actor);
    assert!(proxy.is_none_or(|_| game.actor(CLIENT, actor).contains::<ActorAbsent>()));

    game.actor_mut(SERVER, actor)
        .teleport(NEAR * 2.0, Quat::IDENTITY);
    game.run(1.0);
    game.assert_matches(actor);
}
