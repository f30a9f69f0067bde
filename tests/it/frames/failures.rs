//! Each mistake has a defined result, and one message.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use super::PEERS;
use crate::support::*;

under_each_correction!(
    a_child_waits_for_a_parent_that_arrives_late,
    a_parent_that_never_arrives_is_reported_once,
    a_socket_that_never_loads_is_reported_once,
    despawning_a_parent_lets_go_of_what_it_carried,
    despawning_a_socket_leaves_its_rider_on_the_parent,
    a_cycle_of_attachments_is_refused,
    a_cycle_of_plain_children_is_broken,
);

/// Hides an actor's spawn from every client, since the game does not call `keep_movement_visible`.
#[derive(Component)]
#[component(immutable)]
struct Secret;

#[derive(Component)]
#[component(immutable)]
struct Cleared;

impl VisibilityFilter for Secret {
    type ClientComponent = Cleared;
    type Scope = AllExcept<SingleComponent<Prop>>;

    fn is_visible(&self, _: Entity, cleared: Option<&Cleared>) -> bool {
        cleared.is_some()
    }
}

/// A game, a knight that its client cannot follow, and a sword in the knight's hand.
fn hidden_knight(correction: Correction) -> (Game, Entity, Entity) {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        app.insert_resource(correction)
            .add_visibility_filter::<Secret>();
    });
    let knight = game.spawn_with(Prop::Paddle, vec3(10.0, 2.0, 0.0), Secret);
    game.grow_hand(SERVER, knight, Transform::from_xyz(1.0, 1.0, 0.0));
    let sword = game.spawn(Prop::Crate, Vec3::Y * 5.0);
    game.actor_mut(SERVER, sword)
        .attach_to_socket(knight, "hand", AttachPose::Snap);
    (game, knight, sword)
}

fn a_child_waits_for_a_parent_that_arrives_late(correction: Correction) {
    let (mut game, knight, sword) = hidden_knight(correction);

    game.run(1.0);
    game.grow_hand(CLIENT, knight, Transform::from_xyz(1.0, 1.0, 0.0));

    // It may lose sight of the parent again, too.
    for _ in 0..2 {
        game.run(2.0);
        assert!(game.actor(CLIENT, sword).contains::<AwaitingParent>());
        assert!(game.mesh(CLIENT, sword).translation.y < -1000.0);
        game.take_trail(CLIENT, sword);

        game.actor_mut(SERVER, knight).remove::<Secret>();
        game.run(1.0);

        assert!(!game.actor(CLIENT, sword).contains::<AwaitingParent>());
        game.assert_drawn_alike(CLIENT, sword);
        for drawn in game.take_trail(CLIENT, sword).drawn {
            let at = drawn.translation;
            assert!(
                at.y < -99_000.0 || at.distance(game.position(knight)) < 1.5,
                "{at}"
            );
        }
        game.actor_mut(SERVER, knight).insert(Secret);
    }
    game.assert_messages(CLIENT, &[]);
}

fn a_parent_that_never_arrives_is_reported_once(correction: Correction) {
    let (mut game, _, sword) = hidden_knight(correction);

    game.run(30.0);
    game.assert_messages(CLIENT, &["has not reached this client"]);
    game.assert_messages(SERVER, &["keep_movement_visible"]);

    game.actor_mut(SERVER, sword).detach(Velocity::zero());
    game.settle(&[sword]);
    game.assert_matches(sword);
}

fn a_socket_that_never_loads_is_reported_once(correction: Correction) {
    let (mut game, knight, sword) = hidden_knight(correction);
    game.actor_mut(SERVER, knight).remove::<Secret>();

    game.run(4.5);
    game.assert_messages(CLIENT, &[]);
    game.run(1.5);
    game.assert_messages(CLIENT, &["\"hand\""]);
    game.run(25.0);

    game.assert_messages(CLIENT, &["\"hand\""]);
    game.assert_messages(SERVER, &[]);
    assert_same_pose(game.mesh(CLIENT, sword), game.mesh(CLIENT, knight));
}

fn despawning_a_parent_lets_go_of_what_it_carried(correction: Correction) {
    let (mut game, knight, sword) = hidden_knight(correction);
    game.actor_mut(SERVER, knight).remove::<Secret>();
    let plume = game.spawn_attached(Prop::Marker, knight, Vec3::Y * 3.0);
    let shield = game.spawn(Prop::Crate, vec3(8.0, 2.0, 0.0));
    game.actor_mut(SERVER, shield).weld(knight);
    game.run(1.0);

    game.actor_mut(SERVER, knight).despawn();
    game.settle(&[sword, shield]);

    assert_near(game.position(sword), vec3(11.0, 0.5, 0.0), 0.05);
    assert_near(game.position(shield), vec3(8.0, 0.5, 0.0), 0.05);
    assert_near(game.position(plume), vec3(10.0, 5.0, 0.0), 0.001);
    game.assert_all_match(&[sword, shield, plume]);
    for peer in PEERS {
        game.assert_messages(peer, &[]);
    }
}

fn despawning_a_socket_leaves_its_rider_on_the_parent(correction: Correction) {
    let (mut game, knight, sword) = hidden_knight(correction);
    game.run(1.0);

    let hand = game.get::<ChildOf>(SERVER, sword).parent();
    game.actor_mut(SERVER, hand).despawn();
    game.run(1.0);

    assert_same_pose(game.mesh(SERVER, sword), game.mesh(SERVER, knight));
}

fn a_cycle_of_attachments_is_refused(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let first = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    let second = game.spawn_attached(Prop::Crate, first, Vec3::X * 2.0);
    let third = game.spawn_attached(Prop::Crate, second, Vec3::X * 2.0);

    game.actor_mut(SERVER, first)
        .attach(third, AttachPose::Snap);
    game.run(1.0);

    game.assert_messages(SERVER, &["is carried by it"]);
    game.assert_messages(CLIENT, &[]);
    assert_near(
        game.mesh(CLIENT, third).translation,
        vec3(4.0, 2.0, 0.0),
        0.01,
    );
}

fn a_cycle_of_plain_children_is_broken(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let first = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    let second = game.spawn_with(Prop::Paddle, Vec3::X * 2.0, ChildOf(first));
    game.run(1.0);

    game.actor_mut(SERVER, first).insert(ChildOf(second));
    game.run(1.0);

    game.assert_messages(SERVER, &["its own descendant"]);
    assert_near(
        game.mesh(CLIENT, second).translation,
        vec3(2.0, 2.0, 0.0),
        0.01,
    );
}

#[test]
fn a_parent_must_be_an_actor() {
    let mut game = Game::new(Link::TYPICAL);
    let scenery = game.spawn_local(SERVER, Prop::Paddle, Vec3::Y * 5.0);
    let actor = game.spawn_resting_crate();

    game.actor_mut(SERVER, actor)
        .attach(scenery, AttachPose::Snap);

    game.assert_quiet_for(1.0, &[actor]);
    game.assert_messages(SERVER, &["Only an actor can be a parent"]);
}

#[test]
fn what_is_no_longer_an_actor_is_not_welded() {
    let mut game = Game::new(Link::TYPICAL);
    let root = game.spawn_resting_crate();
    let piece = game.spawn(Prop::Paddle, Vec3::Y * 5.0);
    game.run(1.0);
    game.actor_mut(SERVER, piece).remove::<NetActor>();
    game.run(1.0);

    game.actor_mut(SERVER, piece).weld(root);

    assert!(!game.actor(SERVER, piece).contains::<Attachment>());
    game.assert_quiet_for(1.0, &[root]);
    game.assert_messages(SERVER, &["it has no `NetActor`"]);
}

#[test]
fn a_client_cannot_attach() {
    let mut game = Game::new(Link::TYPICAL);
    let parent = game.spawn(Prop::Paddle, Vec3::Y * 5.0);
    let actor = game.spawn_resting_crate();

    let parent = game.actor(CLIENT, parent).id();
    game.actor_mut(CLIENT, actor)
        .attach(parent, AttachPose::Snap);

    game.assert_quiet_for(1.0, &[actor]);
    game.assert_messages(CLIENT, &["Call it on the server"]);
}

#[test]
fn reconnecting_leaves_nothing_attached_or_jointed_behind() {
    let mut game = Game::new(Link::TYPICAL);
    let wall = game.spawn_local(SERVER, Prop::Paddle, Vec3::Y * 5.0);
    let rope = ImpulseJoint::new(wall, RopeJointBuilder::new(3.0));
    let root = game.spawn_with(Prop::Crate, Vec3::Y * 2.0, rope);
    let flag = game.spawn_attached(Prop::Crate, root, Vec3::X * 2.0);
    let piece = game.spawn(Prop::Crate, Vec3::Y);
    game.actor_mut(SERVER, piece).weld(root);
    game.run(1.0);
    let entities = game.count::<Transform>(CLIENT);

    game.disconnect(0);
    game.run(0.5);
    assert_eq!(game.count::<RigidBody>(CLIENT), 1, "only the floor is left");
    game.connect(0);
    game.settle(&[root]);
    game.run(1.0);

    assert_eq!(game.count::<Transform>(CLIENT), entities);
    for actor in [root, flag, piece] {
        game.assert_drawn_alike(CLIENT, actor);
    }
}
