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
    Row {
        name: "Players",
        measure: crate::players::players,
    },
    Row {
        name: "Crossing",
        measure: crate::crossing::crossing,
    },
    Row {
        name: "Playing",
        measure: crate::playing::playing,
    },
    Row {
        name: "Touching",
        measure: crate::touching::touching,
    },
    Row {
        name: "Shots, strafing",
        measure: crate::shots::strafing,
    },
    Row {
        name: "Upstream",
        measure: crate::upstream::upstream,
    },
    Row {
        name: "Carry",
        measure: crate::carry::carry,
    },
    Row {
        name: "Drive",
        measure: crate::drive::drive,
    },
    Row {
        name: "Lent",
        measure: crate::lent::lent,
    },
    Row {
        name: "Steer",
        measure: steer,
    },
    Row {
        name: "Rest",
        measure: rest,
    },
    Row {
        name: "Predict",
        measure: predict,
    },
    Row {
        name: "Interpolate",
        measure: interpolate,
    },
    Row {
        name: "Bytes",
        measure: bytes,
    },
    Row {
        name: "Runners, watcher",
        measure: crate::runners::watcher,
    },
    Row {
        name: "Runners, owner",
        measure: crate::runners::owner,
    },
    Row {
        name: "Push",
        measure: crate::push::push,
    },
    Row {
        name: "Course",
        measure: crate::course::course,
    },
    Row {
        name: "Character cost",
        measure: crate::jostle::cost,
    },
    Row {
        name: "Shots",
        measure: crate::shots::shots,
    },
    Row {
        name: "Scale",
        measure: crate::crowd::scale,
    },
    Row {
        name: "Growth",
        measure: crate::crowd::growth,
    },
    Row {
        name: "Frames",
        measure: crate::stress::frames,
    },
    Row {
        name: "Idle",
        measure: crate::stress::idle,
    },
    Row {
        name: "Battle",
        measure: crate::battle::battle,
    },
    Row {
        name: "Recordings",
        measure: crate::replays::recordings,
    },
];

pub struct Row {
    pub name: &'static str,
    pub measure: fn(&mut Runs) -> Vec<Check>,
}

impl Row {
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
        Check::new(scene, "kbit/s", bandwidth, Target::AtMost(3.0)),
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
            checks.push(Check::new(
                scene,
                "client cost",
                predict.client_cost,
                Target::AtMost(2.0),
            ));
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
