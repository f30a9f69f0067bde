//! A client waves a hand that it was lent, and another player watches.

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Peer, STEP},
};

use crate::{
    owner::{self, OWNER},
    recording::{Recording, Sample, percentile},
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs},
    session::Network,
    yard::{FRIEND, Yard},
};

pub fn lent(_: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for (network, most) in [(Network::Typical, 5.0), (Network::Bad, 10.0)] {
        let (corrections, off_path) = wave(network);
        let figures = [
            ("the owner's corrections", corrections, 0.0),
            ("a watcher's 99% off the owner's path, cm", off_path, most),
        ];
        checks.extend(figures.map(|(figure, value, limit)| {
            Check::new(
                format_args!("Hand, `{}`", network.name()),
                figure,
                value,
                Target::AtMost(limit),
            )
        }));
    }
    checks
}

fn wave(network: Network) -> (f64, f64) {
    let mut yard = Yard::new(network.link(), 2, |app| {
        app.add_observer(|add: On<Add, NetActor>, mut commands: Commands| {
            _ = commands.entity(add.entity).with_child(SmoothedMesh)
        });
    });
    yard.seat(Vec3::Z * 15.0);
    let hand = yard.join(FRIEND, Vec3::ZERO, ClientAuthority::default());
    yard.warm_up();
    let (mut recording, mut corrections) = (Recording::default(), 0.0);
    for tick in 0..MEASURED_TICKS {
        let time = tick as f32 * STEP.as_secs_f32();
        let place = vec3(
            (4.0 * time).sin() * 0.6,
            1.0 + (5.3 * time).sin() * 0.3,
            (1.1 * time).sin() * 2.0,
        );
        yard.input::<Transform>(FRIEND, hand).translation = place;
        yard.step();
        let copy = yard.on_client(FRIEND, hand).unwrap();
        let drawn = yard
            .world(Peer::Client(FRIEND))
            .get::<DrawnPose>(copy)
            .unwrap();
        corrections += f64::from(
            yard.simulated(FRIEND, hand) != place || drawn.translation.distance(place) > 0.1,
        );
        let drawn = owner::drawn(&yard, OWNER, hand).translation();
        recording.push(vec![Sample {
            truth: place,
            speed: 0.0,
            drawn,
            drawn_rotation: default(),
        }]);
    }
    let off_path = recording
        .placeable()
        .map(|frame| f64::from(recording.place(frame, 0).off_path) * 100.0);
    (corrections, percentile(&mut Vec::from_iter(off_path), 99))
}
