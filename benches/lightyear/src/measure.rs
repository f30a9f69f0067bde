//! Runs a server, a client and the offline scene in step, in virtual time.

use std::time::{Duration, Instant};

use avian3d::prelude::*;
use bevy::prelude::*;
use mock_instant::global::MockClock;

use crate::{
    figures::{Figures, MEASURED_TICKS, WARM_UP_TICKS},
    peers::{self, Method, STEP},
    recording::{LEAD_IN, Recording, Sample},
    relay::{self, Relay},
    scene::{Bodies, Scene},
    world::Index,
};

const LINK_SEED: u64 = 1;

struct Session {
    now: Duration,
    server: App,
    client: App,
    offline: App,
    down: Relay,
    up: Relay,
}

/// Wall time spent in frames.
#[derive(Default)]
struct Busy {
    server: Duration,
    client: Duration,
    offline: Duration,
}

pub fn measure(scene: Scene, method: Method) -> Figures {
    let mut session = Session::new(scene, method);
    let mut recording = Recording::default();
    for ticks_left in (0..WARM_UP_TICKS as usize).rev() {
        session.step(&mut Busy::default());
        if ticks_left < LEAD_IN {
            recording.push(session.sample());
        }
    }

    let traffic_before = session.down.traffic;
    let mut busy = Busy::default();
    for _ in 0..MEASURED_TICKS {
        session.step(&mut busy);
        recording.push(session.sample());
    }

    let frame_ms = |busy: Duration| busy.as_secs_f64() * 1000.0 / f64::from(MEASURED_TICKS);
    let traffic = session.down.traffic - traffic_before;
    Figures {
        error: recording.error_within(1),
        delayed_error: recording.error_within(LEAD_IN - 1),
        roughness: recording.roughness(),
        kbit_per_second: traffic.kbit_per_second(STEP * MEASURED_TICKS),
        client_cost: busy.client.div_duration_f64(busy.offline),
        server_cost_ms: frame_ms(busy.server) - frame_ms(busy.offline),
    }
}

impl Session {
    fn new(scene: Scene, method: Method) -> Self {
        let [(server_io, down), (client_io, up)] = relay::connection(LINK_SEED);
        Self {
            now: Duration::ZERO,
            server: peers::server(scene, method, server_io),
            client: peers::client(scene, client_io),
            offline: peers::offline(scene),
            down,
            up,
        }
    }

    fn step(&mut self, busy: &mut Busy) {
        self.now += STEP;
        MockClock::advance(STEP);

        self.up.deliver(self.now);
        busy.server += run_frame(&mut self.server);
        self.down.send(self.now);

        self.down.deliver(self.now);
        busy.client += run_frame(&mut self.client);
        self.up.send(self.now);

        busy.offline += run_frame(&mut self.offline);
    }

    fn sample(&mut self) -> Vec<Sample> {
        let client = self.client.world_mut();
        let mut copies = client.query::<(&Index, &GlobalTransform)>();
        let mut drawn: Vec<_> = copies.iter(client).collect();
        drawn.sort_by_key(|(index, _)| index.0);

        let server = self.server.world();
        let bodies = server.resource::<Bodies>();
        assert_eq!(
            drawn.len(),
            bodies.len(),
            "every body should arrive during the warm-up"
        );
        let sample = |(&body, (_, drawn)): (&Entity, (_, &GlobalTransform))| {
            let body = server.entity(body);
            let speed = body.get::<LinearVelocity>().unwrap().length();
            Sample {
                truth: body.get::<Position>().unwrap().0,
                // Avian leaves a sleeping body its last velocity.
                speed: if body.contains::<Sleeping>() {
                    0.0
                } else {
                    speed
                },
                drawn: drawn.translation(),
                drawn_rotation: drawn.rotation(),
            }
        };
        bodies.iter().zip(drawn).map(sample).collect()
    }
}

fn run_frame(app: &mut App) -> Duration {
    let start = Instant::now();
    app.update();
    start.elapsed()
}
