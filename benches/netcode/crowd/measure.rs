//! Measures several crowds at once, a frame of each in turn, so that other load slows all alike.

use std::{
    alloc::System,
    collections::{BTreeMap, BTreeSet},
    mem,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::testing::{Peer, STEP, TestNet, Traffic};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

use super::{
    setup::{self, Crowd},
    stopwatch::take_foreign,
};
use crate::executor;
use crate::{
    figures::WARM_UP_TICKS,
    recording::{LEAD_IN, Recording, Sample},
    scene::Bodies,
    session::WATCHER,
};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[derive(Clone, Copy)]
pub struct CrowdFigures {
    /// The server's whole frame.
    pub frame_ms: f64,
    pub worst_ms: f64,
    /// The frame less that of the scene offline.
    pub server_cost_ms: f64,
    /// The same, with Rapier's step and replicon's sending taken out of both.
    pub own_ms: f64,
    /// Over the moving bodies that the watcher has, if there is a watcher.
    pub error_cm: Option<f64>,
    /// To one client.
    pub kbit_per_second: f64,
    /// Summed over the clients.
    pub bodies_held: usize,
    /// All that the server's `App` has allocated.
    pub heap_bytes: usize,
}

/// Running totals of wall time.
#[derive(Clone, Copy, Default)]
struct Busy {
    frames: Duration,
    /// The part of it on the stopwatch.
    foreign: Duration,
}

struct Run {
    crowd: Crowd,
    net: TestNet,
    recording: Recording,
    busy: Busy,
    worst: Duration,
    traffic_before: Traffic,
}

struct Offline {
    app: App,
    busy: Busy,
}

/// The crowds must agree on how many ticks are measured.
pub fn measure(crowds: &[Crowd]) -> Vec<CrowdFigures> {
    let Some(ticks) = crowds.first().map(|crowd| crowd.ticks) else {
        return Vec::new();
    };
    let mut runs: Vec<_> = crowds.iter().copied().map(Run::warmed_up).collect();
    let sizes: BTreeSet<_> = crowds.iter().map(|crowd| crowd.storeys).collect();
    let mut offline: BTreeMap<_, _> = sizes
        .into_iter()
        .map(|storeys| (storeys, Offline::warmed_up(storeys)))
        .collect();
    for _ in 0..ticks {
        runs.iter_mut().for_each(Run::step);
        offline.values_mut().for_each(Offline::step);
    }
    let finish = |run: Run| {
        let offline = offline[&run.crowd.storeys].busy;
        run.finish(offline)
    };
    runs.into_iter().map(finish).collect()
}

impl Offline {
    fn warmed_up(storeys: usize) -> Self {
        let mut app = setup::offline(storeys);
        executor::use_default(&mut app);
        (0..WARM_UP_TICKS).for_each(|_| app.update());
        take_foreign(&mut app);
        let busy = default();
        Self { app, busy }
    }

    fn step(&mut self) {
        let start = Instant::now();
        self.app.update();
        self.busy.frames += start.elapsed();
        self.busy.foreign += take_foreign(&mut self.app);
    }
}

impl Run {
    fn warmed_up(crowd: Crowd) -> Self {
        let mut run = Self {
            crowd,
            net: crowd.start(),
            recording: default(),
            busy: default(),
            worst: default(),
            traffic_before: default(),
        };
        executor::use_default(run.net.server());
        run.net.run_for(STEP * (WARM_UP_TICKS - LEAD_IN as u32));
        (0..LEAD_IN).for_each(|_| run.step());
        (run.busy, run.worst) = default();
        run.traffic_before = run.net.downstream(WATCHER);
        run
    }

    fn step(&mut self) {
        let before = self.net.busy(Peer::Server);
        self.net.step();
        let frame = self.net.busy(Peer::Server) - before;
        self.busy.frames += frame;
        self.worst = self.worst.max(frame);
        self.busy.foreign += take_foreign(self.net.server());
        if self.crowd.is_watched() {
            self.recording.push(sample(&self.net));
        }
    }

    fn finish(mut self, offline: Busy) -> CrowdFigures {
        let Self { crowd, busy, .. } = self;
        let ms = |total: Duration| total.as_secs_f64() * 1000.0 / f64::from(crowd.ticks);
        let traffic = self.net.downstream(WATCHER) - self.traffic_before;
        let error = || self.recording.error_within(1).mean_cm;
        CrowdFigures {
            frame_ms: ms(busy.frames),
            worst_ms: self.worst.as_secs_f64() * 1000.0,
            server_cost_ms: ms(busy.frames) - ms(offline.frames),
            own_ms: ms(busy.frames - busy.foreign) - ms(offline.frames - offline.foreign),
            error_cm: crowd.is_watched().then(error),
            kbit_per_second: traffic.kbit_per_second(STEP * crowd.ticks),
            bodies_held: crowd.bodies_held(&self.net),
            heap_bytes: bytes_freed_by_dropping(mem::replace(self.net.server(), App::empty())),
        }
    }
}

/// The allocator cannot tell one `App` from another while they all run.
fn bytes_freed_by_dropping(app: App) -> usize {
    let region = Region::new(ALLOCATOR);
    drop(app);
    let change = region.change();
    change.bytes_deallocated - change.bytes_allocated
}

/// A body that the watcher does not have is given no speed, which leaves it out of the error.
fn sample(net: &TestNet) -> Vec<Sample> {
    let (server, client) = (net.world(Peer::Server), net.world(Peer::Client(WATCHER)));
    let sample = |&body: &Entity| {
        let truth = server.get::<Transform>(body).unwrap().translation;
        let speed = server.get::<Velocity>(body).unwrap().linear.length();
        let drawn = net.on_client(WATCHER, body).map(|copy| {
            let mesh = client.get::<Children>(copy).map_or(copy, |kids| kids[0]);
            client.get::<GlobalTransform>(mesh).unwrap().translation()
        });
        Sample {
            truth,
            speed: drawn.map_or(0.0, |_| speed),
            drawn: drawn.unwrap_or(truth),
            drawn_rotation: Quat::IDENTITY,
        }
    };
    server.resource::<Bodies>().iter().map(sample).collect()
}

/// All that the process has allocated and not freed.
pub fn heap_bytes() -> usize {
    let stats = INSTRUMENTED_SYSTEM.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}
