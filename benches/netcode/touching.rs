//! A player runs behind a friend, and watches one push a crate.

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};

use crate::{
    owner::{self, OWNER},
    report::{Check, Target},
    runs::Runs,
    yard::{FRIEND, Yard},
};

const TICKS: u32 = 15 * 60;
/// Metres between the two centres, as they set off.
const HEAD_START: f32 = 1.5;

#[derive(Debug)]
enum Touch {
    Following,
    Pushing,
}

pub fn touching(_: &mut Runs) -> Vec<Check> {
    use Touch::*;
    let steady = follow(|_| true).into_iter().filter(|&metres| metres > 0.01);
    let count = steady.count() as f64;
    let stopping = follow(|tick| tick % 120 < 80).into_iter();
    let worst = f64::from(stopping.fold(0.0, f32::max)) * 100.0;
    [
        (Following, "corrections over 1 cm, steady", count, 0.0),
        (Following, "largest correction at a stop, cm", worst, 50.0),
        (Pushing, "false gap from 2.5 m, cm", false_gap_cm(2.5), 5.0),
        (Pushing, "false gap from 20 m, cm", false_gap_cm(20.0), 5.0),
    ]
    .map(|(scene, figure, value, limit)| Check::new(scene, figure, value, Target::AtMost(limit)))
    .into()
}

/// How many metres each of the follower's ticks was corrected, once both have set off.
fn follow(friend_runs: fn(u32) -> bool) -> Vec<f32> {
    let mut yard = Yard::new(Link::TYPICAL, 2, owner::plugin);
    let player = yard.seat(Vec3::ZERO);
    owner::give(&mut yard, player);
    let friend = yard.join(FRIEND, Vec3::X * HEAD_START, Character::default());
    yard.warm_up();

    yard.run(OWNER, player, Vec3::X);
    for tick in 0..60 + TICKS {
        if tick == 60 {
            owner::take_corrections(&yard);
        }
        yard.run(FRIEND, friend, Vec3::X * f32::from(friend_runs(tick)));
        yard.step();
    }
    let corrections = owner::take_corrections(&yard);
    corrections.iter().map(|step| step.in_world).collect()
}

/// The mean error of the drawn distance between the friend and its crate, while the player keeps
/// this many metres to their side.
fn false_gap_cm(aside: f32) -> f64 {
    let mut yard = Yard::new(Link::TYPICAL, 2, |_| {});
    let player = yard.seat(Vec3::Z * aside);
    let walker = Character {
        max_speed: 4.0,
        ..default()
    };
    let friend = yard.join(FRIEND, Vec3::ZERO, walker);
    let load = yard.add_crate(Vec3::X * 3.0);
    yard.warm_up();

    let mut sum = 0.0;
    for tick in 0..TICKS {
        let to_load = yard.simulated(FRIEND, load) - yard.simulated(FRIEND, friend);
        let pushes = f32::from(tick % 180 < 130);
        yard.run(FRIEND, friend, to_load.with_y(0.0).normalize() * pushes);
        let to_post = yard.truth(friend) + Vec3::Z * aside - yard.simulated(OWNER, player);
        yard.run(OWNER, player, to_post.with_y(0.0).clamp_length_max(1.0));
        yard.step();

        let [friend, load] = [friend, load].map(|actor| owner::sample(&yard, actor));
        sum += (friend.drawn.distance(load.drawn) - friend.truth.distance(load.truth)).abs();
    }
    f64::from(sum) * 100.0 / f64::from(TICKS)
}
