//! The scenes of bodies again, on a client that has a character.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::STEP};

use crate::{
    contender::Contender,
    owner::{self, OWNER},
    recording::Recording,
    report::{Check, Target},
    runs::{self, Runs},
    scene::Scene,
    session::{Session, Setup},
};

/// Bodies further than this from the character are out of its reach, in metres.
const REACH: f32 = 10.0;
/// The character turns back once it is this many metres from where it started.
const PATROL: f32 = 5.0;

pub fn playing(_: &mut Runs) -> Vec<Check> {
    // Each start is at the edge of the bodies.
    let mut checks = Vec::from(measure(Scene::Arena, vec3(0.0, 1.0, -9.0)));
    checks.extend(measure(Scene::Cubes, vec3(0.0, 1.0, -16.0)));
    checks.extend(crate::push::on_default());
    checks
}

fn measure(scene: Scene, start: Vec3) -> [Check; 3] {
    let setup = Setup::new(scene, Contender::Default);
    let mut session = Session::new(setup);
    let owner = ControlledBy(ClientId::Client(session.client_entity(OWNER)));
    let character = (
        Character::default(),
        Transform::from_translation(start),
        owner,
    );
    let player = session.server().world_mut().spawn(character).id();

    let (mut recording, mut way) = (Recording::default(), Vec3::X);
    let costs = runs::run(setup, &mut session, |session| {
        let at = owner::truth(session, player).translation;
        if (at - start).dot(way) > PATROL {
            way = -way;
        }
        owner::input(session, player).unwrap().movement = way;
        let bodies = session.sample().into_iter();
        let far = bodies.map(|body| body.counted_if(body.truth.distance(at) > REACH));
        recording.push(far.collect());
    });

    let error = recording.error_early_or_late();
    let delay = error.shift_ticks * STEP.as_secs_f64() * 1000.0;
    [
        ("out of reach: 99% at its delay, cm", error.p99_cm, 10.0),
        ("out of reach: delay, ms", delay, 70.0),
        ("client cost", costs.client, 2.0),
    ]
    .map(|(figure, value, limit)| Check::new(scene, figure, value, Target::AtMost(limit)))
}
