//! What a recording loses, takes and costs.

use std::fs;
use std::time::{Duration, Instant};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, recording::*, testing::*};

use crate::contender::{Contender, add_meshes, add_physics};
use crate::recording::{MOVING_METRES_A_SECOND, percentile};
use crate::report::{Check, Target};
use crate::runs::{MEASURED_TICKS, Runs, WARM_UP_TICKS};
use crate::scene::{Bodies, Prop, Scene};
use crate::session::Setup;
use crate::{crowd::heap_bytes, executor};

const MINUTE: u32 = 3600;
const SEEKS: u32 = 40;
const TIMED_RUNS: u32 = 10;

/// A body's place in its scene, by which it is found in a playback.
#[derive(Component, serde::Serialize, serde::Deserialize)]
struct Number(usize);

pub fn recordings(runs: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for scene in [Scene::Arena, Scene::Cubes] {
        eprintln!("measuring recordings of {scene:?}");
        let sent = runs
            .get(Setup::new(scene, Contender::Interpolate))
            .kbit_per_second;
        let (error_cm, kbit) = accuracy(scene);
        checks.extend([
            Check::new(
                scene,
                "played-back error, 99%, cm",
                error_cm,
                Target::AtMost(1.0),
            ),
            Check::new(
                scene,
                "size, of what Interpolate is sent",
                kbit / sent,
                Target::AtMost(1.0),
            ),
        ]);
        if runs.only_seeded {
            continue;
        }
        let long = half_an_hour(scene);
        checks.extend(
            [
                Check::new(
                    scene,
                    "server time, of two clients'",
                    cost(scene),
                    Target::AtMost(1.0),
                ),
                Check::new(
                    scene,
                    "seek in 30 minutes, in frames",
                    long.seeks[1],
                    Target::AtMost(20.0),
                ),
                Check::new(
                    scene,
                    "the same in their first 3",
                    long.seeks[0],
                    Target::None,
                ),
                Check::new(
                    scene,
                    "heap growth while recording, MB",
                    long.growth[0],
                    Target::Under(1.0),
                ),
                Check::new(
                    scene,
                    "heap growth while playing, MB",
                    long.growth[1],
                    Target::Under(1.0),
                ),
            ]
            .map(Check::timed),
        );
    }
    checks
}

fn add_types(app: &mut App) {
    app.record::<Prop>("prop").record::<Number>("number");
}

fn server(scene: Scene, clients: usize) -> TestNet {
    let mut net = TestNet::new(Link::TYPICAL, 1, move |app, peer| {
        Contender::Interpolate.build(app, peer, scene);
        add_types(app);
    });
    (0..clients).for_each(|_| _ = net.add_client());
    net
}

fn path() -> std::path::PathBuf {
    std::env::temp_dir().join(format!("netcode-{}.recording", std::process::id()))
}

fn record(net: &mut TestNet) {
    net.server()
        .insert_resource(Recorder::create(path()).unwrap());
}

/// Ends the recording, and returns an `App` that plays it and its size in bytes.
fn play(mut net: TestNet, scene: Scene) -> (App, u64) {
    net.server()
        .world_mut()
        .remove_resource::<Recorder>()
        .unwrap()
        .finish()
        .unwrap();
    let mut app = offline_app(|app| {
        add_physics(app.add_plugins(RepliconPlugins), scene);
        add_meshes(app.add_plugins(ActorPlugins), SmoothedMesh);
        add_types(app);
    });
    app.insert_resource(Playback::open(path()).unwrap())
        .update();
    (app, fs::metadata(path()).unwrap().len())
}

/// The 99th percentile of the error of moving bodies in cm, and the file's kbit/s.
fn accuracy(scene: Scene) -> (f64, f64) {
    let mut net = server(scene, 0);
    let bodies = net.world(Peer::Server).resource::<Bodies>().to_vec();
    for (number, &body) in bodies.iter().enumerate() {
        net.server()
            .world_mut()
            .entity_mut(body)
            .insert(Number(number));
    }
    net.run_for(STEP * WARM_UP_TICKS);
    record(&mut net);
    let step = |_| {
        net.step();
        Vec::from_iter(bodies.iter().map(|&body| {
            *net.world(Peer::Server)
                .get::<ReplicatedMovement>(body)
                .unwrap()
        }))
    };
    let truths: Vec<_> = (0..MEASURED_TICKS).map(step).collect();
    let ((mut app, bytes), mut errors) = (play(net, scene), Vec::new());
    for truth in truths {
        app.update();
        for (number, drawn) in app
            .world_mut()
            .query::<(&Number, &DrawnPose)>()
            .iter(app.world())
        {
            if truth[number.0].linear_velocity.length() > MOVING_METRES_A_SECOND {
                errors
                    .push(f64::from(drawn.translation.distance(truth[number.0].location)) * 100.0);
            }
        }
    }
    (
        percentile(&mut errors, 99),
        bytes as f64 * 0.008 / (STEP * MEASURED_TICKS).as_secs_f64(),
    )
}

/// What recording adds to the frames of a server with one client, over what two more clients add.
///
/// Both differences are smaller than the noise of the multi-threaded executor. So the servers keep
/// to one thread, and each frame's time is the least of several runs.
fn cost(scene: Scene) -> f64 {
    let mut least = [(); 3].map(|()| vec![Duration::MAX; MEASURED_TICKS as usize]);
    for run in 0..TIMED_RUNS {
        let mut nets = [1, 1, 3].map(|clients| server(scene, clients));
        record(&mut nets[1]);
        for net in &mut nets {
            net.run_for(STEP * WARM_UP_TICKS);
        }
        let mut turns: Vec<_> = nets.iter_mut().zip(&mut least).collect();
        // Whichever follows the three clients finds the caches colder, so that must not always be the same.
        if run % 2 == 1 {
            turns.reverse();
        }
        for tick in 0..MEASURED_TICKS as usize {
            for (net, frames) in &mut turns {
                let before = net.busy(Peer::Server);
                net.step();
                frames[tick] = frames[tick].min(net.busy(Peer::Server) - before);
            }
        }
    }
    let [plain, recording, crowded] =
        least.map(|frames| frames.iter().sum::<Duration>().as_secs_f64());
    (recording - plain) / (crowded - plain)
}

struct Long {
    /// The mean frame with a seek over the mean frame: in the first three minutes, and anywhere.
    seeks: [f64; 2],
    /// From the fifth minute to the last, in MB: while recording, and while playing.
    growth: [f64; 2],
}

fn half_an_hour(scene: Scene) -> Long {
    // The least over some frames, which leaves out what waits for the writer.
    let growth = |frames_a_minute: u32, frame: &mut dyn FnMut()| {
        let mut least = |minutes| {
            (0..minutes * frames_a_minute).for_each(|_| frame());
            (0..frames_a_minute / 2)
                .map(|_| {
                    frame();
                    heap_bytes()
                })
                .min()
                .unwrap() as f64
                / 1e6
        };
        let early = least(5);
        least(24) - early
    };
    let mut net = server(scene, 0);
    record(&mut net);
    let recording = growth(MINUTE, &mut || net.step());
    let (mut app, _) = play(net, scene);
    app.world_mut().resource_mut::<Playback>().set_speed(8.0);
    let playing = growth(MINUTE / 8, &mut || app.update());

    executor::use_default(&mut app);
    app.world_mut().resource_mut::<Playback>().set_speed(1.0);
    let mut random = fastrand::Rng::with_seed(1);
    let seeks = [3, 30].map(|minutes| {
        let (mut seeking, mut playing) = (Duration::ZERO, Duration::ZERO);
        for _ in 0..SEEKS {
            let mut playback = app.world_mut().resource_mut::<Playback>();
            playback.seek(STEP * random.u32(..minutes * MINUTE - 100));
            playback.resume();
            seeking += timed(&mut app, 1);
            timed(&mut app, 5);
            playing += timed(&mut app, 60) / 60;
        }
        seeking.div_duration_f64(playing)
    });
    fs::remove_file(path()).unwrap();
    Long {
        seeks,
        growth: [recording, playing],
    }
}

fn timed(app: &mut App, frames: u32) -> Duration {
    let start = Instant::now();
    (0..frames).for_each(|_| app.update());
    start.elapsed()
}
