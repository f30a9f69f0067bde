//! The targets. A row is a function from runs to checks, listed in [`ROWS`].

use std::time::Duration;

use bevy_replicon_actors::testing::STEP;

use crate::{
    contender::Contender,
    recording::Recording,
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs, WARM_UP_TICKS},
    scene::Scene,
    session::{Network, Session, Setup, WATCHER},
};

pub const ROWS: &[Row] = &[
    Row::new("Players", crate::players::players),
    Row::new("Crossing", crate::crossing::crossing),
    Row::new("Playing", crate::playing::playing),
    Row::new("Touching", crate::touching::touching),
    Row::new("Race", crate::race::race),
    Row::new("Turning", crate::turning::turning),
    Row::new("Shots, strafing", crate::shots::strafing),
    Row::new("Upstream", crate::upstream::upstream),
    Row::new("Carry", crate::carry::carry),
    Row::new("Drive", crate::drive::drive),
    Row::new("Lent", crate::lent::lent),
    Row::new("Steer", steer),
    Row::new("Rest", rest),
    Row::new("Predict", predict),
    Row::new("Interpolate", interpolate),
    Row::new("Bytes", bytes),
    Row::new("Runners, watcher", crate::runners::watcher),
    Row::new("Runners, owner", crate::runners::owner),
    Row::new("Push", crate::push::push),
    Row::new("Course", crate::course::course),
    Row::timed("Character cost", crate::jostle::cost),
    Row::new("Shots", crate::shots::shots),
    Row::new("Scale", crate::crowd::scale),
    Row::new("Growth", crate::crowd::growth),
    Row::timed("Tenfold", crate::tenfold::tenfold),
    Row::timed("Frames", crate::stress::frames),
    Row::new("Battle", crate::battle::battle),
    Row::new("Recordings", crate::replays::recordings),
];

pub struct Row {
    pub name: &'static str,
    measure: fn(&mut Runs) -> Vec<Check>,
    /// Whether all of its figures are wall times.
    is_timed: bool,
}

impl Row {
    const fn new(name: &'static str, measure: fn(&mut Runs) -> Vec<Check>) -> Self {
        Self {
            name,
            measure,
            is_timed: false,
        }
    }

    const fn timed(name: &'static str, measure: fn(&mut Runs) -> Vec<Check>) -> Self {
        Self {
            name,
            measure,
            is_timed: true,
        }
    }

    pub fn checks(&self, runs: &mut Runs) -> Vec<Check> {
        if self.is_timed && runs.only_seeded {
            return Vec::new();
        }
        let mut checks = (self.measure)(runs);
        checks
            .iter_mut()
            .for_each(|check| check.is_timed |= self.is_timed);
        checks.retain(|check| !(check.is_timed && runs.only_seeded));
        checks
    }

    pub fn answers_to(&self, name: &str) -> bool {
        self.name.to_lowercase().starts_with(&name.to_lowercase())
    }
}

/// Measures every contender on every link, whether or not a target needs it.
pub fn survey(runs: &mut Runs) {
    for scene in [Scene::Arena, Scene::Cubes] {
        for network in [Network::Perfect, Network::Typical, Network::Bad] {
            for contender in [
                Contender::Plain,
                Contender::Steer,
                Contender::Interpolate,
                Contender::Predict,
            ] {
                runs.get(Setup::new(scene, contender).on(network));
            }
        }
    }
}

fn steer(runs: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for scene in [Scene::Arena, Scene::Cubes] {
        let plain = runs.get(Setup::new(scene, Contender::Plain));
        let steer = runs.get(Setup::new(scene, Contender::Steer));
        let error = steer.error.mean_cm / plain.error.mean_cm;
        let bytes = steer.kbit_per_second / plain.kbit_per_second;
        checks.extend([
            Check::new(scene, "error, of Plain's", error, Target::AtMost(1.25)),
            Check::new(scene, "roughness", steer.roughness, Target::AtMost(1.5)),
            Check::new(scene, "bytes, of Plain's", bytes, Target::AtMost(0.6)),
        ]);
    }
    checks
}

fn rest(_: &mut Runs) -> Vec<Check> {
    let scene = Scene::Arena;
    let mut session = Session::new(Setup::new(scene, Contender::Steer));
    session.run_for(STEP * (WARM_UP_TICKS + MEASURED_TICKS));
    session.come_to_rest();
    // The client has yet to hear of the last body to fall asleep.
    session.run_for(Duration::from_secs(1));

    let before = session.downstream(WATCHER);
    let mut recording = Recording::default();
    for _ in 0..MEASURED_TICKS {
        session.step();
        recording.push(session.sample());
    }

    let error = recording.worst_error_mm();
    let moved = recording.meshes_that_moved() as f64;
    let bandwidth = (session.downstream(WATCHER) - before).kbit_per_second(STEP * MEASURED_TICKS);
    vec![
        Check::new(scene, "worst error, mm", error, Target::Under(5.0)),
        Check::new(scene, "meshes that move", moved, Target::AtMost(0.0)),
        Check::new(scene, "kbit/s", bandwidth, Target::AtMost(5.0)),
    ]
}

fn predict(runs: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for scene in [Scene::Arena, Scene::Cubes] {
        let mut error = |network| {
            let [plain, predict] = [Contender::Plain, Contender::Predict]
                .map(|contender| runs.get(Setup::new(scene, contender).on(network)));
            predict.error.mean_cm / plain.error.mean_cm
        };
        let (typical, bad) = (error(Network::Typical), error(Network::Bad));
        let predict = runs.get(Setup::new(scene, Contender::Predict));
        checks.extend([
            Check::new(
                scene,
                "error, of Plain's",
                typical,
                Target::AtMost(1.0 / 6.0),
            ),
            Check::new(
                scene,
                "error, of Plain's, on `bad`",
                bad,
                Target::AtMost(0.25),
            ),
            Check::new(scene, "roughness", predict.roughness, Target::AtMost(1.5)),
        ]);
        if scene == Scene::Cubes {
            checks.push(
                Check::new(
                    scene,
                    "client cost",
                    predict.client_cost,
                    Target::AtMost(2.0),
                )
                .timed(),
            );
        }
        // It has no target, and is shown among the figures.
        runs.get(Setup::new(scene, Contender::Ahead));
    }
    checks
}

fn interpolate(runs: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for (scene, most_cm) in [(Scene::Arena, 0.6), (Scene::Cubes, 1.5)] {
        let run = runs.get(Setup::new(scene, Contender::Interpolate));
        let delay = run.delayed_error.shift_ticks * STEP.as_secs_f64() * 1000.0;
        checks.extend([
            Check::new(scene, "delay, ms", delay, Target::AtMost(120.0)),
            Check::new(
                scene,
                "error at that delay, cm",
                run.delayed_error.mean_cm,
                Target::AtMost(most_cm),
            ),
            Check::new(scene, "roughness", run.roughness, Target::AtMost(1.2)),
        ]);
    }
    checks
}

fn bytes(runs: &mut Runs) -> Vec<Check> {
    let check = |scene| {
        let [plain, predict] = [Contender::Plain, Contender::Predict]
            .map(|contender| runs.get(Setup::new(scene, contender)));
        Check::new(
            scene,
            "bytes, of Plain's",
            predict.kbit_per_second / plain.kbit_per_second,
            Target::AtMost(1.0 / 7.0),
        )
    };
    [Scene::Arena, Scene::Cubes].map(check).into()
}
