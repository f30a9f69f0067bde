//! A client's character ploughs through the Arena, under `Predict` and under `Steer`.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};

use crate::{
    contender::Contender,
    owner::{self, OWNER},
    recording::{LEAD_IN, Recording, Sample},
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs, WARM_UP_TICKS},
    scene::{Bodies, Scene, Script},
};

/// More than the owner ever runs ahead.
const MAX_LEAD: usize = 32;
const RESTING_METRES_A_SECOND: f32 = 0.1;

#[derive(Debug)]
struct Push;

pub fn push(_: &mut Runs) -> Vec<Check> {
    let [predict, steer] = [Contender::Predict, Contender::Steer].map(measure);
    let third = Target::AtMost(1.0 / 3.0);
    vec![
        Check::new(Push, "error, of Steer's", predict.0 / steer.0, third),
        Check::new(Push, "corrections, of Steer's", predict.1 / steer.1, third),
    ]
}

/// The moving bodies' mean error in centimetres, and the owner's summed corrections in metres.
fn measure(contender: Contender) -> (f64, f64) {
    let mut net = TestNet::new(Link::TYPICAL, 1, move |app, peer| {
        contender.build(app, peer, Scene::Arena);
        app.add_plugins(owner::plugin);
        app.world_mut().remove_resource::<Script>();
    });
    net.add_client();
    let start = Transform::from_xyz(-9.0, 1.0, 0.3);
    let pusher = net
        .server()
        .world_mut()
        .spawn((Character::default(), start))
        .id();
    owner::give(&mut net, pusher);
    (0..WARM_UP_TICKS).for_each(|_| net.step());

    let (mut recording, mut leads, mut corrected) = (Recording::default(), Vec::new(), 0.0);
    let measured = LEAD_IN..LEAD_IN + MEASURED_TICKS as usize;
    for frame in 0..measured.end + MAX_LEAD {
        let samples = sample(&net);
        let at = net
            .world(Peer::Server)
            .get::<Transform>(pusher)
            .unwrap()
            .translation;
        let resting = samples
            .iter()
            .filter(|body| body.speed < RESTING_METRES_A_SECOND);
        let ways = resting.map(|body| (body.truth - at).with_y(0.0));
        let way = ways.min_by(|a, b| a.length().total_cmp(&b.length()));
        owner::input(&mut net, pusher).unwrap().movement =
            way.unwrap_or_default().normalize_or_zero();

        recording.push(samples);
        if frame < measured.end {
            let lead =
                owner::tick(&net, Peer::Client(OWNER)).since(owner::tick(&net, Peer::Server));
            leads.push(lead as usize);
        }
        net.step();
        let corrections = owner::take_corrections(&net);
        if measured.contains(&frame) {
            corrected += corrections
                .iter()
                .map(|step| f64::from(step.in_world))
                .sum::<f64>();
        }
    }
    recording.look_ahead(&leads);
    let error = recording.error_within(1).mean_cm;
    println!("Push, {contender:?}: error {error:.2} cm, corrections {corrected:.2} m");
    (error, corrected)
}

fn sample(net: &TestNet) -> Vec<Sample> {
    let server = net.world(Peer::Server);
    let sample = |&body: &Entity| {
        let drawn = owner::drawn(net, OWNER, body);
        Sample {
            truth: server.get::<Transform>(body).unwrap().translation,
            speed: server.get::<Velocity>(body).unwrap().linear.length(),
            drawn: drawn.translation(),
            drawn_rotation: drawn.rotation(),
        }
    };
    server.resource::<Bodies>().iter().map(sample).collect()
}
