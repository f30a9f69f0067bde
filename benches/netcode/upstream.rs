//! What a player sends.

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::STEP};

use crate::{
    owner::OWNER,
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs},
    session::Network,
    yard::Yard,
};

pub fn upstream(_: &mut Runs) -> Vec<Check> {
    let checks = |(network, unchanged, moving): (Network, _, _)| {
        let link = network.name();
        [
            ("kbit/s, standing", standing as fn(_) -> _, unchanged),
            ("kbit/s, key held", key_held, unchanged),
            ("kbit/s, mouse moving", mouse_moving, moving),
        ]
        .map(|(figure, script, target)| {
            let kbit = kbit_per_second(network, script);
            Check::new(format_args!("Alone, `{link}`"), figure, kbit, target)
        })
    };
    [
        (Network::Typical, Target::AtMost(18.5), Target::AtMost(48.0)),
        (Network::Bad, Target::None, Target::AtMost(61.0)),
    ]
    .into_iter()
    .flat_map(checks)
    .collect()
}

fn standing(_: f32) -> CharacterInput {
    default()
}

fn key_held(_: f32) -> CharacterInput {
    CharacterInput {
        movement: Vec3::NEG_Z,
        ..default()
    }
}

fn mouse_moving(seconds: f32) -> CharacterInput {
    let yaw = 2.0 * (1.8 * seconds).sin();
    CharacterInput {
        movement: Quat::from_rotation_y(yaw) * Vec3::NEG_Z,
        yaw,
        pitch: 0.3 * (3.0 * seconds).sin(),
        jump: false,
    }
}

fn kbit_per_second(network: Network, script: fn(f32) -> CharacterInput) -> f64 {
    let mut yard = Yard::new(network.link(), 1, |_| {});
    let player = yard.seat(Vec3::ZERO);
    yard.warm_up();
    let before = yard.upstream(OWNER);
    for tick in 0..MEASURED_TICKS {
        *yard.input(OWNER, player) = script((STEP * tick).as_secs_f32());
        yard.step();
    }
    (yard.upstream(OWNER) - before).kbit_per_second(STEP * MEASURED_TICKS)
}
