//! The targets for characters, as another client sees them and as their owner does.

mod field;

use std::collections::HashMap;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet},
};

use self::field::{Field, WATCHER};
use crate::{
    contender::add_replicon_at_20_hz,
    owner::{self, OWNER},
    recording::{LEAD_IN, Recording, Sample},
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs, WARM_UP_TICKS},
};

/// Capsules with less than this between them touch, in metres.
const TOUCH: f32 = 0.05;

#[derive(Debug)]
struct Runners;

pub fn watcher(_: &mut Runs) -> Vec<Check> {
    let ((full, paths), (coasting, _)) = (watch(true), watch(false));
    let plain = watch_plain(&paths);
    let [error, without, plain] = [&full, &coasting, &plain].map(|run| run.error_within(1).mean_cm);
    println!(
        "Runners: error {error:.2} cm, without acceleration {without:.2} cm, Plain {plain:.2} cm"
    );
    vec![
        Check::new(
            Runners,
            "error, of Plain's",
            error / plain,
            Target::AtMost(0.125),
        ),
        Check::new(Runners, "roughness", full.roughness(), Target::AtMost(1.4)),
        Check::new(
            Runners,
            "error, of that without acceleration",
            error / without,
            Target::AtMost(1.0 / 3.0),
        ),
    ]
}

/// What the watcher drew, and where the runners were on every tick.
fn watch(replicate_acceleration: bool) -> (Recording, Vec<Vec<Vec3>>) {
    let mut field = Field::new(replicate_acceleration);
    let (mut recording, mut paths) = (Recording::default(), Vec::new());
    for _ in 0..WARM_UP_TICKS + MEASURED_TICKS {
        field.step();
        paths.push(field.positions());
        recording.extend(sample(&field.net, WATCHER, &field.runners, &paths));
    }
    (recording, paths)
}

/// Takes the same paths through replicon alone.
fn watch_plain(paths: &[Vec<Vec3>]) -> Recording {
    let mut net = TestNet::new(Link::TYPICAL, 1, |app, _| {
        add_replicon_at_20_hz(app);
        app.replicate::<Transform>();
    });
    let client = net.add_client();
    let mut spawn = |_| {
        net.server()
            .world_mut()
            .spawn((Replicated, Transform::default()))
            .id()
    };
    let runners: Vec<_> = paths[0].iter().map(&mut spawn).collect();
    let mut recording = Recording::default();
    for (tick, positions) in paths.iter().enumerate() {
        for (&runner, &at) in runners.iter().zip(positions) {
            let mut transform = net
                .server()
                .world_mut()
                .get_mut::<Transform>(runner)
                .unwrap();
            transform.set_if_neq(Transform::from_translation(at));
        }
        net.step();
        recording.extend(sample(&net, client, &runners, &paths[..=tick]));
    }
    recording
}

/// The frame that `paths` ends with, unless it is still the warm-up.
fn sample(
    net: &TestNet,
    client: usize,
    runners: &[Entity],
    paths: &[Vec<Vec3>],
) -> Option<Vec<Sample>> {
    let [before, now] = paths
        .last_chunk()
        .filter(|_| paths.len() + LEAD_IN > WARM_UP_TICKS as usize)?;
    let sample = |(i, &runner): (usize, &Entity)| {
        let drawn = owner::drawn(net, client, runner);
        Sample {
            truth: now[i],
            speed: now[i].distance(before[i]) / STEP.as_secs_f32(),
            drawn: drawn.translation(),
            drawn_rotation: drawn.rotation(),
        }
    };
    Some(runners.iter().enumerate().map(sample).collect())
}

pub fn owner(_: &mut Runs) -> Vec<Check> {
    let mut field = Field::new(true);
    (0..WARM_UP_TICKS).for_each(|_| field.step());
    owner::take_corrections(&field.net);
    let before = field.net.upstream(OWNER);
    let mut alone = HashMap::new();
    for _ in 0..MEASURED_TICKS {
        field.step();
        let at = field.positions();
        let is_alone = at[1..].iter().all(|&other| gap(at[0], other) > TOUCH);
        alone.insert(owner::tick(&field.net, Peer::Server), is_alone);
    }
    let upstream = (field.net.upstream(OWNER) - before).kbit_per_second(STEP * MEASURED_TICKS);
    let mut corrections = owner::take_corrections(&field.net);
    corrections.retain(|step| alone.get(&step.tick) == Some(&true));
    let large = corrections.iter().filter(|step| step.in_world > 0.01);
    let percent = 100.0 * large.count() as f64 / corrections.len() as f64;
    vec![
        Check::new(
            Runners,
            "steps from input to motion",
            steps_to_move(),
            Target::AtMost(1.0),
        ),
        Check::new(
            Runners,
            "% of ticks corrected over 1 cm",
            percent,
            Target::Under(1.0),
        ),
        Check::new(Runners, "upstream kbit/s", upstream, Target::AtMost(48.0)),
    ]
}

/// The distance between two characters' surfaces.
fn gap(a: Vec3, b: Vec3) -> f32 {
    let Character { radius, height, .. } = default();
    let rise = ((a.y - b.y).abs() - (height - 2.0 * radius)).max(0.0);
    (a - b).with_y(rise).length() - 2.0 * radius
}

/// How many of the owner's fixed steps it takes for its standing character to answer the stick.
fn steps_to_move() -> f64 {
    let Field {
        mut net, runners, ..
    } = Field::new(true);
    net.run_for(STEP * WARM_UP_TICKS);
    let (peer, copy) = (
        Peer::Client(OWNER),
        net.on_client(OWNER, runners[0]).unwrap(),
    );
    let x = |net: &TestNet| {
        net.world(peer)
            .get::<Transform>(copy)
            .unwrap()
            .translation
            .x
    };
    let (start, pressed) = (x(&net), owner::tick(&net, peer));
    owner::input(&mut net, runners[0]).unwrap().movement = Vec3::X;
    for _ in 0..60 {
        if x(&net) == start {
            net.step();
        }
    }
    owner::tick(&net, peer).since(pressed).into()
}
