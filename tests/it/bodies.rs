//! Dynamic bodies, under every correction.

use std::{
    cell::Cell,
    collections::BTreeMap,
    f32::consts::{PI, TAU},
    rc::Rc,
};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use crate::support::*;

under_each_correction!(
    a_dropped_ball_falls_and_comes_to_rest_on_both_peers,
    toppled_crates_end_up_matching_still_and_silent,
    a_crate_on_a_quantization_boundary_stays_still_and_silent,
    a_crate_shoved_only_on_the_client_returns,
    bodies_that_settle_during_an_outage_match_soon_after_it,
    a_late_joiner_draws_sleeping_stacks_in_place_from_its_first_frame,
    a_body_spawned_far_away_never_visits_the_origin,
    a_short_teleport_shows_no_pose_in_between,
    a_long_teleport_shows_no_pose_in_between,
    a_teleported_body_hits_nothing_on_its_way,
    writing_a_resting_bodys_transform_moves_it_on_every_peer,
    awkward_rotations_arrive_intact,
    a_spinning_body_turns_steadily_through_two_full_turns,
    a_correction_across_a_half_turn_takes_the_short_way,
    the_hosts_frame_rate_does_not_change_the_states_sent,
    meshes_move_evenly_at_any_frame_rate,
    a_new_actor_never_takes_a_despawned_ones_state,
);

fn a_dropped_ball_falls_and_comes_to_rest_on_both_peers(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let ball = game.spawn(Prop::Ball, Vec3::Y * 10.0);

    game.run(1.0);
    let height = game.mesh(CLIENT, ball).translation.y;
    assert!((4.5..7.0).contains(&height), "drawn at {height} m");

    game.settle(&[ball]);
    assert_near(game.position(ball), Vec3::Y * 0.5, 0.01);
    game.assert_matches(ball);
}

fn toppled_crates_end_up_matching_still_and_silent(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let crates = game.spawn_stacks(10, 5);
    game.settle(&crates);

    game.topple(&crates);
    game.settle(&crates);

    let fallen = crates.iter().filter(|&&c| game.position(c).z > 1.0);
    assert!(fallen.count() >= 30);
    game.assert_all_match(&crates);
    game.assert_quiet_for(5.0, &crates);
}

fn a_crate_on_a_quantization_boundary_stays_still_and_silent(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let boundary = Precision::DEFAULT.location / 2.0;
    let actor = game.spawn(Prop::Crate, vec3(boundary, 0.5, -boundary));
    game.settle(&[actor]);
    assert!((game.position(actor).x - boundary).abs() < 1e-4);

    game.assert_quiet_for(10.0, &[actor]);
    game.assert_matches(actor);
}

fn a_crate_shoved_only_on_the_client_returns(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let actor = game.spawn_resting_crate();

    game.shove(CLIENT, actor, Vec3::X * 4.0);
    game.run(1.5);

    game.assert_matches(actor);
    // An interpolated body is kinematic, and cannot be shoved.
    if *game.get::<RigidBody>(CLIENT, actor) == RigidBody::Dynamic {
        let trail = game.take_trail(CLIENT, actor).stepped;
        assert!(trail.iter().any(|pose| pose.translation.x > 0.05));
    }
}

fn bodies_that_settle_during_an_outage_match_soon_after_it(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let crates = game.spawn_stacks(4, 4);
    game.settle(&crates);
    game.topple(&crates);
    game.run(0.3);

    game.set_link(0, Link::DEAD);
    let snapshots = {
        game.run(0.1);
        game.stats().snapshots
    };
    game.shove(SERVER, crates[0], vec3(-5.0, 3.0, -5.0));
    game.run(9.9);
    assert_eq!(game.stats().snapshots, snapshots);
    let drawn = game.mesh(CLIENT, crates[0]).translation;
    assert!(drawn.distance(game.position(crates[0])) > 1.0);
    game.set_link(0, Link::TYPICAL);
    game.run(4.0);

    game.assert_all_match(&crates);
}

fn a_late_joiner_draws_sleeping_stacks_in_place_from_its_first_frame(correction: Correction) {
    let mut game = Game::unjoined(Link::TYPICAL, correction);
    let crates = game.spawn_stacks(6, 5);
    let first_column: Vec<_> = crates.iter().copied().step_by(6).collect();
    game.step();
    for &actor in &first_column {
        let height = game.position(actor).y;
        game.shove(SERVER, actor, vec3(-1.0, 0.0, 1.5) * height);
    }
    game.settle(&crates);
    assert!(game.position(first_column[4]).y < 2.0, "one stack fell");
    assert!(game.position(crates[29]).y > 4.0, "the others stand");

    game.join();
    game.run(3.0);

    for actor in crates {
        let trail = game.take_trail(CLIENT, actor).drawn;
        assert!(!trail.is_empty());
        for drawn in trail {
            assert_same_pose(drawn, *game.get(SERVER, actor));
        }
    }
}

fn a_body_spawned_far_away_never_visits_the_origin(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    for peer in [SERVER, CLIENT] {
        add_sensor(&mut game, peer, Vec3::ZERO);
    }

    let start = vec3(100.0, 5.0, 100.0);
    let actor = game.spawn(Prop::Crate, start);
    game.run_until(1.0, "the crate arrives", |game| {
        game.find(CLIENT, actor).is_some()
    });

    // It has been falling since it was spawned.
    let first = game.take_trail(CLIENT, actor).drawn[0].translation;
    assert_near(first.with_y(5.0), start, MATCH_METRES);
    assert!((game.position(actor).y - 0.05..5.005).contains(&first.y));
    game.settle(&[actor]);
    assert_eq!([SERVER, CLIENT].map(|peer| sensed(&game, peer)), [0, 0]);

    game.spawn_resting_crate();
    assert_eq!([SERVER, CLIENT].map(|peer| sensed(&game, peer)), [1, 1]);
}

fn a_short_teleport_shows_no_pose_in_between(correction: Correction) {
    teleport_losing_the_first_packet(correction, 0.5);
}

fn a_long_teleport_shows_no_pose_in_between(correction: Correction) {
    teleport_losing_the_first_packet(correction, 100.0);
}

fn teleport_losing_the_first_packet(correction: Correction, distance: f32) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let actor = game.spawn_resting_crate();

    let destination = game.position(actor) + Vec3::X * distance;
    game.actor_mut(SERVER, actor)
        .teleport(destination, Quat::IDENTITY);
    let lost = game.downstream(0).lost;
    game.set_link(0, Link::DEAD);
    game.run(0.06);
    assert!(game.downstream(0).lost > lost);
    game.set_link(0, Link::TYPICAL);
    game.settle(&[actor]);

    assert_near(game.position(actor), destination, MATCH_METRES);
    game.assert_matches(actor);
    for peer in [SERVER, CLIENT] {
        let trail = game.take_trail(peer, actor);
        for pose in trail.drawn.iter().chain(&trail.stepped) {
            let x = pose.translation.x;
            assert!(
                x.abs().min((x - distance).abs()) < 0.01,
                "{peer:?} had it at {x}"
            );
        }
    }
}

fn a_teleported_body_hits_nothing_on_its_way(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let actor = game.spawn_with(Prop::Crate, Vec3::Y * 0.5, Ccd::enabled());
    game.settle(&[actor]);
    game.actor_mut(CLIENT, actor).insert(Ccd::enabled());
    for peer in [SERVER, CLIENT] {
        add_sensor(&mut game, peer, Vec3::X * 50.0);
    }

    game.actor_mut(SERVER, actor)
        .teleport(vec3(100.0, 0.5, 0.0), Quat::IDENTITY);
    game.settle(&[actor]);

    assert_near(game.position(actor), vec3(100.0, 0.5, 0.0), 0.01);
    game.assert_matches(actor);
    assert_eq!([SERVER, CLIENT].map(|peer| sensed(&game, peer)), [0, 0]);
}

fn writing_a_resting_bodys_transform_moves_it_on_every_peer(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let actor = game.spawn_resting_crate();

    game.in_fixed_update(move |world| {
        world.get_mut::<Transform>(actor).unwrap().translation = vec3(3.0, 2.0, 0.0);
    });
    game.settle(&[actor]);

    // It could only fall if Rapier, too, had moved it.
    assert_near(game.position(actor), vec3(3.0, 0.5, 0.0), 0.02);
    game.assert_matches_on(SERVER, actor);
    game.assert_matches_on(CLIENT, actor);
}

fn awkward_rotations_arrive_intact(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let actor = game.spawn(Prop::Balloon, Vec3::Y * 5.0);
    game.settle(&[actor]);
    let tilted = Quat::from_euler(EulerRot::YXZ, 2.0, -0.7, 0.3);

    for rotation in [
        tilted,
        Quat::IDENTITY,
        -tilted,
        -Quat::IDENTITY,
        Quat::from_xyzw(0.5, 0.5, 0.5, 0.5),
        Quat::from_xyzw(-0.5, 0.5, -0.5, 0.5),
        Quat::from_xyzw(1.0, 0.0, -1.0, 0.0).normalize(),
        Quat::from_rotation_y(PI),
    ] {
        game.actor_mut(SERVER, actor)
            .teleport(Vec3::Y * 5.0, rotation);
        game.settle(&[actor]);

        assert!(degrees_between(game.mesh(CLIENT, actor).rotation, rotation) < MATCH_DEGREES);
        if rotation.w.abs() == 1.0 {
            let received = game.get::<ReplicatedMovement>(CLIENT, actor).rotation;
            assert_eq!(received, Quat::IDENTITY);
        }
    }
}

fn a_spinning_body_turns_steadily_through_two_full_turns(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let spin = Velocity::angular(Vec3::Y * PI);
    let actor = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, spin);
    game.run(1.0);
    game.take_trail(CLIENT, actor);

    game.run(4.0);

    let mut turned = 0.0;
    for pair in game.take_trail(CLIENT, actor).drawn.windows(2) {
        let [before, after] = [pair[0], pair[1]].map(|pose| pose.rotation * Vec3::X);
        let turn = before.cross(after).y.atan2(before.dot(after));
        assert!((0.0..3.0 * PI / 60.0).contains(&turn), "turned by {turn}");
        turned += turn;
    }
    assert!(
        (turned - 2.0 * TAU).abs() < 0.3,
        "turned by {turned} in all"
    );
}

fn a_correction_across_a_half_turn_takes_the_short_way(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let facing = |degrees: f32| Quat::from_rotation_y(degrees.to_radians());
    let start = Transform::from_xyz(0.0, 5.0, 0.0).with_rotation(facing(170.0));
    let actor = game.spawn_with(Prop::Balloon, start.translation, start);
    game.settle(&[actor]);

    game.in_fixed_update(move |world| {
        world.get_mut::<Transform>(actor).unwrap().rotation = facing(-170.0);
    });
    game.settle(&[actor]);

    assert!(degrees_between(game.mesh(CLIENT, actor).rotation, facing(-170.0)) < MATCH_DEGREES);
    for drawn in game.take_trail(CLIENT, actor).drawn {
        assert!(degrees_between(drawn.rotation, facing(180.0)) < 15.0);
    }
}

/// The state of the only actor at each tick for which a peer has had one.
#[derive(Resource, Default, Deref, DerefMut)]
struct States(BTreeMap<u32, [Vec3; 2]>);

fn the_hosts_frame_rate_does_not_change_the_states_sent(correction: Correction) {
    fn record(movement: Single<&ReplicatedMovement>, mut states: ResMut<States>) {
        let state = [movement.location, movement.linear_velocity];
        states.insert(movement.tick.get(), state);
    }
    let [slow, fast] = [30.0, 144.0].map(|hertz| {
        let mut game = Game::unjoined(Link::PERFECT, correction);
        game.add_client();
        // Rounding depends on the order in which Rapier meets colliders, so the floor goes first.
        game.run(0.5);
        game.set_frame_rate(SERVER, hertz);
        for peer in [SERVER, CLIENT] {
            let app = game.app(peer);
            app.init_resource::<States>().add_systems(FixedLast, record);
        }
        let throw = Velocity {
            linear: vec3(6.0, 4.0, 0.0),
            angular: vec3(3.0, 1.0, -4.0),
        };
        game.spawn_with(Prop::Crate, Vec3::Y * 3.0, throw);
        game.run(4.0);
        let received = game.world(CLIENT).resource::<States>().0.clone();
        // Each host must have reached the last tick that the other sent.
        game.run(0.1);
        [game.world(SERVER).resource::<States>().0.clone(), received]
    });

    // Sends fall on other ticks, but what is said about a tick is the same.
    for ([gathered, _], [_, received]) in [(&slow, &fast), (&fast, &slow)] {
        assert!(received.len() > 5);
        // The first state is the spawn, which the fast host sends before it has stepped the body.
        for (tick, &[location, velocity]) in received.iter().skip(1) {
            assert_near(location, gathered[tick][0], Precision::DEFAULT.location);
            assert_near(
                velocity,
                gathered[tick][1],
                Precision::DEFAULT.linear_velocity,
            );
        }
    }
    assert!(slow[0].iter().take(120).eq(fast[0].iter().take(120)));
}

fn meshes_move_evenly_at_any_frame_rate(correction: Correction) {
    for hertz in [30.0, 144.0] {
        let mut game = Game::correcting(Link::TYPICAL, correction);
        let velocity = Vec3::X * 3.0;
        let actor = game.spawn_with(Prop::Balloon, Vec3::Y * 5.0, Velocity::linear(velocity));
        for peer in [SERVER, CLIENT] {
            game.set_frame_rate(peer, hertz);
        }
        game.run(2.0);
        for peer in [SERVER, CLIENT] {
            game.take_trail(peer, actor);
        }

        game.run(3.0);

        let stride = velocity / hertz as f32;
        assert_even(&game.take_trail(SERVER, actor).drawn, stride, 0.01);
        assert_even(&game.take_trail(CLIENT, actor).drawn, stride, 0.25);
    }
}

fn a_new_actor_never_takes_a_despawned_ones_state(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    let throw = Velocity {
        linear: vec3(-4.0, 1.0, 0.0),
        angular: Vec3::ONE * 4.0,
    };
    let old = game.spawn_with(Prop::Crate, vec3(-20.0, 1.0, 0.0), throw);
    game.run_until(1.0, "the crate arrives", |game| {
        game.find(CLIENT, old).is_some()
    });

    // Hold its snapshots back, and let one out behind each later snapshot.
    let holding = Rc::new(Cell::new(true));
    let (held, mut stale) = (holding.clone(), Vec::new());
    game.tamper_with_snapshots(move |snapshot| {
        if held.get() {
            stale.push(snapshot);
            return Vec::new();
        }
        assert!(!stale.is_empty());
        stale.rotate_left(1);
        vec![stale[0].clone(), snapshot]
    });
    game.run(0.6);
    game.server().world_mut().despawn(old);
    let new = game.spawn(Prop::Crate, vec3(20.0, 2.0, 0.0));
    holding.set(false);
    game.settle(&[new]);

    assert_eq!(game.count::<NetActor>(CLIENT), 1);
    game.assert_matches(new);
    let trail = game.take_trail(CLIENT, new);
    for pose in trail.drawn.iter().chain(&trail.stepped) {
        assert!((pose.translation.x - 20.0).abs() < 0.1);
    }
}

/// How many times something has entered a sensor.
#[derive(Resource, Default)]
struct Sensed(usize);

fn add_sensor(game: &mut Game, peer: Peer, at: Vec3) {
    fn count(mut events: MessageReader<CollisionEvent>, mut sensed: ResMut<Sensed>) {
        let entries = events
            .read()
            .filter(|event| matches!(event, CollisionEvent::Started(..)));
        sensed.0 += entries.count();
    }
    let app = game.app(peer);
    app.init_resource::<Sensed>().add_systems(Update, count);
    app.world_mut().spawn((
        Collider::ball(2.0),
        Sensor,
        ActiveEvents::COLLISION_EVENTS,
        ActiveCollisionTypes::default() | ActiveCollisionTypes::KINEMATIC_STATIC,
        Transform::from_translation(at),
    ));
}

fn sensed(game: &Game, peer: Peer) -> usize {
    game.world(peer).resource::<Sensed>().0
}
