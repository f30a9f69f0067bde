//! A client's character ploughs through the Arena, under one `Correction` after another.

use bevy::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, TestNet},
};

use crate::{
    contender::Contender,
    owner::{self, OWNER},
    recording::{LEAD_IN, Recording},
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs, WARM_UP_TICKS},
    scene::{Bodies, Scene, Script},
};

/// More than the owner ever runs ahead.
const MAX_LEAD: usize = 32;
const RESTING_METRES_A_SECOND: f32 = 0.1;
/// Bodies nearer than this to the character are those that it is hitting, in metres.
const NEAR: f32 = 3.0;
/// Two runs part ways at their first difference, so close figures are compared over several.
const SEEDS: u64 = 20;

#[derive(Debug)]
struct Push;

struct Pushed {
    /// The moving bodies' mean error, in centimetres.
    error: f64,
    /// The same for those near the character.
    near_error: f64,
    /// The owner's summed corrections, in metres.
    corrected: f64,
}

pub fn push(_: &mut Runs) -> Vec<Check> {
    let [predict, steer] = [Contender::Predict, Contender::Steer].map(|method| measure(method, 1));
    let error = predict.error / steer.error;
    let corrected = predict.corrected / steer.corrected;
    let third = Target::AtMost(1.0 / 3.0);
    vec![
        Check::new(Push, "error, of Steer's", error, third),
        Check::new(Push, "corrections, of Steer's", corrected, third),
    ]
}

/// The default against `Predict`.
pub fn on_default() -> [Check; 3] {
    let [default, predict] = [Contender::Default, Contender::Predict]
        .map(|method| Vec::from_iter((1..=SEEDS).map(|seed| measure(method, seed))));
    let check = |name, figure: fn(&Pushed) -> f64, target| {
        let sum = |runs: &[Pushed]| runs.iter().map(figure).sum::<f64>();
        Check::new(Push, name, sum(&default) / sum(&predict), target)
    };
    let no_worse = Target::AtMost(1.0);
    [
        check(
            "error within 3 m, of Predict's",
            |run| run.near_error,
            no_worse,
        ),
        check("error, of Predict's", |run| run.error, Target::None),
        check("corrections, of Predict's", |run| run.corrected, no_worse),
    ]
}

fn measure(contender: Contender, seed: u64) -> Pushed {
    let mut net = TestNet::new(Link::TYPICAL, seed, move |app, peer| {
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
    let mut near = Recording::default();
    let measured = LEAD_IN..LEAD_IN + MEASURED_TICKS as usize;
    for frame in 0..measured.end + MAX_LEAD {
        let samples = owner::samples(&net, net.world(Peer::Server).resource::<Bodies>());
        let at = owner::truth(&net, pusher).translation;
        let resting = samples
            .iter()
            .filter(|body| body.speed < RESTING_METRES_A_SECOND);
        let ways = resting.map(|body| (body.truth - at).with_y(0.0));
        let way = ways.min_by(|a, b| a.length().total_cmp(&b.length()));
        owner::input(&mut net, pusher).unwrap().movement =
            way.unwrap_or_default().normalize_or_zero();

        let bodies = samples.iter();
        let bodies = bodies.map(|body| body.counted_if(body.truth.distance(at) < NEAR));
        near.push(bodies.collect());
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
    let [error, near_error] = [recording, near].map(|mut recording| {
        recording.look_ahead(&leads);
        recording.error_within(1).mean_cm
    });
    println!(
        "Push, {contender:?}: error {error:.2} cm, near {near_error:.2} cm, corrections {corrected:.2} m"
    );
    Pushed {
        error,
        near_error,
        corrected,
    }
}
