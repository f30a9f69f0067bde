//! Actors that do not simulate, per-actor options, and smoothing away from a client.

use bevy::{prelude::*, time::TimeUpdateStrategy};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, offline_app},
};

use crate::support::*;

const WALK: Vec3 = Vec3::new(3.0, 0.0, 0.0);

#[test]
fn a_plain_actor_follows_the_server_and_stops_where_it_does() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, (Glide(WALK), Orbit(1.0)));
    game.run(1.0);

    for _ in 0..120 {
        game.step();
        assert_near(
            game.mesh(CLIENT, actor).translation,
            game.position(actor),
            0.75,
        );
    }
    game.actor_mut(SERVER, actor).remove::<Glide>();
    game.run(1.5);

    game.assert_matches(actor);
    assert!(!game.actor(CLIENT, actor).contains::<PhysicsTarget>());
    assert_eq!(*game.get::<NetRole>(SERVER, actor), NetRole::Authority);
    assert_eq!(*game.get::<NetRole>(CLIENT, actor), NetRole::SimulatedProxy);
    game.assert_quiet_for(3.0, &[actor]);
}

#[test]
fn a_plain_actor_moved_outside_the_fixed_schedule_is_replicated() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn(Prop::Marker, Vec3::Y);
    game.run(1.0);

    let pose = Transform::from_xyz(1.0, 2.0, 0.5).with_rotation(Quat::from_rotation_z(1.0));
    game.actor_mut(SERVER, actor).insert(pose);
    game.run(1.5);

    assert_same_pose(game.mesh(CLIENT, actor), pose);
}

#[test]
fn the_gaps_between_plain_updates_do_not_show() {
    for prop in [Prop::Marker, Prop::Paddle] {
        let mut game = Game::new(Link::TYPICAL);
        let actor = game.spawn_with(prop, Vec3::Y, Glide(WALK));
        game.run(2.0);
        game.take_trail(CLIENT, actor);

        game.run(4.0);

        // Unsmoothed, two frames in three would stand still and the third move by three strides.
        assert_even(&game.take_trail(CLIENT, actor).drawn, WALK / 60.0, 0.6);
    }
}

#[test]
fn one_lost_heartbeat_does_not_halt_an_actor_on_a_straight_path() {
    let mut game = Game::new(Link::PERFECT);
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, Glide(WALK));
    game.run(2.0);
    game.take_trail(CLIENT, actor);

    // One of these outages takes a heartbeat that follows another.
    for _ in 0..4 {
        game.set_link(0, Link::DEAD);
        game.run(0.2);
        game.set_link(0, Link::PERFECT);
        game.run(1.1);
    }

    assert!(game.downstream(0).lost > 0);
    assert_even(&game.take_trail(CLIENT, actor).drawn, WALK / 60.0, 0.25);
}

#[test]
fn the_game_is_handed_a_plain_actors_velocity() {
    #[derive(Component)]
    struct Heard(Vec3);

    let mut game = Game::new(Link::TYPICAL);
    game.client(0)
        .add_observer(|received: On<VelocityReceived>, mut commands: Commands| {
            commands
                .entity(received.entity)
                .insert(Heard(received.velocity));
        });
    let actor = game.spawn_with(Prop::Marker, Vec3::Y, Glide(WALK));
    let body = game.spawn(Prop::Ball, Vec3::Y * 5.0);

    game.run(1.0);
    assert_near(game.get::<Heard>(CLIENT, actor).0, WALK, 0.05);

    game.actor_mut(SERVER, actor).remove::<Glide>();
    game.run(1.0);
    assert_eq!(game.get::<Heard>(CLIENT, actor).0, Vec3::ZERO);
    assert!(!game.actor(CLIENT, body).contains::<Heard>());
}

#[test]
fn a_kinematic_actor_pushes_a_clients_bodies_as_it_does_the_servers() {
    let mut game = Game::new(Link::TYPICAL);
    let crates =
        [SERVER, CLIENT].map(|p| (p, game.spawn_local(p, Prop::Crate, vec3(3.0, 0.5, 0.0))));
    let paddle = game.spawn(Prop::Paddle, Vec3::Y * 0.5);
    game.run(3.0);

    game.actor_mut(SERVER, paddle).insert(Glide(WALK));
    game.run(2.0);

    // A paddle that jumped from update to update would fling the crate, or sink into it.
    for (peer, local) in crates {
        let world = game.world(peer);
        let ahead = world.get::<Transform>(local).unwrap().translation
            - game.get::<Transform>(peer, paddle).translation;
        assert_near(ahead, Vec3::X, 0.15);
        assert_near(world.get::<Velocity>(local).unwrap().linear, WALK, 0.75);
    }
}

#[test]
fn a_teleported_kinematic_actor_flings_nothing() {
    let mut game = Game::new(Link::TYPICAL);
    let beside = vec3(21.0, 0.5, 0.0);
    let crates = [SERVER, CLIENT].map(|p| (p, game.spawn_local(p, Prop::Crate, beside)));
    let paddle = game.spawn(Prop::Paddle, Vec3::Y * 0.5);
    game.run(1.0);

    game.actor_mut(SERVER, paddle)
        .teleport(beside - Vec3::X * 0.99, Quat::IDENTITY);
    game.run(2.0);

    game.assert_matches(paddle);
    for (peer, local) in crates {
        let at = game.world(peer).get::<Transform>(local).unwrap();
        assert_near(at.translation, beside, 0.1);
        for drawn in game.take_trail(peer, paddle).drawn {
            let x = drawn.translation.x;
            assert!(
                x.abs().min((x - 20.01).abs()) < 0.01,
                "{peer:?} drew it at {x}"
            );
        }
    }
}

#[test]
fn the_clients_body_stops_and_starts_simulating_with_the_servers() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn(Prop::Crate, Vec3::Y * 20.0);
    game.run(1.0);
    assert!(
        game.get::<ReplicatedMovement>(CLIENT, actor)
            .replicate_physics
    );

    game.actor_mut(SERVER, actor)
        .insert(RigidBody::KinematicPositionBased);
    game.run(1.5);
    assert!(
        !game
            .get::<ReplicatedMovement>(CLIENT, actor)
            .replicate_physics
    );
    assert_ne!(*game.get::<RigidBody>(CLIENT, actor), RigidBody::Dynamic);
    assert!(game.position(actor).y > 10.0);
    game.assert_matches(actor);

    game.actor_mut(SERVER, actor).insert(RigidBody::Dynamic);
    game.settle(&[actor]);
    assert_eq!(*game.get::<RigidBody>(CLIENT, actor), RigidBody::Dynamic);
    assert!(game.position(actor).y < 1.0);
    game.assert_matches(actor);
}

#[test]
fn movement_replication_can_be_switched_off_and_on() {
    for prop in [Prop::Crate, Prop::Marker] {
        let mut game = Game::new(Link::TYPICAL);
        let actor = game.spawn(prop, Vec3::Y * 0.5);
        game.run(4.0);
        let replicate = |game: &mut Game, on| {
            let mut actor = game.actor_mut(SERVER, actor);
            actor.get_mut::<NetActor>().unwrap().replicate_movement = on;
        };

        replicate(&mut game, false);
        game.run(1.0);
        let records = game.stats().records;
        game.actor_mut(SERVER, actor).insert(Glide(WALK));
        game.run(1.0);
        game.actor_mut(SERVER, actor).remove::<Glide>();
        game.run(4.0);
        assert_eq!(game.stats().records, records);
        assert_near(game.mesh(CLIENT, actor).translation, Vec3::Y * 0.5, 0.01);

        replicate(&mut game, true);
        game.run(1.5);
        assert!(game.position(actor).x > 2.0);
        game.assert_matches(actor);
    }
}

#[test]
fn a_client_is_free_to_move_a_body_whose_movement_is_not_replicated() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();
    let mut on_server = game.actor_mut(SERVER, actor);
    on_server.get_mut::<NetActor>().unwrap().replicate_movement = false;
    game.run(1.0);

    game.shove(CLIENT, actor, vec3(4.0, 4.0, 0.0));
    game.run(4.0);

    assert!(game.mesh(CLIENT, actor).translation.x > 2.0);
}

#[test]
fn each_actor_arrives_with_its_own_precision() {
    let mut game = Game::new(Link::PERFECT);
    let pose = Transform::from_xyz(1.234_56, 2.345_67, -3.456_78).with_rotation(Quat::from_euler(
        EulerRot::YXZ,
        0.4,
        1.1,
        -0.2,
    ));

    let [coarse, default, fine] =
        [Precision::COARSE, Precision::DEFAULT, Precision::FINE].map(|precision| {
            let options = NetActor {
                precision,
                ..default()
            };
            let actor = game.spawn_with(Prop::Marker, Vec3::ZERO, options);
            game.run(0.5);
            game.actor_mut(SERVER, actor).insert(pose);
            game.run(1.5);

            let received = game.get::<Transform>(CLIENT, actor);
            let gap = (received.translation - pose.translation)
                .abs()
                .max_element();
            assert!(
                gap <= precision.location / 2.0 + 1e-6,
                "{gap} at {precision:?}"
            );
            (gap, degrees_between(received.rotation, pose.rotation))
        });

    assert!(coarse.0 > default.0 && default.0 > fine.0);
    assert!(coarse.1 > fine.1 && default.1 > fine.1);
}

#[test]
fn a_change_of_precision_reaches_the_client_in_mid_flight() {
    let mut game = Game::new(Link::BAD);
    let actor = game.spawn_with(
        Prop::Marker,
        vec3(40.0, 1.0, 0.0),
        (Glide(WALK), Orbit(2.0)),
    );
    game.run(1.5);

    for precision in [Precision::FINE, Precision::COARSE, Precision::DEFAULT] {
        let mut on_server = game.actor_mut(SERVER, actor);
        on_server.get_mut::<NetActor>().unwrap().precision = precision;
        for _ in 0..60 {
            game.step();
            assert_near(
                game.mesh(CLIENT, actor).translation,
                game.position(actor),
                2.0,
            );
        }
    }
}

#[test]
fn a_listen_server_hides_its_fixed_steps() {
    for prop in [Prop::Marker, Prop::Paddle] {
        let mut game = Game::new(Link::TYPICAL);
        game.set_frame_rate(SERVER, 144.0);
        let actor = game.spawn_with(prop, Vec3::Y, Glide(WALK));
        game.run(0.5);
        game.take_trail(SERVER, actor);

        game.run(1.0);

        assert_even(&game.take_trail(SERVER, actor).drawn, WALK / 144.0, 0.01);
    }
}

/// Draws a drifting balloon for a second, at 144 frames a second, on no network.
fn draw_offline(smoothing: SmoothingSettings) -> Vec<Transform> {
    let mut app = offline_app(|app| {
        app.add_plugins(RepliconPlugins);
        add_game(app);
    });
    app.insert_resource(smoothing)
        .insert_resource(TimeUpdateStrategy::ManualDuration(seconds(1.0 / 144.0)));
    let balloon = (
        NetActor::default(),
        Prop::Balloon,
        Velocity::linear(WALK),
        Transform::from_xyz(0.0, 5.0, 0.0),
    );
    let actor = app.world_mut().spawn(balloon).id();
    for _ in 0..160 {
        app.update();
    }
    assert_eq!(app.world().get(actor), Some(&NetRole::Authority));
    app.world().get::<Trail>(actor).unwrap().drawn[16..].to_vec()
}

#[test]
fn an_offline_game_hides_its_fixed_steps() {
    assert_even(&draw_offline(default()), WALK / 144.0, 0.01);
}

#[test]
fn with_smoothing_off_the_fixed_steps_show() {
    let smoothing = SmoothingSettings {
        enabled: false,
        ..default()
    };

    let trail = draw_offline(smoothing);

    let moves = trail.windows(2).filter(|pair| pair[0] != pair[1]).count();
    assert!((59..=61).contains(&moves), "{moves} moves");
}

#[test]
fn the_drawn_pose_is_where_the_mesh_is() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();
    for peer in [SERVER, CLIENT] {
        game.set_frame_rate(peer, 144.0);
    }

    game.actor_mut(SERVER, actor).insert(Velocity {
        linear: vec3(4.0, 6.0, 0.0),
        angular: vec3(1.0, 2.0, 3.0),
    });

    let mut furthest_from_body = 0.0_f32;
    for _ in 0..90 {
        game.step();
        for peer in [SERVER, CLIENT] {
            let (drawn, mesh) = (game.get::<DrawnPose>(peer, actor), game.mesh(peer, actor));
            assert_near(drawn.translation, mesh.translation, 1e-4);
            assert!(degrees_between(drawn.rotation, mesh.rotation) < 0.01);
            let body = game.get::<Transform>(peer, actor).translation;
            furthest_from_body = furthest_from_body.max(body.distance(mesh.translation));
        }
    }
    assert!(furthest_from_body > 0.02);
}

#[test]
fn a_mesh_keeps_its_own_transform() {
    let mut game = Game::new(Link::TYPICAL);
    let actor = game.spawn_resting_crate();
    let base = Transform::from_xyz(0.0, 2.0, 0.0).with_scale(Vec3::splat(0.5));
    let local = game.actor(CLIENT, actor).id();
    let world = game.client(0).world_mut();
    let hat = world.spawn((SmoothedMesh, base, ChildOf(local))).id();

    game.actor_mut(SERVER, actor).insert(Velocity {
        linear: vec3(4.0, 6.0, 0.0),
        angular: vec3(1.0, 2.0, 3.0),
    });

    for _ in 0..180 {
        game.step();
        let drawn = game.world(CLIENT).get::<GlobalTransform>(hat).unwrap();
        assert_same_pose(drawn.compute_transform(), game.mesh(CLIENT, actor) * base);
        assert_near(drawn.scale(), base.scale, 1e-4);
    }
}
