//! A player watches another character turn steadily.

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP},
};

use crate::{
    owner::OWNER,
    report::{Check, Target},
    runs::Runs,
    session::Network,
    yard::{FRIEND, Yard},
};

/// What turns the character.
#[derive(Debug, Clone, Copy)]
enum Turner {
    /// Another player's view, which the character faces.
    View,
    /// A bot's input, which walks the character round a circle.
    Walk,
    /// The server's game, through the `Transform`.
    Transform,
}

/// In radians a second, and metres from the watcher.
const TURNS: [(f32, f32); 4] = [(0.3, 2.0), (0.8, 2.0), (0.8, 20.0), (2.0, 20.0)];

pub fn turning(_: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for turner in [Turner::View, Turner::Walk, Turner::Transform] {
        for (network, limit) in [(Network::Typical, 5.0), (Network::Bad, 10.0)] {
            let errors =
                TURNS.map(|(rate, distance)| rate_error(network.link(), turner, rate, distance));
            let worst = f64::from(errors.into_iter().fold(0.0, f32::max)) * 100.0;
            let scene = format_args!("{turner:?}, `{}`", network.name());
            checks.push(Check::new(
                scene,
                "error of the rate of turn, %",
                worst,
                Target::AtMost(limit),
            ));
        }
    }
    checks
}

/// The mean error of the drawn rate of turn over eight seconds, as a share of the true `rate`.
fn rate_error(link: Link, turner: Turner, rate: f32, distance: f32) -> f32 {
    let mut yard = Yard::new(link, 2, |_| {});
    yard.seat(Vec3::ZERO);
    let (ground, facing) = (
        Vec3::NEG_X * distance,
        Character {
            turn_speed: 0.0,
            ..default()
        },
    );
    let actor = match turner {
        Turner::View => yard.join(FRIEND, ground, facing),
        _ => yard.spawn(ground + Vec3::Y, Character::default()),
    };
    yard.warm_up();

    let (step, mut headings) = (rate * STEP.as_secs_f32(), Vec::new());
    for frame in 0..600 {
        let yaw = frame as f32 * step;
        let mut own = yard.server().world_mut().entity_mut(actor);
        match turner {
            Turner::View => yard.input::<CharacterInput>(FRIEND, actor).yaw = yaw,
            Turner::Walk => {
                own.get_mut::<CharacterInput>().unwrap().movement =
                    Quat::from_rotation_y(yaw) * Vec3::NEG_Z
            }
            Turner::Transform => {
                own.get_mut::<Transform>().unwrap().rotation = Quat::from_rotation_y(yaw)
            }
        }
        yard.step();
        let copy = yard.on_client(OWNER, actor).unwrap();
        headings.push(
            yard.world(Peer::Client(OWNER))
                .get::<DrawnPose>(copy)
                .unwrap()
                .rotation
                * Vec3::X,
        );
    }
    let errors = headings[120..]
        .windows(2)
        .map(|pair| (pair[0].cross(pair[1]).y.asin() / step - 1.0).abs());
    errors.clone().sum::<f32>() / errors.count() as f32
}
