//! The scenes of bodies again, on a client that has a character.

use bevy::ecs::system::RunSystemOnce;
use bevy::prelude::*;
use bevy_rapier3d::prelude::{RapierColliderHandle, RapierRigidBodyHandle};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::testing::Peer;
use bevy_replicon_actors::{prelude::*, testing::STEP};

use crate::recording::{LEAD_IN, MOVING_METRES_A_SECOND, percentile};
use crate::scene::Bodies;
use crate::scene::Slab;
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

pub fn playing(runs: &mut Runs) -> Vec<Check> {
    // Each start is at the edge of the bodies.
    let mut checks = measure(Scene::Arena, vec3(0.0, 1.0, -9.0), 0);
    let start = vec3(0.0, 1.0, -16.0);
    checks.extend(measure(Scene::Cubes, start, shuffle_of_cubes(start)));
    if !runs.only_seeded {
        checks.extend([Scene::Arena, Scene::Cubes].map(cost_from_afar));
    }
    checks.extend(crate::push::on_default());
    checks
}

/// The client's cost when its character stands outside the walls, with nothing in reach.
fn cost_from_afar(scene: Scene) -> Check {
    let setup = Setup::new(scene, Contender::Default);
    let mut session = Session::new(setup);
    let ledge = Slab {
        centre: vec3(0.0, -0.5, -scene.floor().size.z / 2.0 - 20.0),
        size: Vec3::ONE,
    };
    for peer in [Peer::Server, Peer::Client(OWNER)] {
        session.app(peer).world_mut().spawn(ledge.body());
    }
    spawn_player(&mut session, ledge.centre.with_y(1.0));
    let cost = runs::run(setup, &mut session, |_| {}).client;
    Check::new(
        scene,
        "client cost, with nothing in reach",
        cost,
        match scene {
            Scene::Arena => Target::None,
            _ => Target::AtMost(1.0),
        },
    )
    .timed()
}

fn spawn_player(session: &mut Session, start: Vec3) -> Entity {
    let owner = ControlledBy(ClientId::Client(session.client_entity(OWNER)));
    let character = (
        Character::default(),
        Transform::from_translation(start),
        owner,
    );
    session.server().world_mut().spawn(character).id()
}

/// The shuffle under which Rapier numbers the cubes' bodies first and the player's last, and the
/// player's collider just before theirs. Without this, any new resource would change the scene.
fn shuffle_of_cubes(start: Vec3) -> usize {
    let is_in_order = |&spare: &usize| {
        let mut session = Session::shuffled(Setup::new(Scene::Cubes, Contender::Default), spare);
        let player = spawn_player(&mut session, start);
        session.step();
        let world = session.world(Peer::Server);
        let cubes = world.resource::<Bodies>();
        let body = |of| Some(world.get::<RapierRigidBodyHandle>(of)?.0.into_raw_parts().0);
        let collider = |of| Some(world.get::<RapierColliderHandle>(of)?.0.into_raw_parts().0);
        let slabs = Scene::Cubes.level().count() as u32;
        [
            body(cubes[0]),
            body(player),
            collider(player),
            collider(cubes[0]),
        ] == [0, cubes.len() as u32 + slabs, slabs, slabs + 1].map(Some)
    };
    (0..128)
        .find(is_in_order)
        .expect("one shuffle in 36 or so gives this order")
}

fn measure(scene: Scene, start: Vec3, shuffle: usize) -> Vec<Check> {
    let setup = Setup::new(scene, Contender::Default);
    let mut session = Session::shuffled(setup, shuffle);
    let player = spawn_player(&mut session, start);
    let (mut recording, mut way) = (Recording::default(), Vec3::X);
    let mut delays = Vec::new();
    let costs = runs::run(setup, &mut session, |session| {
        let at = owner::truth(session, player).translation;
        if (at - start).dot(way) > PATROL {
            way = -way;
        }
        owner::input(session, player).unwrap().movement = way;
        let bodies = session.sample().into_iter();
        let far = bodies.map(|body| body.counted_if(body.truth.distance(at) > REACH));
        recording.push(far.collect());
        delays.push(ticks_late(session));
    });

    let at_own_delay = p99_at_own_delay(&recording, &delays);
    let error = recording.error_early_or_late();
    let delay = error.shift_ticks * STEP.as_secs_f64() * 1000.0;
    // In a scene as small as Arena, the plugins' idle systems are much of the frame.
    let (of_offline, of_idle) = match scene {
        Scene::Arena => (Target::None, Target::AtMost(1.25)),
        _ => (Target::AtMost(1.4), Target::None),
    };
    let costs = [
        Check::new(scene, "client cost", costs.client, of_offline),
        Check::new(
            scene,
            "the same, of offline's with the plugins",
            costs.client_of_idle,
            of_idle,
        ),
    ];
    [
        (
            "out of reach: 99% at their delay, cm",
            at_own_delay,
            Target::AtMost(10.0),
        ),
        (
            "out of reach: 99% at one delay for all, cm",
            error.p99_cm,
            Target::None,
        ),
        ("out of reach: delay, ms", delay, Target::AtMost(70.0)),
    ]
    .map(|(figure, value, target)| Check::new(scene, figure, value, target))
    .into_iter()
    .chain(costs.map(Check::timed))
    .collect()
}

/// How many ticks before the server's latest each body is drawn.
fn ticks_late(session: &mut Session) -> Vec<f32> {
    let now = owner::tick(session, Peer::Server);
    let bodies = session.world(Peer::Server).resource::<Bodies>().iter();
    let copies: Vec<_> = bodies
        .filter_map(|&body| session.on_client(OWNER, body))
        .collect();
    let late = move |time: DrawnTime| {
        copies
            .iter()
            .map(|&copy| -time.of(copy).since(now))
            .collect::<Vec<_>>()
    };
    session
        .client(OWNER)
        .world_mut()
        .run_system_once(late)
        .unwrap()
}

fn p99_at_own_delay(recording: &Recording, delays: &[Vec<f32>]) -> f64 {
    let mut errors = Vec::new();
    for frame in LEAD_IN..recording.len() - LEAD_IN {
        for (body, sample) in recording[frame].iter().enumerate() {
            let then = frame as f32 - delays[frame][body];
            let [from, to] = [0, 1].map(|next| recording[then as usize + next][body]);
            if from.speed > MOVING_METRES_A_SECOND {
                let truth = from.truth.lerp(to.truth, then.fract());
                errors.push(f64::from(sample.drawn.distance(truth)) * 100.0);
            }
        }
    }
    percentile(&mut errors, 99)
}
