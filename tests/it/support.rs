//! A small game, and the words in which the tests tell their stories.
//!
//! An actor is always named by its entity on the server, whichever peer is asked about it.

mod accuracy;
mod game;
mod props;
mod walkers;

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon_actors::testing::Peer;

pub use accuracy::{SLOW, assert_no_jump};
pub use game::Game;
pub use props::{Glide, Orbit, Prop, Trail, add_game, add_props, mesh_of, rapier};
pub use walkers::{STANDING, add_block, add_box};

pub const SERVER: Peer = Peer::Server;
/// The first client to join.
pub const CLIENT: Peer = Peer::Client(0);

/// How near a mesh must be to the server's body to match it.
pub const MATCH_METRES: f32 = 0.005;
pub const MATCH_DEGREES: f32 = 0.5;

/// Turns each named `fn(Correction)` into one test for each correction.
macro_rules! under_each_correction {
    ($($test:ident),+ $(,)?) => {
        $crate::support::under_each_correction!(@module steer, Steer, $($test),+);
        $crate::support::under_each_correction!(@module interpolate, Interpolate, $($test),+);
        $crate::support::under_each_correction!(@module predict, Predict, $($test),+);
    };
    (@module $module:ident, $correction:ident, $($test:ident),+) => {
        mod $module {
            $(
                #[test]
                fn $test() {
                    super::$test(bevy_replicon_actors::prelude::Correction::$correction);
                }
            )+
        }
    };
}
pub(crate) use under_each_correction;

pub fn seconds(seconds: f32) -> Duration {
    Duration::from_secs_f32(seconds)
}

/// The angle between two rotations, exact even when it is tiny.
pub fn degrees_between(a: Quat, b: Quat) -> f32 {
    let turn = a * b.inverse();
    (2.0 * turn.xyz().length().atan2(turn.w.abs())).to_degrees()
}

#[track_caller]
pub fn assert_near(actual: Vec3, expected: Vec3, metres: f32) {
    let gap = actual.distance(expected);
    assert!(
        gap <= metres,
        "{actual} is {gap} from {expected}, and should be within {metres}"
    );
}

#[track_caller]
pub fn assert_same_pose(actual: Transform, expected: Transform) {
    assert_near(actual.translation, expected.translation, MATCH_METRES);
    let degrees = degrees_between(actual.rotation, expected.rotation);
    assert!(
        degrees <= MATCH_DEGREES,
        "{} is {degrees}° from {}",
        actual.rotation,
        expected.rotation
    );
}

/// Asserts that every frame of `trail` moves by `stride`, give or take the share `slack` of it.
#[track_caller]
pub fn assert_even(trail: &[Transform], stride: Vec3, slack: f32) {
    assert!(trail.len() > 10, "too few frames were drawn to judge");
    for (frame, pair) in trail.windows(2).enumerate() {
        let moved = pair[1].translation - pair[0].translation;
        assert!(
            moved.distance(stride) <= stride.length() * slack,
            "frame {frame} moved by {moved}, where an even motion is {stride}"
        );
    }
}
