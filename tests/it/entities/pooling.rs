//! Disabling, retiring and cloning actors, and Rapier's own switches.

use bevy::ecs::entity_disabling::Disabled;
use bevy_rapier3d::prelude::*;

use super::*;

under_each_correction!(
    a_pooled_actor_is_neither_drawn_nor_solid_and_is_followed_when_it_returns,
    a_copy_that_the_client_disabled_catches_up,
    rapiers_switches_reach_clients_and_late_joiners,
    a_character_that_is_switched_off_stops_where_the_server_has_it,
);

fn a_pooled_actor_is_neither_drawn_nor_solid_and_is_followed_when_it_returns(
    correction: Correction,
) {
    let mut game = game_under(correction);
    let shot = game.spawn(Prop::Crate, Vec3::Y * 3.0);
    game.actor_mut(SERVER, shot).insert(Disabled);
    for (round, rest) in [1.0, 0.0, 0.02, 0.1, 1.0].into_iter().enumerate() {
        let place = vec3(0.0, 3.0, 10.0 * round as f32);
        // Rapier misses what is written to a disabled entity.
        game.actor_mut(SERVER, shot).insert((
            Transform::from_translation(place),
            Velocity::linear(Vec3::X * 3.0),
        ));
        game.run(rest);
        game.actor_mut(SERVER, shot).remove::<Disabled>();
        game.settle(&[shot]);
        let landed = game.position(shot);
        assert!(
            landed.x > 1.5 && (landed.z - place.z).abs() < 0.5,
            "{landed}"
        );
        game.assert_matches(shot);

        game.actor_mut(SERVER, shot).insert(Disabled);
        if round % 2 == 1 {
            game.run(1.0);
            assert!(!is_drawn(&game, shot));
            assert!(!is_solid(&mut game, CLIENT, landed) && !is_solid(&mut game, SERVER, landed));
        }
    }
    assert_told(&game, &[]);
}

#[test]
fn a_pooled_player_stays_on_its_client_with_what_it_carries() {
    let mut game = game_with(|_, _| {});
    let player = spawn_player(&mut game);
    let (sword, far) = (
        game.spawn(Prop::Marker, Vec3::Y),
        game.spawn(Prop::Marker, FAR),
    );
    game.actor_mut(SERVER, sword)
        .attach(player, AttachPose::Snap);
    game.run(1.0);
    let copies = |game: &Game| [player, sword, far].map(|actor| game.find(CLIENT, actor));
    let before = copies(&game);

    game.actor_mut(SERVER, player).insert(Disabled);
    game.run(1.0);
    assert!(!is_drawn(&game, player) && !is_drawn(&game, sword));
    assert_eq!(copies(&game), before);
    game.actor_mut(SERVER, player).remove::<Disabled>();
    game.run(1.0);
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);

    assert!(game.position(player).x > 3.0 && is_drawn(&game, sword));
    assert_eq!(copies(&game), before);
    assert_told(&game, &[]);
}

fn a_copy_that_the_client_disabled_catches_up(correction: Correction) {
    for prop in [Prop::Crate, Prop::Paddle] {
        let mut game = game_under(correction);
        let actor = game.spawn(prop, Vec3::Y * 0.5);
        game.run(2.0);

        game.actor_mut(CLIENT, actor).insert(Disabled);
        game.edit::<Transform>(SERVER, actor, |transform| transform.translation.x = 8.0);
        game.run(3.0);
        assert!(!is_solid(&mut game, CLIENT, Vec3::ZERO));
        game.actor_mut(CLIENT, actor).remove::<Disabled>();
        game.run(0.5);

        game.assert_matches(actor);
        assert!(is_solid(&mut game, CLIENT, Vec3::X * 8.0));
    }
}

#[test]
fn an_entity_without_net_actor_is_any_replicated_entity_until_it_gets_it_back() {
    let mut game = game_with(|_, _| {});
    spawn_player(&mut game);
    let [near, far] = [Vec3::ZERO, FAR].map(|at| game.spawn(Prop::Crate, at + Vec3::Y * 0.5));
    game.run(1.0);

    for actor in [near, far] {
        game.actor_mut(SERVER, actor).remove::<NetActor>();
    }
    game.run(1.0);
    assert!(!game.actor(CLIENT, near).contains::<NetActor>());
    assert!(game.find(CLIENT, far).is_some());
    for actor in [near, far] {
        game.actor_mut(SERVER, actor)
            .insert((NetActor::default(), Velocity::linear(Vec3::ONE * -3.0)));
    }
    game.settle(&[near, far]);

    game.assert_matches(near);
    assert_eq!(game.find(CLIENT, far), None);
}

#[test]
fn a_clone_is_an_actor_with_a_body_of_its_own() {
    let mut game = game_with(|_, _| {});
    let first = game.spawn_resting_crate();

    let second = game.actor_mut(SERVER, first).clone_and_spawn();
    game.actor_mut(SERVER, second)
        .insert((Transform::from_xyz(0.0, 3.0, 9.0), Sleeping::default()));
    game.shove(SERVER, first, Vec3::X * 4.0);
    game.settle(&[first, second]);

    assert_near(game.position(second), vec3(0.0, 0.5, 9.0), 0.05);
    assert!(game.position(first).x > 1.0);
    game.assert_all_match(&[first, second]);
}

fn rapiers_switches_reach_clients_and_late_joiners(correction: Correction) {
    let mut game = game_with(move |app, _| {
        app.insert_resource(correction).add_observer(
            |add: On<Add, Prop>, mut commands: Commands| {
                commands
                    .entity(add.entity)
                    .with_child((Collider::ball(0.5), Transform::from_xyz(3.0, 0.0, 0.0)));
            },
        );
    });
    let door = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    game.run(1.0);
    let has_collider = |&part: &Entity| game.actor(SERVER, part).contains::<Collider>();
    let knob = game
        .get::<Children>(SERVER, door)
        .iter()
        .find(has_collider)
        .unwrap();
    let expect = |game: &mut Game, peer, solid: [bool; 2]| {
        game.run(1.0);
        assert_eq!([0.0, 3.0].map(|x| is_solid(game, peer, Vec3::X * x)), solid);
    };

    game.actor_mut(SERVER, door).insert(ColliderDisabled);
    expect(&mut game, CLIENT, [false, true]);
    game.actor_mut(SERVER, door).remove::<ColliderDisabled>();
    game.actor_mut(SERVER, knob).insert(ColliderDisabled);
    let late = game.join();
    expect(&mut game, CLIENT, [true, false]);
    expect(&mut game, late, [true, false]);
    game.actor_mut(SERVER, knob).remove::<ColliderDisabled>();
    game.actor_mut(SERVER, door).insert(RigidBodyDisabled);
    expect(&mut game, late, [false, false]);
    game.actor_mut(SERVER, door).remove::<RigidBodyDisabled>();
    expect(&mut game, late, [true, true]);
}

fn a_character_that_is_switched_off_stops_where_the_server_has_it(correction: Correction) {
    let mut game = Game::comparing(Link::TYPICAL, move |app, _| {
        _ = app.insert_resource(correction)
    });
    let player = spawn_player(&mut game);
    game.walk(CLIENT, player, Vec3::X);
    game.run(1.0);

    game.actor_mut(SERVER, player).insert(RigidBodyDisabled);
    game.run(2.0);
    game.assert_matches(player);
    let stopped = game.position(player);
    assert!(!is_solid(&mut game, CLIENT, stopped));
    game.actor_mut(SERVER, player).remove::<RigidBodyDisabled>();
    game.run(1.0);

    assert!(game.position(player).x > stopped.x + 3.0);
    game.assert_tracks(CLIENT, player, 1.0, 0.02);
}

#[test]
fn a_switch_that_is_removed_and_restored_in_one_frame_stays_off() {
    fn check<Off: Component + Default>() {
        let mut game = game_under(Correction::Predict);
        let door = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
        game.actor_mut(SERVER, door).insert(Off::default());
        game.run(1.0);

        for peer in [SERVER, CLIENT] {
            game.actor_mut(peer, door)
                .remove::<Off>()
                .insert(Off::default());
            game.run(1.0);
            assert!(!is_solid(&mut game, peer, Vec3::Y * 2.0), "{peer:?}");
        }
    }
    check::<ColliderDisabled>();
    check::<RigidBodyDisabled>();
}

#[test]
fn an_interpolated_spawn_is_not_solid_before_it_is_drawn() {
    let mut game = game_under(Correction::Interpolate);
    let actor = game.spawn(Prop::Paddle, Vec3::Y * 2.0);
    game.run_until(1.0, "it arrives", |game| game.find(CLIENT, actor).is_some());
    game.step();

    assert!(!is_drawn(&game, actor) && !is_solid(&mut game, CLIENT, Vec3::ZERO));
    game.run(0.5);
    assert!(is_drawn(&game, actor) && is_solid(&mut game, CLIENT, Vec3::ZERO));
}

#[test]
fn a_joint_reaches_clients_again_after_both_of_its_ends_were_pooled() {
    let mut game = Game::new(Link::TYPICAL);
    let first = game.spawn(Prop::Crate, Vec3::Y * 0.5);
    let joint = ImpulseJoint::new(
        first,
        SphericalJointBuilder::new().local_anchor1(Vec3::X * 1.5),
    );
    let second = game.spawn_with(Prop::Crate, vec3(1.5, 0.5, 0.0), joint);
    game.run(0.5);
    for actor in [first, second] {
        game.actor_mut(SERVER, actor).insert(Disabled);
        game.run(0.5);
    }
    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 0);

    for actor in [second, first] {
        game.actor_mut(SERVER, actor).remove::<Disabled>();
        game.run(0.5);
    }
    assert_eq!(game.count::<ImpulseJoint>(CLIENT), 1);
}
