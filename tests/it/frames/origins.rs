//! Large worlds, where each peer has its own origin.

use bevy::{math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};

use super::PEERS;
use crate::support::*;

under_each_correction!(
    a_ball_rolls_as_truly_far_from_zero_as_near_it_while_origins_shift,
    a_shift_disturbs_nothing_that_rests,
    attachments_and_anchors_move_with_the_origin,
    an_actor_out_of_range_is_reported_and_never_wrapped,
);

const SHIFT: Vec3 = vec3(300.0, -20.0, 700.0);

fn shift(game: &mut Game, peer: Peer, by: Vec3) {
    ShiftOrigin(by).apply(game.app(peer).world_mut());
}

/// Where `peer` draws the actor, measured from the shared zero.
fn drawn(game: &Game, peer: Peer, actor: Entity) -> DVec3 {
    let origin = game.world(peer).resource::<WorldOrigin>();
    origin.to_shared(game.mesh(peer, actor).translation)
}

#[track_caller]
fn assert_agree(game: &Game, actor: Entity, metres: f32) {
    let gap = drawn(game, CLIENT, actor) - drawn(game, SERVER, actor);
    assert_near(gap.as_vec3(), Vec3::ZERO, metres);
}

/// A game whose floor is this many metres from zero, where the peers' origins differ.
fn game_at(metres: f64, correction: Correction) -> Game {
    let mut game = Game::with(Link::TYPICAL, move |app, _| {
        let origin = WorldOrigin::new(DVec3::new(metres, 0.0, -metres));
        app.insert_resource(correction)
            .insert_resource(origin)
            .insert_resource(RelevancySettings::EVERYTHING);
    });
    shift(&mut game, CLIENT, vec3(17.3, 2.0, -40.0));
    game
}

fn a_ball_rolls_as_truly_far_from_zero_as_near_it_while_origins_shift(correction: Correction) {
    for metres in [0.0, 1_000.0, 50_000.0, 150_000.0] {
        let mut game = game_at(metres, correction);
        let push = Velocity::linear(Vec3::X * 6.0);
        let ball = game.spawn_with(Prop::Ball, Vec3::Y * 0.5, push);
        game.run(0.7);

        let mut before = PEERS.map(|peer| drawn(&game, peer, ball));
        for (peer, by) in [(CLIENT, SHIFT), (SERVER, -SHIFT)] {
            shift(&mut game, peer, by);
            game.watch(0.5, |game| {
                let now = PEERS.map(|peer| drawn(game, peer, ball));
                for (now, before) in now.iter().zip(before) {
                    let stride = *now - before;
                    assert!(stride.x > 0.0 && stride.length() < 0.1, "{stride}");
                }
                assert_agree(game, ball, 0.8);
                before = now;
            });
        }

        game.settle(&[ball]);
        assert_agree(&game, ball, MATCH_METRES);
        for peer in PEERS {
            game.assert_messages(peer, &[]);
        }
    }
}

fn a_shift_disturbs_nothing_that_rests(correction: Correction) {
    let mut game = game_at(0.0, correction);
    let mut actors = game.spawn_stacks(2, 3);
    game.settle(&actors);
    actors.push(game.spawn(Prop::Paddle, vec3(5.0, 3.0, 0.0)));
    actors.push(game.spawn(Prop::Marker, vec3(9.0, 3.0, 0.0)));
    game.run(1.0);
    let places: Vec<_> = actors.iter().map(|&a| drawn(&game, SERVER, a)).collect();

    for peer in PEERS {
        shift(&mut game, peer, SHIFT);
        game.watch(1.0, |game| {
            for (&actor, &place) in actors.iter().zip(&places) {
                for peer in PEERS {
                    let strayed = drawn(game, peer, actor) - place;
                    if strayed.length() > 0.002 {
                        println!(
                            "{peer:?} {:?} {actor} {strayed} {}",
                            game.now(),
                            game.is_asleep(peer, actors[0])
                        );
                    }
                    assert_near(strayed.as_vec3(), Vec3::ZERO, MATCH_METRES);
                }
            }
        });
        assert!(game.is_asleep(SERVER, actors[0]));
    }
    game.assert_quiet_for(2.0, &actors);
}

fn attachments_and_anchors_move_with_the_origin(correction: Correction) {
    let mut game = game_at(50_000.0, correction);
    let wall = (RigidBody::Fixed, Transform::from_xyz(0.0, 8.0, 0.0));
    let wall = game.server().world_mut().spawn(wall).id();
    let rod = SphericalJointBuilder::new().local_anchor2(vec3(-1.0, 2.0, 0.0));
    let bob = game.spawn_with(
        Prop::Crate,
        vec3(1.0, 6.0, 0.0),
        ImpulseJoint::new(wall, rod),
    );
    let cart = game.spawn_with(Prop::Paddle, vec3(5.0, 2.0, 0.0), Glide(Vec3::X));
    let rider = game.spawn_attached(Prop::Crate, cart, Vec3::Y * 2.0);
    game.run(1.0);

    for (peer, by) in [(CLIENT, SHIFT), (SERVER, -SHIFT)] {
        shift(&mut game, peer, by);
        game.watch(1.0, |game| {
            assert_agree(game, bob, 0.6);
            assert_agree(game, rider, 0.3);
            for peer in PEERS {
                let offset = Transform::from_xyz(0.0, 2.0, 0.0);
                assert_same_pose(game.mesh_on(peer, rider, cart), offset);
            }
        });
    }
}

fn an_actor_out_of_range_is_reported_and_never_wrapped(correction: Correction) {
    let mut game = game_at(199_990.0, correction);
    let balloon = game.spawn_with(
        Prop::Balloon,
        Vec3::Y * 5.0,
        Velocity::linear(Vec3::X * 5.0),
    );

    game.run(30.0);

    assert!(drawn(&game, SERVER, balloon).x > 200_100.0);
    assert!((drawn(&game, CLIENT, balloon).x - 200_000.0).abs() < 1.0);
    game.assert_messages(SERVER, &["more than 200000 m from zero"]);
    game.assert_messages(CLIENT, &[]);
}

#[test]
fn the_game_is_told_of_a_shift_and_can_keep_an_entity_out_of_it() {
    #[derive(Resource)]
    struct Told(Vec3);

    let mut game = Game::new(Link::TYPICAL);
    let world = game.client(0).world_mut();
    world.add_observer(|shift: On<OriginShifted>, mut commands: Commands| {
        commands.insert_resource(Told(shift.by));
    });
    let lamp = world.spawn(Transform::default()).id();
    let overlay = world.spawn((Transform::default(), IgnoreOriginShift)).id();

    shift(&mut game, CLIENT, SHIFT);
    shift(&mut game, CLIENT, Vec3::NAN);
    game.step();

    let world = game.world(CLIENT);
    let places = [lamp, overlay].map(|e| world.get::<GlobalTransform>(e).unwrap().translation());
    assert_eq!(places, [-SHIFT, Vec3::ZERO]);
    assert_eq!(world.resource::<Told>().0, SHIFT);
    game.assert_messages(CLIENT, &["finite"]);
}

#[test]
fn a_shift_does_not_change_the_course_of_bodies_in_contact() {
    let slide = |by: Vec3| {
        let mut game = Game::new(Link::TYPICAL);
        let crates = game.spawn_stacks(1, 2);
        game.run(0.3);
        for &actor in &crates {
            game.shove(SERVER, actor, Vec3::X);
        }
        game.run(0.1);
        shift(&mut game, SERVER, by);
        game.settle(&crates);
        drawn(&game, SERVER, crates[1]).as_vec3()
    };

    let unshifted = slide(Vec3::ZERO);
    for by in [SHIFT, -SHIFT] {
        assert_near(slide(by), unshifted, MATCH_METRES);
    }
}
