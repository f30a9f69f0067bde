//! Curves, timed forces and straight moves.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

use crate::support::*;

const ROLL: u16 = 0;
const VAULT: u16 = 1;

#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Keys {
    play: bool,
    cancel: bool,
}

impl ActorInput for Keys {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.play, &mut self.cancel]
    }
}

#[derive(Component, Serialize, Deserialize)]
struct Plays(RootMotion);

impl MovementRules for Plays {
    type Input = Keys;

    fn step(&mut self, keys: &Keys, context: &mut MoveContext) {
        if keys.play {
            context.motion.play(self.0);
        }
        if keys.cancel {
            context.motion.stop_root_motion();
        }
        context.walk();
    }
}

/// A player who has just pressed the key, with a wall 1 m high across −Z at `wall` metres.
fn playing(motion: RootMotion, wall: f32) -> (Game, Entity) {
    let mut game = Game::in_level(move |app| {
        app.add_movement_rules::<Plays>();
        add_box(app, vec3(-9.0, 0.0, -wall), vec3(9.0, 1.0, -wall - 9.0), ());
        let roll = [
            (Vec3::ZERO, 0.0),
            (Vec3::NEG_Z * 4.0, 1.0),
            (Vec3::NEG_Z * 4.0, FRAC_PI_2),
        ];
        let vault = [
            Vec3::ZERO,
            Vec3::Y * 1.1,
            vec3(0.0, 1.1, -2.0),
            vec3(0.0, 1.1, -2.0),
        ];
        let mut curves = app.world_mut().resource_mut::<RootMotionCurves>();
        curves.insert(ROLL, RootMotionCurve::new(seconds(2.0), roll).unwrap());
        curves.insert(
            VAULT,
            RootMotionCurve::new(seconds(0.9), vault.map(|at| (at, 0.0))).unwrap(),
        );
    });
    game.join();
    let player = game.spawn_player(Vec3::ZERO, Plays(motion));
    game.edit::<Keys>(CLIENT, player, |keys| keys.play = true);
    (game, player)
}

#[track_caller]
fn assert_ends_on(game: &mut Game, player: Entity, ground: Vec3, metres: f32) {
    game.run(4.0);
    assert_near(game.position(player), ground + Vec3::Y * STANDING, metres);
    game.assert_stands(player);
    game.assert_matches(player);
    game.assert_predicted();
}

#[test]
fn a_curve_starts_at_once_and_moves_and_turns_it_by_its_samples() {
    let (mut game, player) = playing(RootMotion::curve(ROLL), 20.0);
    game.step();
    assert!(game.capsule(CLIENT, player).z < -0.05);
    assert_ends_on(&mut game, player, Vec3::NEG_Z * 4.0, 0.005);
    assert_near(
        *game.get::<Transform>(SERVER, player).forward(),
        Vec3::NEG_X,
        0.01,
    );
}

#[test]
fn a_watcher_keeps_step_with_the_curve() {
    let (mut game, player) = playing(RootMotion::curve(ROLL), 20.0);
    let watcher = bevy_replicon_actors::testing::Peer::Client(1);
    game.run(0.5);
    game.watch(1.3, |game| {
        let [truth, seen] =
            [SERVER, watcher].map(|peer| game.motion(peer, player).root_motion().unwrap());
        assert_eq!(seen.curve_id(), Some(ROLL));
        assert!(seen.elapsed().abs_diff(truth.elapsed()) < seconds(0.04));
    });
}

#[test]
fn a_wall_stops_a_roll_and_a_vault_clears_it() {
    for (curve, end) in [(ROLL, vec3(0.0, 0.0, -0.59)), (VAULT, vec3(0.0, 1.0, -2.0))] {
        let (mut game, player) = playing(RootMotion::curve(curve), 1.0);
        assert_ends_on(&mut game, player, end, 0.01);
    }
}

#[test]
fn a_curve_can_be_cancelled() {
    let (mut game, player) = playing(RootMotion::curve(ROLL), 20.0);
    game.run(0.25);
    game.edit::<Keys>(CLIENT, player, |keys| keys.cancel = true);
    // A metre of the curve, and then it brakes from 4 m/s.
    assert_ends_on(&mut game, player, Vec3::NEG_Z * 1.4, 0.1);
}

#[test]
fn a_move_ends_at_its_goal_and_a_force_gives_its_impulse() {
    let goal = vec3(3.0, 0.0, 4.0);
    let (mut game, player) = playing(RootMotion::move_to(Vec3::ZERO, goal, seconds(0.4)), 20.0);
    assert_ends_on(&mut game, player, goal, 0.005);

    // 1.25 m while it reaches 5 m/s, and half that to brake.
    let (mut game, player) = playing(RootMotion::force(Vec3::X * 800.0, seconds(0.5)), 20.0);
    assert_ends_on(&mut game, player, Vec3::X * 1.875, 0.06);
}

#[test]
fn an_unknown_or_impossible_curve_is_refused_by_name() {
    let (mut game, player) = playing(RootMotion::curve(77), 20.0);
    assert_ends_on(&mut game, player, Vec3::ZERO, 0.005);
    let problems = String::from_iter(game.world(SERVER).resource::<ActorProblems>().iter());
    assert!(problems.contains("curve 77"), "{problems}");

    let error = |duration, samples: &[Vec3]| {
        let samples = samples.iter().map(|&at| (at, 0.0));
        RootMotionCurve::new(seconds(duration), samples)
            .unwrap_err()
            .to_string()
    };
    assert!(error(0.0, &[Vec3::X; 2]).contains("duration"));
    assert!(error(1.0, &[Vec3::X]).contains("samples"));
    assert!(error(1.0, &[Vec3::NAN; 2]).contains("position"));
    assert!(RootMotionCurve::new(seconds(1.0), std::iter::repeat((Vec3::X, 0.0))).is_err());
}
