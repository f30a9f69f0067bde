//! What is gathered for each kind of actor, and what a client does with it.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

const OFFSET: Vec3 = vec3(0.0, 0.0, 2.0);

fn game() -> Game {
    Game::correcting(Link::TYPICAL, Correction::Steer)
}

fn spawn_drifting(game: &mut Game) -> Entity {
    let (linear, angular) = (Vec3::X * 2.0, Vec3::Y);
    game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, Velocity { linear, angular })
}

/// A drifting body, and a piece that is welded into it.
fn spawn_welded(game: &mut Game) -> (Entity, Entity) {
    let root = spawn_drifting(game);
    let piece = game.spawn(Prop::Balloon, game.position(root) + OFFSET);
    game.actor_mut(SERVER, piece).weld(root);
    (root, piece)
}

#[test]
fn a_simulating_body_is_gathered_once_for_each_step() {
    let mut game = game();
    let actor = spawn_drifting(&mut game);
    game.run(1.0);

    let movement = *game.get::<ReplicatedMovement>(SERVER, actor);
    let body = game.body(SERVER, actor);
    assert!(movement.replicate_physics && !movement.asleep);
    assert_eq!(
        movement.tick,
        game.world(SERVER).resource::<ActorClock>().tick()
    );
    assert_eq!(movement.location, body.translation());
    assert_eq!(movement.rotation, *body.rotation());
    assert_eq!(movement.linear_velocity, body.linvel());
    assert_eq!(movement.angular_velocity, body.angvel());

    let changed = |game: &Game| {
        let actor = game.actor(SERVER, actor);
        actor
            .get_ref::<ReplicatedMovement>()
            .unwrap()
            .last_changed()
    };
    let gathered = changed(&game);
    let world = game.server().world_mut();
    world.resource_mut::<Time<Virtual>>().pause();
    game.run(0.1);
    assert_eq!(changed(&game), gathered);
}

#[test]
fn a_welded_body_is_gathered_with_its_physics_flag_off() {
    let mut game = game();
    let (root, piece) = spawn_welded(&mut game);
    game.run(1.0);

    let movement = game.get::<ReplicatedMovement>(SERVER, piece);
    assert!(!movement.replicate_physics && movement.asleep);
    assert_eq!((movement.frame, movement.location), (Some(root), OFFSET));
    assert!(
        game.get::<ReplicatedMovement>(SERVER, root)
            .replicate_physics
    );
}

#[test]
fn an_attached_actor_is_gathered_relative_to_its_socket() {
    let mut game = game();
    let parent = spawn_drifting(&mut game);
    game.grow_hand(SERVER, parent, Transform::from_xyz(1.0, 0.0, 0.0));
    let actor = game.spawn(Prop::Marker, Vec3::ZERO);
    let relative = Transform::from_translation(OFFSET).with_rotation(Quat::from_rotation_x(1.0));
    game.actor_mut(SERVER, actor)
        .attach_to_socket(parent, "hand", AttachPose::Snap)
        .insert(relative);
    game.run(1.0);

    let movement = game.get::<ReplicatedMovement>(SERVER, actor);
    assert_eq!(
        (movement.frame, movement.replicate_physics),
        (Some(parent), false)
    );
    assert_eq!(
        (movement.location, movement.rotation),
        (OFFSET, relative.rotation)
    );
    let attachment = game.get::<Attachment>(CLIENT, actor);
    assert_eq!(Some(attachment.parent()), game.find(CLIENT, parent));
    assert_eq!(attachment.socket(), Some("hand"));
}

#[test]
fn a_free_plain_actor_is_gathered_in_the_world_with_no_angular_velocity() {
    let mut game = game();
    let actor = spawn_drifting(&mut game);
    game.actor_mut(SERVER, actor)
        .insert(RigidBody::KinematicVelocityBased);
    game.run(1.0);

    let movement = game.get::<ReplicatedMovement>(SERVER, actor);
    assert_eq!((movement.frame, movement.replicate_physics), (None, false));
    assert_near(movement.location, game.position(actor), 1e-4);
    assert!(degrees_between(movement.rotation, Quat::from_rotation_y(1.0)) < 2.0);
    assert_near(movement.linear_velocity, Vec3::X * 2.0, 0.01);
    assert_eq!(movement.angular_velocity, Vec3::ZERO);
}

#[test]
fn a_physics_state_creates_a_target_and_the_next_overwrites_it() {
    let mut game = game();
    let actor = spawn_drifting(&mut game);
    game.run(1.0);
    let first = *game.get::<PhysicsTarget>(CLIENT, actor);
    assert_near(first.state.linear_velocity, Vec3::X * 2.0, 0.02);

    game.shove(SERVER, actor, Vec3::Z);
    game.run(0.5);

    let next = game.get::<PhysicsTarget>(CLIENT, actor);
    assert_near(next.state.linear_velocity, Vec3::Z, 0.02);
    assert_near(next.state.position, game.position(actor), 0.2);
    assert!(next.tick.since(first.tick) > 20 && next.arrived.since(first.arrived) > 20);
}

#[test]
fn a_welded_body_has_no_target_and_its_parent_moves_it() {
    let mut game = game();
    let (root, piece) = spawn_welded(&mut game);
    game.run(2.0);

    assert!(game.actor(CLIENT, root).contains::<PhysicsTarget>());
    assert!(!game.actor(CLIENT, piece).contains::<PhysicsTarget>());
    assert!(game.mesh(CLIENT, root).translation.x > 1.0);
    assert_near(
        game.mesh_on(CLIENT, piece, root).translation,
        OFFSET,
        MATCH_METRES,
    );
}

#[test]
fn an_attachment_wins_over_world_poses_that_arrive_after_it() {
    let mut game = game();
    let parent = game.spawn(Prop::Paddle, Vec3::Y * 9.0);
    let actor = spawn_drifting(&mut game);
    let world_poses = game.overhear_snapshots();
    game.run(1.0);
    game.actor_mut(SERVER, actor)
        .attach(parent, AttachPose::Snap);
    game.run(2.0);

    game.tamper_with_snapshots(move |new| [vec![new], world_poses.take()].concat());

    game.watch(1.0, |game| {
        assert_same_pose(game.mesh(CLIENT, actor), game.mesh(CLIENT, parent));
    });
    assert!(!game.actor(CLIENT, actor).contains::<PhysicsTarget>());
}

#[test]
fn a_free_plain_actor_is_placed_with_no_sweep_and_has_no_target() {
    let mut game = game();
    let on_the_way = vec3(2.0, 0.5, 0.0);
    let bystander = game.spawn_local(CLIENT, Prop::Crate, on_the_way);
    let actor = game.spawn(Prop::Paddle, Vec3::Y * 0.5);
    game.run(1.0);

    game.actor_mut(SERVER, actor)
        .insert(Transform::from_xyz(4.0, 0.5, 0.0));
    game.run(1.5);

    game.assert_matches(actor);
    assert!(!game.actor(CLIENT, actor).contains::<PhysicsTarget>());
    let bystander = game.world(CLIENT).get::<Transform>(bystander).unwrap();
    assert_near(bystander.translation, on_the_way, 0.01);
}

#[test]
fn an_attachment_replicates_while_movement_replication_is_off() {
    let mut game = game();
    let parent = spawn_drifting(&mut game);
    let off = NetActor {
        replicate_movement: false,
        ..default()
    };
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, off);
    game.run(1.0);

    game.actor_mut(SERVER, actor)
        .attach(parent, AttachPose::Snap);
    game.run(0.5);
    game.actor_mut(SERVER, actor)
        .insert(Transform::from_translation(OFFSET));
    game.run(1.5);
    assert_near(
        game.mesh_on(CLIENT, actor, parent).translation,
        OFFSET,
        MATCH_METRES,
    );

    game.actor_mut(SERVER, actor).detach(Velocity::zero());
    game.run(1.0);
    assert!(!game.actor(CLIENT, actor).contains::<ChildOf>());
    assert_near(
        game.mesh(CLIENT, actor).translation,
        game.position(actor),
        0.5,
    );
}
