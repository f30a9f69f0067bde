//! A small game, and the words in which the tests tell their stories.
//!
//! An actor is always named by its entity on the server, whichever peer is asked about it.

mod accuracy;
mod bodies;
pub mod frames;
mod game;
mod props;
mod walkers;

use std::{sync::Mutex, thread, time::Duration};

use bevy::{math::DVec3, prelude::*};
use bevy_replicon_actors::{WorldOrigin, testing::Peer};

pub use accuracy::{SLOW, assert_no_jump};
pub use bodies::{EveryProperty, body_of, every_property, every_shape};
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

/// Declares a visibility filter that denies the clients that lack the same component, or the one after `for`.
macro_rules! filter {
    ($(#[$attribute:meta])* $name:ident, $scope:ty, $lifetime:ident) => {
        filter!($(#[$attribute])* $name for Self, $scope, $lifetime);
    };
    ($(#[$attribute:meta])* $name:ident for $client:ty, $scope:ty, $lifetime:ident) => {
        #[derive(Component)]
        #[component(immutable)]
        $(#[$attribute])*
        struct $name;

        impl VisibilityFilter for $name {
            type ClientComponent = $client;
            type Scope = $scope;
            const LIFETIME: ScopeLifetime = ScopeLifetime::$lifetime;

            fn is_visible(&self, _: Entity, own: Option<&$client>) -> bool {
                own.is_some()
            }
        }
    };
}
pub(crate) use filter;

/// Plays every seed, on as many threads as there are cores, and returns the results in order.
pub fn each_seed<T: Send>(
    seeds: impl IntoIterator<Item = u64>,
    play: impl Fn(u64) -> T + Sync,
) -> Vec<T> {
    let seeds = Mutex::new(Vec::from_iter(seeds).into_iter().enumerate());
    let work = || {
        let next = || seeds.lock().unwrap().next();
        let play = |(index, seed)| {
            println!("seed {seed}");
            (index, play(seed))
        };
        Vec::from_iter(std::iter::from_fn(next).map(play))
    };
    let mut results: Vec<(usize, T)> = thread::scope(|scope| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = Vec::from_iter((0..cores).map(|_| scope.spawn(work)));
        let results = workers.into_iter().map(|worker| worker.join().unwrap());
        results.flatten().collect()
    });
    results.sort_by_key(|&(index, _)| index);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The seeds that an environment variable gives, as in `0..300`, or else the `usual` ones.
pub fn seeds_from(variable: &str, usual: impl IntoIterator<Item = u64>) -> Vec<u64> {
    let Ok(range) = std::env::var(variable) else {
        return usual.into_iter().collect();
    };
    let ends = range.split_once("..");
    let (first, end) = ends.unwrap_or_else(|| panic!("{variable} should look like 0..300"));
    (first.parse().unwrap()..end.parse().unwrap()).collect()
}

pub fn seconds(seconds: f32) -> Duration {
    Duration::from_secs_f32(seconds)
}

/// An entity's pose from the shared zero, by its `Transform` and its ancestors'.
pub fn shared_pose(world: &World, entity: Entity) -> Option<(DVec3, Quat)> {
    let parent = |&own: &Entity| world.get(own).map(ChildOf::parent);
    let ancestors = std::iter::successors(parent(&entity), parent);
    let own = *world.get::<Transform>(entity)?;
    let pose = (ancestors.filter_map(|above| world.get(above)))
        .fold(own, |inner, &outer: &Transform| outer * inner);
    let origin = world.resource::<WorldOrigin>();
    Some((origin.to_shared(pose.translation), pose.rotation))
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
