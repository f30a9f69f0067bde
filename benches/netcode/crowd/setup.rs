//! The Crowd scene with many clients, in the sizes and under the methods that are compared.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::{prelude::*, shared::server_entity_map::ServerEntityMap};
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer, STEP, TestNet, offline_app},
};

use super::stopwatch;
use crate::{
    contender::{add_meshes, add_physics, add_rapier, add_replicon_at_20_hz},
    figures::{MEASURED_TICKS, WARM_UP_TICKS},
    scene::{Prop, Scene, grid},
    session::WATCHER,
};

const RANGE_METRES: f32 = 50.0;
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
}

impl Crowd {
    /// The scene as it is defined, measured for the full time.
    pub const fn new(method: Method) -> Self {
        Self {
            ticks: MEASURED_TICKS,
            storeys: 1,
            clients: 16,
            method,
        }
    }

    /// Another size, measured briefly.
    pub const fn sized(method: Method, storeys: usize, clients: usize) -> Self {
        Self {
            ticks: 3 * 60,
            storeys,
            clients,
            method,
        }
    }

    pub fn bodies(self) -> usize {
        self.storeys * Scene::Crowd.props().len()
    }

    /// Whether one client simulates and draws, so that its error can be taken.
    pub fn is_watched(self) -> bool {
        self.ticks == MEASURED_TICKS && self.method != Method::Floor
    }

    /// A server that has warmed up, and whose clients have all joined.
    pub fn start(self) -> TestNet {
        eprintln!("measuring {self:?}");
        let mut net = TestNet::new(Link::TYPICAL, 1, move |app, peer| self.build(app, peer));
        net.run_for(STEP * WARM_UP_TICKS);

        // Joining is not measured, and the largest worlds take long at the default budget.
        net.server().insert_resource(BudgetSettings {
            kbit_per_second: 100_000.0,
            back_off: false,
        });
        let places: Vec<_> = grid(4, 100.0, 0.0).collect();
        for &place in places.iter().cycle().take(self.clients) {
            let client = net.add_client();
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
                // Some are always crossing the edge.
                Method::InRange => held.abs_diff(before) * 100 < held,
                _ => held == self.bodies() * self.clients,
            };
        }
        net.server().insert_resource(BudgetSettings::default());
        net.run_for(Duration::from_secs(1));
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

    fn build(self, app: &mut App, peer: Peer) {
        add_replicon_at_20_hz(app);
        app.replicate::<Prop>();
        if self.method == Method::Plain {
            app.replicate::<Transform>();
        }
        let is_server = peer == Peer::Server;
        if !self.method.uses_actors() {
            if is_server {
                add_world(app, self.storeys, Replicated);
            }
            return;
        }

        app.add_plugins(ActorPlugins)
            .insert_resource(RelevancySettings {
                range: RANGE_METRES,
                ..default()
            });
        if is_server {
            add_world(app, self.storeys, NetActor::default());
        } else if peer == Peer::Client(WATCHER) && self.is_watched() {
            add_physics(app, Scene::Crowd);
            add_meshes(app, SmoothedMesh);
        } else {
            // It decodes and acknowledges like any other, but builds no bodies.
            add_rapier(app);
        }
    }
}

/// The scene on Rapier alone.
pub fn offline(storeys: usize) -> App {
    offline_app(|app| add_world(app, storeys, ()))
}

fn add_world(app: &mut App, storeys: usize, marker: impl Bundle + Clone) {
    add_physics(app, Scene::Crowd);
    app.add_plugins(stopwatch::plugin);
    Scene::Crowd.start(app, marker.clone());
    let world = app.world_mut();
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
