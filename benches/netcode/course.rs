//! A scripted player runs the arena's obstacle course.

#[path = "../../examples/arena/course.rs"]
mod parts;

use std::time::Duration;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet},
};

use self::parts::{layout, pilot::Pilot, rules::athlete};
use crate::{
    owner::{self, OWNER},
    report::{Check, Target},
    runs::{Runs, WARM_UP_TICKS},
};

const LAPS: u64 = 10;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn course(_: &mut Runs) -> Vec<Check> {
    let checks = |(name, link)| {
        let metres: Vec<_> = (0..LAPS).flat_map(|seed| corrections(link, seed)).collect();
        let share =
            metres.iter().filter(|&&metres| metres > 0.01).count() as f64 / metres.len() as f64;
        let worst = f64::from(metres.into_iter().fold(0.0, f32::max));
        [
            Check::new(
                format_args!("Course, `{name}`"),
                "% of ticks corrected over 1 cm",
                100.0 * share,
                Target::Under(0.5),
            ),
            Check::new(
                format_args!("Course, `{name}`"),
                "largest correction, cm",
                100.0 * worst,
                Target::AtMost(10.0),
            ),
        ]
    };
    [("typical", Link::TYPICAL), ("bad", Link::BAD)]
        .into_iter()
        .flat_map(checks)
        .collect()
}

/// By how many metres each of the owner's ticks was corrected, on one lap.
fn corrections(link: Link, seed: u64) -> Vec<f32> {
    let mut net = TestNet::new(link, seed, |app, _| {
        let rapier = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
        app.add_plugins((
            RepliconPlugins,
            rapier,
            ActorPlugins,
            parts::plugin,
            owner::plugin,
        ));
    });
    net.add_client();
    let server = net.server().world_mut();
    layout::spawn(&mut server.commands(), Vec3::ZERO);
    let start = Transform::from_xyz(0.0, 1.0, 1.0);
    let player = server.spawn((Character::default(), athlete(), start)).id();
    owner::give(&mut net, player);
    net.run_for(STEP * WARM_UP_TICKS);
    owner::take_corrections(&net);

    let copy = net.on_client(OWNER, player).unwrap();
    net.client(OWNER)
        .world_mut()
        .entity_mut(copy)
        .insert(Pilot::default());
    while let Some(pilot) = net.world(Peer::Client(OWNER)).get::<Pilot>(copy) {
        assert!(net.now() < TIME_LIMIT, "stuck: {pilot:?}");
        net.step();
    }
    owner::take_corrections(&net)
        .into_iter()
        .map(|(_, metres)| metres)
        .collect()
}
