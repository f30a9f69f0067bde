//! The Crowd scene with many clients, in the sizes and under the methods that are compared.

use std::time::Duration;

use bevy::{app::FixedMainScheduleOrder, ecs::schedule::ScheduleLabel, prelude::*};
use bevy_replicon::{prelude::*, shared::server_entity_map::ServerEntityMap};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet, offline_app},
};

use super::stopwatch;
use crate::{
    contender::{add_meshes, add_physics, add_rapier, add_replicon_at_20_hz},
    figures::MEASURED_TICKS,
    scene::{Prop, Scene, Script, grid},
    session::WATCHER,
};

const RANGE_METRES: f32 = 50.0;
/// A frame for each of the server's sends.
const LISTENER_HERTZ: f64 = 20.0;
/// Long enough for every body to fall asleep.
const SETTLING_TICKS: u32 = 150;
/// The level is built before the bodies. Rapier pays more for a new contact with a floor that it
/// was given first, and Bevy's order within one tick would differ from one method to the next.
const LEVEL_TICKS: u32 = 2;
const STOREY_METRES: f32 = 3.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    /// Replicon with the bodies as entities, and no movement sent. The others all pay for this.
    Floor,
    /// `Transform` at 20 Hz.
    Plain,
    /// This crate, with every body relevant to every client.
    Everything,
    /// This crate, with a viewer for each client.
    InRange,
}

impl Method {
    pub const ALL: [Self; 4] = [Self::Floor, Self::Plain, Self::Everything, Self::InRange];

    pub fn name(self) -> &'static str {
        match self {
            Self::Floor => "Replicon's floor",
            Self::Plain => "Plain",
            Self::Everything => "Predict, everything",
            Self::InRange => "Predict, 50 m",
        }
    }

    pub fn uses_actors(self) -> bool {
        matches!(self, Self::Everything | Self::InRange)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Crowd {
    pub ticks: u32,
    /// Copies of the scene, one below another. Only the top one is kicked, so the rest sleep.
    pub storeys: usize,
    pub clients: usize,
    pub method: Method,
    /// Whether the server has `LargeServerSettings` enabled.
    pub is_large: bool,
}

impl Crowd {
    /// The scene as it is defined, measured for the full time.
    pub const fn new(method: Method) -> Self {
        Self {
            ticks: MEASURED_TICKS,
            storeys: 1,
            clients: 16,
            method,
            is_large: false,
        }
    }

    /// Another size, measured briefly.
    pub const fn sized(method: Method, storeys: usize, clients: usize) -> Self {
        Self {
            ticks: 3 * 60,
            storeys,
            clients,
            method,
            is_large: false,
        }
    }

    pub const fn large(self) -> Self {
        Self {
            is_large: true,
            ..self
        }
    }

    pub fn name(self) -> String {
        let setting = if self.is_large { ", large server" } else { "" };
        format!("{}{setting}", self.method.name())
    }

    pub fn bodies(self) -> usize {
        self.storeys * Scene::Crowd.props().len()
    }

    /// Whether one client simulates and draws, so that its error can be taken.
    pub fn is_watched(self) -> bool {
        self.ticks == MEASURED_TICKS && self.method != Method::Floor
    }

    /// A server whose clients have all joined, and whose script is about to begin.
    pub fn start(self) -> TestNet {
        eprintln!("measuring {self:?}");
        let mut net = TestNet::new(Link::TYPICAL, 1, move |app, peer| self.build(app, peer));
        net.run_for(STEP * LEVEL_TICKS);
        match self.method.uses_actors() {
            true => add_bodies(net.server(), self.storeys, NetActor::default()),
            false => add_bodies(net.server(), self.storeys, Replicated),
        }
        net.run_for(STEP * (SETTLING_TICKS - LEVEL_TICKS));

        // Joining is not measured, and the largest worlds take long at the default budget.
        net.server().insert_resource(BudgetSettings {
            kbit_per_second: 100_000.0,
            back_off: false,
        });
        let places: Vec<_> = grid(4, 100.0, 0.0).collect();
        for &place in places.iter().cycle().take(self.clients) {
            let client = net.add_client();
            if !self.is_watcher(Peer::Client(client)) {
                net.set_frame_rate(Peer::Client(client), LISTENER_HERTZ);
            }
            if self.method == Method::InRange {
                let viewer = Viewer(ClientId::Client(net.client_entity(client)));
                let at = Transform::from_translation(place);
                net.server().world_mut().spawn((viewer, at));
            }
        }
        let deadline = net.now() + Duration::from_secs(60);
        let mut joined = false;
        while !joined {
            assert!(net.now() < deadline, "{self:?} never finished joining");
            let before = self.bodies_held(&net);
            net.run_for(Duration::from_millis(500));
            let held = self.bodies_held(&net);
            joined = match self.method {
                Method::InRange => held > 0 && held == before,
                _ => held == self.bodies() * self.clients,
            };
        }
        net.server()
            .insert_resource(BudgetSettings::default())
            .insert_resource(Script::new(Scene::Crowd));
        net
    }

    /// Summed over the clients.
    pub fn bodies_held(self, net: &TestNet) -> usize {
        let map = |client| {
            net.world(Peer::Client(client))
                .resource::<ServerEntityMap>()
        };
        (0..self.clients).map(|c| map(c).to_client().len()).sum()
    }

    fn is_watcher(self, peer: Peer) -> bool {
        peer == Peer::Client(WATCHER) && self.is_watched()
    }

    fn build(self, app: &mut App, peer: Peer) {
        match self.is_large {
            true => {
                _ = app
                    .add_plugins(RepliconPlugins)
                    .insert_resource(LargeServerSettings::ENABLED)
            }
            false => add_replicon_at_20_hz(app),
        }
        app.replicate::<Prop>();
        if self.method == Method::Plain {
            app.replicate::<Transform>();
        }
        let is_server = peer == Peer::Server;
        let is_watcher = self.is_watcher(peer);
        match self.method.uses_actors() {
            true if is_server => {
                app.add_plugins(ActorPlugins)
                    .insert_resource(RelevancySettings {
                        range: RANGE_METRES,
                        everything: self.method == Method::Everything,
                        ..default()
                    });
                add_level(app);
            }
            true if is_watcher => {
                app.add_plugins(ActorPlugins);
                add_physics(app, Scene::Crowd);
                add_meshes(app, SmoothedMesh);
            }
            true => {
                app.add_plugins(ActorPlugins.build().disable::<ActorSmoothingPlugin>());
                add_rapier(app);
            }
            false if is_server => add_level(app),
            false => {}
        }
        if !is_server && !is_watcher {
            only_listen(app);
        }
    }
}

/// Leaves a client decoding and acknowledging, which is all that the server notices of it.
/// Simulating and drawing on every client would take most of the benchmark's time.
fn only_listen(app: &mut App) {
    let mut fixed = app.world_mut().resource_mut::<FixedMainScheduleOrder>();
    fixed.labels.retain(|&label| label == FixedFirst.intern());
    app.configure_sets(PostUpdate, TransformSystems::Propagate.run_if(|| false));
}

/// The scene on Rapier alone, with its script about to begin.
pub fn offline(storeys: usize) -> App {
    let mut app = offline_app(add_level);
    (0..LEVEL_TICKS).for_each(|_| app.update());
    add_bodies(&mut app, storeys, ());
    (LEVEL_TICKS..SETTLING_TICKS).for_each(|_| app.update());
    app.insert_resource(Script::new(Scene::Crowd));
    app
}

fn add_level(app: &mut App) {
    add_physics(app, Scene::Crowd);
    app.add_plugins(stopwatch::plugin);
}

fn add_bodies(app: &mut App, storeys: usize, marker: impl Bundle + Clone) {
    Scene::Crowd.start(app, marker.clone());
    let world = app.world_mut();
    // Held back, so that however long joining takes, all are measured on the same ticks of it.
    world.remove_resource::<Script>();
    for storey in 1..storeys {
        let down = Vec3::NEG_Y * STOREY_METRES * storey as f32;
        let mut floor = Scene::Crowd.floor();
        floor.centre += down;
        world.spawn(floor.body());
        for (prop, at) in Scene::Crowd.props() {
            world.spawn((prop, Transform::from_translation(at + down), marker.clone()));
        }
    }
}
