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
    owner::{self, Corrected, OWNER},
    report::{Check, Target},
    runs::{Runs, WARM_UP_TICKS},
};

const LAPS: u64 = 10;
const TIME_LIMIT: Duration = Duration::from_secs(60);

pub fn course(_: &mut Runs) -> Vec<Check> {
    let checks = |(name, link)| {
        let steps: Vec<_> = (0..LAPS).flat_map(|seed| corrections(link, seed)).collect();
        let figures = |metres: fn(&Corrected) -> f32| {
            let large = steps.iter().filter(|step| metres(step) > 0.01).count();
            let worst = steps.iter().map(metres).fold(0.0, f32::max);
            [large as f64 / steps.len() as f64, worst.into()].map(|figure| 100.0 * figure)
        };
        let ([share, worst], [share_on_base, worst_on_base]) =
            (figures(|step| step.in_world), figures(|step| step.on_base));
        [
            ("% of ticks corrected over 1 cm", share, Target::Under(0.5)),
            ("largest correction, cm", worst, Target::AtMost(10.0)),
            ("% over 1 cm, on its base", share_on_base, Target::None),
            ("largest on its base, cm", worst_on_base, Target::None),
        ]
        .map(|(figure, value, target)| {
            Check::new(format_args!("Course, `{name}`"), figure, value, target)
        })
    };
    [("typical", Link::TYPICAL), ("bad", Link::BAD)]
        .into_iter()
        .flat_map(checks)
        .collect()
}

/// How far each of the owner's ticks was corrected, on one lap.
fn corrections(link: Link, seed: u64) -> Vec<Corrected> {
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
}
