//! Measures a scene of bodies, with the settings that gave lightyear the lowest error.

use std::time::Duration;

use avian3d::prelude::*;
use bevy::prelude::*;
use lightyear::{
    crossbeam::CrossbeamIo,
    frame_interpolation::FrameInterpolate,
    prelude::{client::InputDelayConfig, *},
};

use crate::{
    figures::{Figures, MEASURED_TICKS, WARM_UP_TICKS},
    link::Link,
    net::{Net, run_frame},
    peers::{self, Method, STEP},
    recording::{LEAD_IN, Recording, Sample},
    scene::{Bodies, Prop, Scene},
    world,
};

/// The client would run this far ahead. Delaying input, of which a watcher has none, brings it
/// back to the server's present, where the error is taken.
const INPUT_DELAY_TICKS: u16 = 7;
/// The default of 200 ms draws corrections more gently, for a larger error.
const CORRECTION_HALF_LIFE: Duration = Duration::from_millis(10);

struct Session {
    net: Net,
    offline: App,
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

    let traffic_before = session.net.clients[0].down.traffic;
    let mut busy = Busy::default();
    for _ in 0..MEASURED_TICKS {
        session.step(&mut busy);
        recording.push(session.sample());
    }

    let frame_ms = |busy: Duration| busy.as_secs_f64() * 1000.0 / f64::from(MEASURED_TICKS);
    let traffic = session.net.clients[0].down.traffic - traffic_before;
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
        let mut net = Net::new(peers::server(|_| {}));
        net.add_client(Link::TYPICAL, |io| client(scene, io));
        world::spawn_level(net.server.world_mut(), scene);
        let replicate = || Replicate::to_clients(NetworkTarget::All);
        match method {
            Method::Predicted => world::start(&mut net.server, scene, || {
                (
                    replicate(),
                    PredictionTarget::to_clients(NetworkTarget::All),
                )
            }),
            Method::Interpolated => world::start(&mut net.server, scene, || {
                (
                    replicate(),
                    InterpolationTarget::to_clients(NetworkTarget::All),
                )
            }),
        }

        let mut offline = peers::offline();
        world::spawn_level(offline.world_mut(), scene);
        world::start(&mut offline, scene, || ());
        Self { net, offline }
    }

    fn step(&mut self, busy: &mut Busy) {
        let (server, client) = self.net.step();
        busy.server += server;
        busy.client += client;
        busy.offline += run_frame(&mut self.offline);
    }

    fn sample(&mut self) -> Vec<Sample> {
        let server = self.net.server.world();
        let bodies = server.resource::<Bodies>();
        let drawn = world::drawn(self.net.clients[0].app.world_mut(), bodies.len());
        let sample = |(&body, drawn): (&Entity, GlobalTransform)| {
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

fn client(scene: Scene, io: CrossbeamIo) -> App {
    let mut app = peers::client(io, |app| {
        let mut prediction = PredictionManager::default();
        prediction.correction_policy = CorrectionPolicy::new(0.5, CORRECTION_HALF_LIFE);
        let delay = InputDelayConfig::fixed_input_delay(INPUT_DELAY_TICKS);
        app.insert_resource(prediction)
            .insert_resource(InputTimelineConfig::default().with_input_delay(delay))
            .add_systems(Update, build_bodies);
    });
    world::spawn_level(app.world_mut(), scene);
    app
}

fn build_bodies(mut commands: Commands, new: Query<(Entity, &Prop), peers::Unbuilt>) {
    for (entity, prop) in &new {
        commands
            .entity(entity)
            .insert((FrameInterpolate, prop.body()));
    }
}
