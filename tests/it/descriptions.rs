//! An actor's body replicates: whatever Rapier reads on its own entity.

mod bytes;
mod changes;
mod own_bodies;
mod random;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::*};

use crate::support::*;

/// Spawns an actor that has a body on the server alone.
fn spawn(game: &mut Game, at: Vec3, body: impl Bundle) -> Entity {
    let actor = (NetActor::default(), Transform::from_translation(at));
    game.server().world_mut().spawn(actor).insert(body).id()
}

fn ball() -> impl Bundle {
    (RigidBody::Dynamic, Collider::ball(0.5))
}

#[track_caller]
fn assert_same_body(game: &Game, peer: Peer, actor: Entity) {
    let [ours, theirs] = [SERVER, peer].map(|peer| body_of(game.actor(peer, actor)));
    assert_eq!(theirs, ours, "the body of {actor} differs on {peer:?}");
}

#[track_caller]
fn assert_silent(game: &Game) {
    game.assert_messages(SERVER, &[]);
    game.assert_messages(CLIENT, &[]);
}

#[test]
fn a_body_and_a_collider_on_the_server_alone_make_a_whole_ball() {
    let mut game = Game::new(Link::BAD);
    let actor = spawn(&mut game, Vec3::Y * 5.0, ball());

    game.run_until(3.0, "it arrives", |game| game.find(CLIENT, actor).is_some());
    assert_same_body(&game, CLIENT, actor);
    assert_eq!(game.get::<RigidBody>(CLIENT, actor), &RigidBody::Dynamic);
    game.settle(&[actor]);

    let drawn = game.get::<DrawnPose>(CLIENT, actor).translation;
    assert_near(drawn, Vec3::Y * 0.5, MATCH_METRES);
    assert_silent(&game);
}

#[test]
fn every_component_arrives_and_changes_and_goes() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = spawn(&mut game, Vec3::Y * 50.0, (ball(), every_property(1.0)));
    game.run(1.0);
    assert_same_body(&game, CLIENT, actor);

    game.actor_mut(SERVER, actor).insert(every_property(2.0));
    game.run(1.0);
    assert_same_body(&game, CLIENT, actor);

    game.edit::<Friction>(SERVER, actor, |own| own.coefficient = 0.01);
    game.run(1.0);
    assert_eq!(game.get::<Friction>(CLIENT, actor).coefficient, 0.01);

    game.actor_mut(SERVER, actor).remove::<EveryProperty>();
    game.run(1.0);
    let late = game.join();
    for peer in [CLIENT, late] {
        assert_same_body(&game, peer, actor);
    }
}

#[test]
fn every_kind_of_shape_arrives_with_its_scale() {
    let mut game = Game::new(Link::TYPICAL);
    let actors = Vec::from_iter((0..).zip(every_shape()).map(|(number, shape)| {
        let place = Transform::from_xyz(number as f32 * 5.0, -20.0, 0.0);
        let scale = Vec3::splat(1.0 + (number % 2) as f32);
        spawn(&mut game, Vec3::ZERO, (shape, place.with_scale(scale)))
    }));
    game.run(2.0);

    for actor in actors {
        assert_same_body(&game, CLIENT, actor);
    }
    assert_silent(&game);
}

#[test]
fn a_shape_past_the_limit_is_each_peers_to_build_and_the_rest_replicates() {
    let terrain =
        |side: usize| Collider::heightfield(vec![0.0; side * side], side, side, Vec3::ONE);
    let mut game = Game::new(Link::TYPICAL);
    let [small, large] = [57, 58].map(|side| {
        let body = (terrain(side), Friction::new(0.9));
        spawn(&mut game, Vec3::NEG_Y * 9.0, body)
    });
    game.run(2.0);

    assert_same_body(&game, CLIENT, small);
    assert!(!game.actor(CLIENT, large).contains::<Collider>());
    game.actor_mut(CLIENT, large).insert(terrain(58));
    game.run(3.0);
    assert_same_body(&game, CLIENT, large);
    assert_silent(&game);
}

#[test]
fn a_body_that_is_out_of_range_is_reported_and_not_sent() {
    let mut game = Game::new(Link::TYPICAL);
    let body = (RigidBody::Fixed, AdditionalSolverIterations(257));
    let actor = spawn(&mut game, Vec3::Y, body);
    game.run(1.0);

    assert!(!game.actor(CLIENT, actor).contains::<RigidBody>());
    game.assert_messages(SERVER, &["`AdditionalSolverIterations` is out of range"]);
}

#[test]
fn a_characters_extras_replicate_and_leave_its_capsule_to_prediction() {
    let mut game = Game::in_level(|_| {});
    let abilities = CharacterAbilities {
        crouch_height: Some(1.0),
        ..default()
    };
    let groups = CollisionGroups::new(Group::GROUP_3, Group::ALL);
    let player = game.spawn_player(Vec3::ZERO, (abilities, groups));
    game.hold(player, |actions| actions.crouch = true);
    game.run(2.0);
    assert_same_body(&game, CLIENT, player);

    game.actor_mut(SERVER, player)
        .insert(ColliderMassProperties::Mass(9.0));
    game.run(1.0);
    assert_same_body(&game, CLIENT, player);
    game.actor_mut(SERVER, player)
        .insert(ColliderMassProperties::Mass(80.0));
    game.run(1.0);
    assert_same_body(&game, CLIENT, player);
    game.assert_predicted();
    assert_silent(&game);
}
