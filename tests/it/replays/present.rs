//! Which moment a client shows, and changing that while running.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::support::*;

const WALK: Vec3 = Vec3::new(3.0, 0.0, 0.0);

under_each_correction!(a_slow_client_never_draws_a_body_through_the_floor);

fn spawn_walking(game: &mut Game, prop: Prop, at: Vec3) -> Entity {
    match prop {
        Prop::Balloon => game.spawn_with(prop, at, Velocity::linear(WALK)),
        _ => game.spawn_with(prop, at, Glide(WALK)),
    }
}

#[test]
fn plain_and_kinematic_actors_are_at_the_present_and_turning() {
    for prop in [Prop::Marker, Prop::Paddle] {
        let mut game = Game::comparing(SLOW, |_, _| {});
        let actor = spawn_walking(&mut game, prop, Vec3::Y * 2.0);
        game.actor_mut(SERVER, actor)
            .insert(super::riding::Spin(1.5));
        super::riding::add_spin(game.server());
        game.run(1.0);

        for [seen, truth] in game.compare(CLIENT, actor, 3.0) {
            assert_near(seen.translation, truth.translation, 0.045);
            assert!(degrees_between(seen.rotation, truth.rotation) < 3.0);
        }
        let drawn = game.mesh(CLIENT, actor).translation;
        assert_near(drawn, game.mesh(SERVER, actor).translation, 0.1);
    }
}

#[test]
fn an_override_changes_the_correction_of_one_actor_only() {
    let mut game = Game::new(SLOW);
    let [predicted, interpolated] =
        [2.0, 4.0].map(|y| spawn_walking(&mut game, Prop::Balloon, Vec3::Y * y));
    let lag = |game: &Game, actor| {
        game.mesh(SERVER, actor).translation.x - game.mesh(CLIENT, actor).translation.x
    };
    game.run(1.0);

    game.actor_mut(CLIENT, interpolated)
        .insert(ActorOverride(Correction::Interpolate));
    game.run(2.0);
    assert!(lag(&game, predicted).abs() < 0.1 && lag(&game, interpolated) > 0.35);
    assert!(*game.get::<RigidBody>(CLIENT, interpolated) != RigidBody::Dynamic);

    game.actor_mut(CLIENT, interpolated)
        .remove::<ActorOverride<Correction>>();
    game.run(2.0);
    assert!(lag(&game, interpolated).abs() < 0.1);
    assert!(*game.get::<RigidBody>(CLIENT, interpolated) == RigidBody::Dynamic);
}

#[test]
fn switching_between_corrections_draws_no_jump() {
    use Correction::*;

    for prop in [Prop::Balloon, Prop::Paddle, Prop::Marker] {
        for by_override in [true, false] {
            let mut game = Game::new(Link::TYPICAL);
            let actor = spawn_walking(&mut game, prop, Vec3::Y * 2.0);
            game.run(2.0);

            // Each is left for each of the other two.
            for correction in [Steer, Interpolate, Predict, Interpolate, Steer, Predict] {
                game.take_trail(CLIENT, actor);
                game.run(0.1);
                if by_override {
                    game.actor_mut(CLIENT, actor)
                        .insert(ActorOverride(correction));
                } else {
                    game.app(CLIENT).insert_resource(correction);
                }
                game.run(1.5);

                println!("{prop:?} to {correction:?}");
                assert_even(&game.take_trail(CLIENT, actor).drawn, WALK / 60.0, 1.0);
            }
        }
    }
}

fn a_slow_client_never_draws_a_body_through_the_floor(correction: Correction) {
    let mut game = Game::correcting(Link::TYPICAL, correction);
    game.set_frame_rate(CLIENT, 5.0);
    game.run(3.0);
    let bodies: Vec<_> = (0..16)
        .map(|i| {
            let prop = [Prop::Crate, Prop::Ball][i % 2];
            game.spawn(prop, vec3(i as f32 * 3.0, 1.0 + i as f32 * 0.9, 0.0))
        })
        .collect();
    game.settle(&bodies);
    game.run(1.0);

    game.assert_all_match(&bodies);
    let lowest = |trail: &[Transform]| trail.iter().map(|at| at.translation.y).fold(0.5, f32::min);
    for actor in bodies {
        // The server's own bodies sink in for a step when they land hard.
        let truth = lowest(&game.take_trail(SERVER, actor).stepped);
        let drawn = lowest(&game.take_trail(CLIENT, actor).drawn);
        assert!(
            drawn > truth - 0.1,
            "drawn at {drawn}, but never below {truth}"
        );
    }
}
