use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use super::watch_from;
use crate::support::{CLIENT, Game, Glide, Orbit, Prop, SERVER, assert_near, filter};

/// The first client sees 20 m from the origin, and keeps what it has out to 22 m.
fn short_sighted(link: Link) -> (Game, Entity) {
    let mut game = Game::new(link);
    game.app(SERVER).insert_resource(RelevancySettings {
        range: 20.0,
        ..default()
    });
    let viewer = watch_from(&mut game, Vec3::Y);
    (game, viewer)
}

fn move_to(game: &mut Game, entity: Entity, x: f32) {
    game.actor_mut(SERVER, entity)
        .insert(Transform::from_xyz(x, 1.0, 0.0));
    game.run(1.0);
}

fn has(game: &Game, actor: Entity) -> bool {
    game.find(CLIENT, actor).is_some()
}

#[test]
fn an_actor_crosses_the_edge_back_and_forth_without_flickering() {
    let (mut game, _) = short_sighted(Link::TYPICAL);
    let actor = game.spawn(Prop::Marker, vec3(21.0, 1.0, 0.0));
    for _ in 0..3 {
        move_to(&mut game, actor, 21.0);
        assert!(!has(&game, actor));
        move_to(&mut game, actor, 19.0);
        game.assert_matches(actor);
        let copy = game.find(CLIENT, actor);
        move_to(&mut game, actor, 21.0);
        game.assert_matches(actor);
        assert_eq!(game.find(CLIENT, actor), copy);
        move_to(&mut game, actor, 23.0);
        assert!(!has(&game, actor));
    }
}

#[test]
fn a_body_that_keeps_crossing_the_edge_on_a_bad_link_ends_in_its_place() {
    for correction in [
        Correction::Steer,
        Correction::Interpolate,
        Correction::Predict,
    ] {
        let (mut game, viewer) = short_sighted(Link::BAD);
        game.app(CLIENT).insert_resource(correction);
        let actor = game.spawn(Prop::Crate, vec3(10.0, 0.5, 0.0));
        for turn in 0..40 {
            game.shove(
                SERVER,
                actor,
                vec3(0.0, 3.0, if turn % 8 < 4 { 1.0 } else { -1.0 }),
            );
            game.actor_mut(SERVER, viewer).insert(Transform::from_xyz(
                if turn % 2 == 0 { -30.0 } else { 0.0 },
                1.0,
                0.0,
            ));
            game.run(0.02 * (turn % 13) as f32 + 0.02);
        }
        game.settle(&[actor]);
        game.run(1.5);
        game.assert_matches(actor);
        assert_eq!(game.count::<NetActor>(CLIENT), 1);
    }
}

#[test]
fn an_actor_may_have_its_own_range_or_always_be_relevant() {
    let (mut game, _) = short_sighted(Link::TYPICAL);
    let cases = [
        (10.0, Relevancy::Range(5.0), false),
        (50.0, Relevancy::Range(60.0), true),
        (900.0, Relevancy::Range(1000.0), true),
        (1100.0, Relevancy::Range(1000.0), false),
        (90_000.0, Relevancy::Always, true),
    ];
    let actors = cases.map(|(x, relevancy, _)| {
        game.spawn_with(
            Prop::Marker,
            Vec3::X * x,
            NetActor {
                relevancy,
                ..default()
            },
        )
    });
    game.run(1.0);
    assert_eq!(
        actors.map(|actor| has(&game, actor)),
        cases.map(|(.., relevant)| relevant)
    );

    game.actor_mut(SERVER, actors[0])
        .get_mut::<NetActor>()
        .unwrap()
        .relevancy = Relevancy::Default;
    game.run(1.0);
    assert!(has(&game, actors[0]));
}

#[test]
fn what_is_attached_or_jointed_comes_and_goes_as_one() {
    let (mut game, viewer) = short_sighted(Link::TYPICAL);
    let (crane, hook) = (
        game.spawn(Prop::Marker, vec3(15.0, 1.0, 0.0)),
        game.spawn(Prop::Marker, Vec3::X * 60.0),
    );
    game.actor_mut(SERVER, hook)
        .attach(crane, AttachPose::KeepWorld);
    let (near, far) = (
        game.spawn(Prop::Balloon, vec3(15.0, 3.0, 0.0)),
        game.spawn(Prop::Balloon, vec3(45.0, 3.0, 0.0)),
    );
    game.actor_mut(SERVER, far)
        .insert(ImpulseJoint::new(near, RopeJointBuilder::new(31.0)));
    let all = [crane, hook, near, far];
    let assert_shown = |game: &Game| {
        game.assert_all_match(&[crane, near, far]);
        assert_near(game.mesh(CLIENT, hook).translation, Vec3::X * 60.0, 0.005);
    };
    game.run(1.5);
    assert_shown(&game);

    move_to(&mut game, viewer, 80.0);
    assert_eq!(all.map(|actor| has(&game, actor)), [false; 4]);
    move_to(&mut game, viewer, 0.0);
    assert_shown(&game);
}

#[test]
fn nothing_reaches_a_client_of_what_range_or_the_game_hides() {
    filter!(Secret, Entity, WhileVisible);

    let mut game = Game::with(Link::TYPICAL, |app, _| {
        app.add_visibility_filter::<Secret>();
    });
    watch_from(&mut game, Vec3::ZERO);
    let restless = || (Glide(Vec3::X), Orbit(5.0));
    let near_secret = game.spawn_with(Prop::Marker, Vec3::Y, (restless(), Secret));
    let far_secret = game.spawn_with(Prop::Marker, Vec3::X * 500.0, (restless(), Secret));
    let far = game.spawn_with(Prop::Marker, Vec3::X * 500.0, restless());
    let doomed = game.spawn_with(Prop::Marker, Vec3::Y, (restless(), Secret));
    game.run(1.0);
    game.actor_mut(SERVER, doomed).despawn();
    game.run(1.0);
    assert_eq!(
        (game.stats().records, game.count::<NetActor>(CLIENT)),
        (0, 0)
    );

    let client = game.client_entity(0);
    game.actor_mut(SERVER, client).insert(Secret);
    game.run(1.0);
    assert_eq!(
        [near_secret, far_secret, far].map(|actor| has(&game, actor)),
        [true, false, false]
    );
}

#[test]
fn a_sleeping_body_stays_put_while_what_it_rests_on_is_out_of_range() {
    for correction in [Correction::Steer, Correction::Predict] {
        let (mut game, viewer) = short_sighted(Link::TYPICAL);
        game.app(CLIENT).insert_resource(correction);
        let stack = game.spawn_stacks(1, 3);
        game.actor_mut(SERVER, stack[0])
            .get_mut::<NetActor>()
            .unwrap()
            .relevancy = Relevancy::Range(5.0);
        game.settle(&stack);
        game.take_trail(CLIENT, stack[2]);

        move_to(&mut game, viewer, 10.0);
        game.run(1.0);
        assert!(!has(&game, stack[0]));
        game.assert_all_match(&stack[1..]);
        let top = game.position(stack[2]);
        assert!(
            game.take_trail(CLIENT, stack[2])
                .drawn
                .iter()
                .all(|pose| pose.translation.distance(top) < 0.005)
        );
        game.assert_quiet_for(1.0, &stack[1..]);
    }
}

#[test]
fn a_body_reaches_no_further_than_its_own_edge_once_a_piece_is_unwelded() {
    let (mut game, _) = short_sighted(Link::TYPICAL);
    let [piece, root] = [10.0, 40.0].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 0.0)));
    game.run(0.5);
    game.actor_mut(SERVER, piece).weld(root);
    game.run(1.0);
    assert!(has(&game, root));

    game.shove(SERVER, root, Vec3::Y * 3.0);
    game.run(0.1);
    game.actor_mut(SERVER, piece).unweld();
    game.run(4.0);

    assert!(!has(&game, root));
}

#[test]
fn a_piece_that_is_welded_on_from_out_of_range_causes_no_warning() {
    for wait in 0..12 {
        let (mut game, _) = short_sighted(Link::BAD);
        let [root, piece] = [10.0, 40.0].map(|x| game.spawn(Prop::Crate, vec3(x, 0.5, 0.0)));
        game.run(1.0 + wait as f32 * 0.05);

        game.actor_mut(SERVER, piece).weld(root);
        game.shove(SERVER, root, vec3(0.0, 5.0, 3.0));
        game.actor_mut(SERVER, root)
            .get_mut::<Velocity>()
            .unwrap()
            .angular = Vec3::Y;
        game.run(2.0);

        let problems = game.world(CLIENT).resource::<ActorProblems>();
        assert_eq!(problems.iter().next(), None);
    }
}
