//! Attaching, carrying and letting go.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use super::{PEERS, assert_continuous};
use crate::support::*;

under_each_correction!(
    a_crate_is_picked_up_carried_and_thrown_without_a_jump,
    a_chain_of_attachments_is_drawn_rigidly_on_a_bouncing_body,
    a_fixed_attachment_costs_no_bytes,
    an_actor_follows_an_animated_socket_that_loads_late,
    the_relative_pose_and_scale_can_change_while_attached,
    snapping_keeps_the_size_and_keeping_the_world_pose_keeps_all,
    plain_child_of_attaches_detaches_and_despawns,
    a_body_under_a_rotated_scaled_parent_neither_drifts_nor_changes_size,
    a_late_joiner_draws_an_attachment_in_place_from_its_first_frame,
    an_actor_is_handed_from_one_parent_to_another,
    a_rider_teleports_with_its_parent,
    a_moving_body_flips_between_dynamic_and_kinematic,
    a_moving_bodys_replication_is_switched_off_and_on,
);

fn a_crate_is_picked_up_carried_and_thrown_without_a_jump(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let cargo = game.spawn_resting_crate();
    let pace = vec3(5.0, 0.5, 0.0);
    let carrier = game.spawn_with(Prop::Paddle, vec3(-5.0, 2.0, 3.0), Glide(pace));
    game.run(1.0);

    game.actor_mut(SERVER, cargo)
        .attach(carrier, AttachPose::KeepWorld);
    game.run(10.0);
    let released_at = game.mesh(SERVER, cargo).translation;
    assert_near(released_at, Vec3::Y * 0.5 + pace * 10.0, 0.2);

    let throw = vec3(6.0, 3.0, 2.0);
    game.actor_mut(SERVER, cargo)
        .detach(Velocity::linear(throw));
    game.step();
    assert_near(game.body(SERVER, cargo).linvel(), throw, 0.2);
    game.run(0.5);
    let falling = game.body(SERVER, cargo).linvel();
    assert_near(game.body(CLIENT, cargo).linvel(), falling, 1.5);

    for peer in PEERS {
        assert_continuous(&game.take_trail(peer, cargo).drawn, 0.25);
    }
    game.settle(&[cargo]);
    game.assert_matches(cargo);
}

fn a_chain_of_attachments_is_drawn_rigidly_on_a_bouncing_body(correction: Correction) {
    let mut game = Game::correcting(Link::BAD, correction);
    game.set_frame_rate(CLIENT, 144.0);
    let tumble = Velocity {
        linear: Vec3::X * 3.0,
        angular: vec3(1.0, 4.0, 2.0),
    };
    let ball = game.spawn_with(Prop::Ball, Vec3::Y * 20.0, tumble);
    let mast = game.spawn_attached(Prop::Crate, ball, Vec3::Y * 2.0);
    let flag = game.spawn_attached(Prop::Marker, mast, Vec3::X);
    game.run(1.0);
    let start = game.mesh(CLIENT, flag).translation;

    game.watch(4.0, |game| {
        for peer in PEERS {
            let offset = Transform::from_xyz(1.0, 2.0, 0.0);
            assert_same_pose(game.mesh_on(peer, flag, ball), offset);
        }
    });

    assert!(game.mesh(CLIENT, flag).translation.distance(start) > 5.0);
}

fn a_fixed_attachment_costs_no_bytes(correction: Correction) {
    let bytes_with = |riders: usize| {
        let mut game = Game::correcting(Link::PERFECT, correction);
        let motion = (Glide(Vec3::X * 4.0), Orbit(2.0));
        let carrier = game.spawn_with(Prop::Paddle, Vec3::Y * 2.0, motion);
        for prop in [Prop::Crate, Prop::Marker].into_iter().take(riders) {
            game.spawn_attached(prop, carrier, vec3(0.3, 1.7, 0.1));
        }
        game.run(2.0);
        let before = game.stats().bytes;
        game.run(5.0);
        game.stats().bytes - before
    };

    let alone = bytes_with(0);
    assert!(alone > 200);
    assert_eq!(bytes_with(2), alone);
}

fn an_actor_follows_an_animated_socket_that_loads_late(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let knight = game.spawn_with(Prop::Paddle, Vec3::Y * 2.0, Glide(Vec3::Z * 3.0));
    let sword = game.spawn(Prop::Crate, Vec3::Y * 5.0);
    let waving = (
        Transform::from_xyz(1.0, 1.0, 0.0),
        Glide(Vec3::X),
        Orbit(3.0),
    );
    game.grow_hand(SERVER, knight, waving);
    game.actor_mut(SERVER, sword)
        .attach_to_socket(knight, "hand", AttachPose::Snap);
    game.run(2.0);
    assert_same_pose(game.mesh_on(CLIENT, sword, knight), Transform::IDENTITY);

    let hand = game.grow_hand(CLIENT, knight, waving);
    game.run(1.0);

    game.watch(6.0, |game| {
        let hand = *game.world(CLIENT).get::<Transform>(hand).unwrap();
        assert_same_pose(game.mesh_on(CLIENT, sword, knight), hand);
    });
    assert!(game.get::<ReplicatedMovement>(SERVER, sword).asleep);
    for peer in PEERS {
        game.assert_messages(peer, &[]);
    }
}

fn the_relative_pose_and_scale_can_change_while_attached(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let carrier = game.spawn_with(Prop::Paddle, Vec3::Y * 2.0, Glide(Vec3::X));
    let rider = game.spawn_attached(Prop::Crate, carrier, Vec3::Y * 2.0);
    game.run(1.0);

    let grown = Transform::from_xyz(0.0, 2.0, 0.0).with_scale(vec3(2.0, 0.5, 1.25));
    let moved = grown
        .with_translation(vec3(1.0, 3.0, -2.0))
        .with_rotation(Quat::from_rotation_x(1.0));
    for relative in [grown, moved] {
        game.actor_mut(SERVER, rider).insert(relative);
        game.run(1.0);

        let drawn = game.mesh_on(CLIENT, rider, carrier);
        assert_same_pose(drawn, relative);
        assert_near(drawn.scale, relative.scale, 0.01);
    }
}

fn stretched() -> Transform {
    Transform::from_xyz(3.0, 4.0, -2.0)
        .with_rotation(Quat::from_rotation_y(0.7))
        .with_scale(vec3(1.1, 1.5, 1.0))
}

fn snapping_keeps_the_size_and_keeping_the_world_pose_keeps_all(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let parent = game.spawn_with(Prop::Marker, Vec3::ZERO, stretched());
    let apart = stretched().with_translation(Vec3::Y).with_scale(Vec3::ONE);
    let [kept, snapped] = [(); 2].map(|()| game.spawn_with(Prop::Marker, Vec3::ZERO, apart));
    game.run(1.0);

    game.actor_mut(SERVER, kept)
        .attach(parent, AttachPose::KeepWorld);
    game.actor_mut(SERVER, snapped)
        .attach(parent, AttachPose::Snap);
    game.run(1.5);

    for peer in PEERS {
        for (actor, pose) in [(kept, apart), (snapped, stretched())] {
            assert_same_pose(game.mesh(peer, actor), pose);
            assert_near(game.mesh(peer, actor).scale, Vec3::ONE, 0.01);
        }
    }
}

fn plain_child_of_attaches_detaches_and_despawns(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let parent = game.spawn_with(Prop::Marker, Vec3::Y * 3.0, Glide(Vec3::X));
    let [leaves, stays] = [(); 2].map(|()| game.spawn_with(Prop::Marker, Vec3::Z, ChildOf(parent)));
    game.run(2.0);
    for peer in PEERS {
        let offset = Transform::from_translation(Vec3::Z);
        assert_same_pose(game.mesh_on(peer, leaves, parent), offset);
    }

    game.actor_mut(SERVER, leaves).remove::<ChildOf>();
    game.run(1.5);
    assert_near(game.mesh(CLIENT, leaves).translation, Vec3::Z, MATCH_METRES);

    game.actor_mut(SERVER, parent).despawn();
    game.run(1.0);
    assert_eq!(game.find(CLIENT, stays), None);
    assert_eq!(PEERS.map(|peer| game.count::<Prop>(peer)), [1, 1]);
}

fn a_body_under_a_rotated_scaled_parent_neither_drifts_nor_changes_size(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let actor = game.spawn_with(Prop::Marker, Vec3::ZERO, stretched());
    let scenery = game.server().world_mut().spawn(stretched()).id();
    let mut bodies = Vec::new();
    for (parent, x) in [(actor, 2.0), (scenery, -2.0)] {
        for (prop, z) in [(Prop::Crate, 2.0), (Prop::Paddle, -2.0)] {
            let local = vec3(x, 1.0, z);
            let body = game.spawn_with(prop, local, ChildOf(parent));
            bodies.push((body, prop, stretched().transform_point(local)));
        }
    }
    game.run(20.0);

    for (body, prop, start) in bodies {
        let end = match prop {
            Prop::Crate => start.with_y(0.75),
            _ => start,
        };
        assert_near(game.mesh(SERVER, body).translation, end, 0.02);
        game.assert_drawn_alike(CLIENT, body);
        for peer in PEERS {
            assert_near(game.mesh(peer, body).scale, stretched().scale, 0.01);
        }
    }
}

fn a_late_joiner_draws_an_attachment_in_place_from_its_first_frame(correction: Correction) {
    let mut game = Game::unjoined(Link::TYPICAL, correction);
    let flag = game.spawn(Prop::Marker, Vec3::Y * 9.0);
    let base = game.spawn_with(Prop::Paddle, Vec3::ZERO, stretched());
    let mast = game.spawn_attached(Prop::Crate, base, Vec3::Y * 2.0);
    game.actor_mut(SERVER, flag)
        .attach(mast, AttachPose::KeepWorld);
    game.run(1.0);

    game.join();

    for actor in [mast, flag] {
        for drawn in game.take_trail(CLIENT, actor).drawn {
            assert_same_pose(drawn, game.mesh(SERVER, actor));
        }
    }
}

fn an_actor_is_handed_from_one_parent_to_another(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let giver = game.spawn_with(Prop::Paddle, vec3(0.0, 2.0, 0.0), Glide(Vec3::X * 2.0));
    let taker = game.spawn_with(Prop::Paddle, vec3(0.0, 2.0, 9.0), Glide(Vec3::Z * 2.0));
    let baton = game.spawn_attached(Prop::Crate, giver, Vec3::Y * 2.0);
    game.run(1.0);
    for peer in PEERS {
        game.take_trail(peer, baton);
    }

    game.actor_mut(SERVER, baton)
        .attach(taker, AttachPose::KeepWorld);
    game.run(2.0);

    for peer in PEERS {
        assert_continuous(&game.take_trail(peer, baton).drawn, 0.15);
        let relative = *game.get::<Transform>(SERVER, baton);
        assert_same_pose(game.mesh_on(peer, baton, taker), relative);
    }
    game.actor_mut(SERVER, baton).detach(Velocity::zero());
    assert_eq!(*game.get::<RigidBody>(SERVER, baton), RigidBody::Dynamic);
}

fn a_rider_teleports_with_its_parent(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let cart = game.spawn(Prop::Paddle, Vec3::Y * 3.0);
    let rider = game.spawn_attached(Prop::Crate, cart, Vec3::Y * -2.5);
    let beside = vec3(20.99, 0.5, 0.0);
    let bystanders = PEERS.map(|peer| (peer, game.spawn_local(peer, Prop::Crate, beside)));
    game.run(1.0);

    game.actor_mut(SERVER, cart)
        .teleport(vec3(20.0, 3.0, 0.0), Quat::IDENTITY);
    game.run(2.0);

    game.assert_drawn_alike(CLIENT, rider);
    for (peer, bystander) in bystanders {
        let at = game.world(peer).get::<Transform>(bystander).unwrap();
        assert_near(at.translation, beside, 0.1);
        for drawn in game.take_trail(peer, rider).drawn {
            let x = drawn.translation.x;
            assert!(
                x.abs().min((x - 20.0).abs()) < 0.01,
                "{peer:?} drew it at {x}"
            );
        }
    }
}

fn a_moving_body_flips_between_dynamic_and_kinematic(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let drift = Vec3::X * 3.0;
    let balloon = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, Velocity::linear(drift));
    game.run(1.0);
    game.take_trail(CLIENT, balloon);

    for body in [RigidBody::KinematicVelocityBased, RigidBody::Dynamic].repeat(3) {
        game.actor_mut(SERVER, balloon).insert(body);
        game.run(1.0);

        let movement = game.get::<ReplicatedMovement>(CLIENT, balloon);
        assert_eq!(movement.replicate_physics, body == RigidBody::Dynamic);
        let drawn = game.mesh(CLIENT, balloon).translation;
        assert_near(drawn, game.position(balloon), 0.8);
    }

    assert!(game.position(balloon).x > 20.0);
    assert_continuous(&game.take_trail(CLIENT, balloon).drawn, 0.12);
}

fn a_moving_bodys_replication_is_switched_off_and_on(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let balloon = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, Velocity::linear(Vec3::X));
    let replicate = |game: &mut Game, on| {
        let mut actor = game.actor_mut(SERVER, balloon);
        actor.get_mut::<NetActor>().unwrap().replicate_movement = on;
        game.run(1.5);
    };
    game.run(1.0);

    replicate(&mut game, false);
    game.shove(SERVER, balloon, Vec3::Z);
    game.run(2.0);
    assert!(game.mesh(CLIENT, balloon).translation.z.abs() < 0.01);

    replicate(&mut game, true);
    let drawn = game.mesh(CLIENT, balloon).translation;
    assert_near(drawn, game.position(balloon), 0.3);
}

#[test]
fn a_socket_is_found_in_the_frame_in_which_it_comes_and_lost_in_that_in_which_it_goes() {
    let mut game = Game::new(Link::TYPICAL);
    let knight = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    let mount_of_new_sword = |game: &mut Game| {
        let sword = game.spawn(Prop::Crate, Vec3::Y * 5.0);
        game.actor_mut(SERVER, sword)
            .attach_to_socket(knight, "hand", AttachPose::Snap);
        game.get::<ChildOf>(SERVER, sword).parent()
    };

    assert_eq!(mount_of_new_sword(&mut game), knight);
    let hand = game.grow_hand(SERVER, knight, Transform::IDENTITY);
    assert_eq!(mount_of_new_sword(&mut game), hand);
    game.server()
        .world_mut()
        .entity_mut(hand)
        .remove::<ChildOf>();
    assert_eq!(mount_of_new_sword(&mut game), knight);
}

#[test]
fn a_crowded_carrier_keeps_its_own_parts_in_order_as_actors_leave() {
    let mut game = Game::new(Link::TYPICAL);
    let carrier = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    let mut riders = Vec::new();
    for index in 0..400 {
        let world = game.server().world_mut();
        let mut rider = world.spawn((NetActor::default(), Transform::IDENTITY));
        riders.push(rider.attach(carrier, AttachPose::Snap).id());
        if index % 7 == 0 {
            world.spawn(ChildOf(carrier));
        }
    }
    let children = |game: &Game| -> (Vec<_>, Vec<_>) {
        let is_rider = |&child: &Entity| game.world(SERVER).get::<Attachment>(child).is_some();
        game.get::<Children>(SERVER, carrier)
            .iter()
            .partition(is_rider)
    };
    let (_, parts) = children(&game);

    fastrand::Rng::with_seed(1).shuffle(&mut riders);
    for (index, rider) in riders.drain(..300).enumerate() {
        match index % 2 {
            0 => _ = game.actor_mut(SERVER, rider).detach(default()),
            _ => game.actor_mut(SERVER, rider).despawn(),
        }
    }

    let (mut left, own) = children(&game);
    left.sort();
    riders.sort();
    assert_eq!((left, own), (riders, parts));
}
