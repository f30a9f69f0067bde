//! A server and its clients in one process.

use std::{iter, time::Duration};

use bevy::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*, shared::server_entity_map::ServerEntityMap};
use fastrand::Rng;

use super::connection::{self, Client, Transport};
use super::link::{Bottleneck, Direction, Link, Traffic};
use super::machine::{Machine, STEP, offline_app};
use super::tamper;

/// One of the `App`s of a [`TestNet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Peer {
    /// The server.
    Server,
    /// The client with this index, as returned by [`TestNet::add_client`].
    Client(usize),
}

/// A server and its clients as separate `App`s, joined by seeded [`Link`]s, in virtual time.
///
/// Messages go through renet's own acknowledgements, repeats and limits, paced as with the `renet` feature. Only the
/// sockets are simulated, and connections never time out.
///
/// A message is delivered at the first frame of its receiver once its delay has passed. Of frames
/// at the same moment, the server's runs first.
///
/// Methods that name a client panic if there is no such client.
pub struct TestNet {
    build: Box<dyn Fn(&mut App, Peer)>,
    transport: Transport,
    link: Link,
    rng: Rng,
    now: Duration,
    server: Machine,
    clients: Vec<Client>,
}

impl TestNet {
    /// Starts a server with no clients. Each client added later gets `link`, in both directions.
    ///
    /// Every `App` has `MinimalPlugins`, `TransformPlugin`, `StatesPlugin` and a fixed step of
    /// [`STEP`]. `build` adds replicon, Rapier, this crate and the game.
    ///
    /// # Panics
    ///
    /// If `build` does not add `RepliconPlugins`.
    pub fn new(link: Link, seed: u64, build: impl Fn(&mut App, Peer) + 'static) -> Self {
        Self::over(Transport::Simulated, link, seed, Box::new(build))
    }

    /// As [`new`](Self::new), but the peers run `RepliconRenetPlugins` on real UDP sockets, on the loopback interface. A
    /// relay between them imposes each link and counts its traffic. Time is still virtual.
    ///
    /// # Panics
    ///
    /// If `build` does not add `RepliconPlugins`, or a socket cannot be opened.
    #[cfg(feature = "renet")]
    pub fn on_sockets(link: Link, seed: u64, build: impl Fn(&mut App, Peer) + 'static) -> Self {
        Self::over(Transport::Sockets, link, seed, Box::new(build))
    }

    fn over(
        transport: Transport,
        link: Link,
        seed: u64,
        build: Box<dyn Fn(&mut App, Peer)>,
    ) -> Self {
        Self {
            server: Machine::new(server_app(&build, transport), Duration::ZERO),
            build,
            transport,
            link,
            rng: Rng::with_seed(seed),
            now: Duration::ZERO,
            clients: Vec::new(),
        }
    }

    /// Builds a client, connects it, and returns its index.
    pub fn add_client(&mut self) -> usize {
        let index = self.clients.len();
        let app = offline_app(|app| {
            (self.build)(app, Peer::Client(index));
            self.transport.install(app, false);
        });
        (self.clients).push(Client::new(Machine::new(app, self.now), self.link));
        self.connect(index);
        index
    }

    /// Connects a client, unless it is connected. Replicon's handshake then runs over its link.
    pub fn connect(&mut self, client: usize) {
        let (client, server) = (&mut self.clients[client], self.server.app.world_mut());
        if client.entity().is_none() {
            client.connect(server, self.transport, self.now, &mut self.rng);
        }
    }

    /// Ends a client's connection on both sides at once, dropping whatever is in flight.
    pub fn disconnect(&mut self, client: usize) {
        self.clients[client].disconnect(self.server.app.world_mut());
    }

    /// Whether a client is connected. It still is while the server's disconnection is in flight.
    pub fn is_connected(&self, client: usize) -> bool {
        self.clients[client].entity().is_some()
    }

    /// Disconnects every client, and replaces the server with a freshly built one.
    pub fn restart_server(&mut self) {
        for client in 0..self.clients.len() {
            self.disconnect(client);
        }
        self.server = Machine::new(server_app(&self.build, self.transport), self.now);
    }

    /// The server's `App`.
    pub fn server(&mut self) -> &mut App {
        self.app(Peer::Server)
    }

    /// A client's `App`.
    pub fn client(&mut self, client: usize) -> &mut App {
        self.app(Peer::Client(client))
    }

    /// Any peer's `App`.
    pub fn app(&mut self, peer: Peer) -> &mut App {
        &mut self.machine_mut(peer).app
    }

    /// Any peer's `World`, for reading.
    pub fn world(&self, peer: Peer) -> &World {
        self.machine(peer).app.world()
    }

    /// The entity that stands for a client on the server, with its `ConnectedClient`.
    ///
    /// # Panics
    ///
    /// If the client is not connected.
    pub fn client_entity(&self, client: usize) -> Entity {
        let entity = self.clients[client].entity();
        entity.expect("the client should be connected")
    }

    /// A client's counterpart of an entity on the server, once it has one.
    pub fn on_client(&self, client: usize, server_entity: Entity) -> Option<Entity> {
        let map = self
            .world(Peer::Client(client))
            .resource::<ServerEntityMap>();
        map.to_client().get(&server_entity).copied()
    }

    /// The virtual time since the start.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Advances by one [`STEP`], running every frame that falls within it.
    pub fn step(&mut self) {
        self.now += STEP;
        while let Some(peer) = self.next_due() {
            match peer {
                Peer::Server => connection::run_server_frame(&mut self.server, &mut self.clients),
                Peer::Client(client) => self.clients[client].run_frame(self.server.app.world_mut()),
            }
        }
    }

    /// Advances by `duration`, to the nearest step.
    pub fn run_for(&mut self, duration: Duration) {
        for _ in 0..duration.div_duration_f64(STEP).round() as u64 {
            self.step();
        }
    }

    /// Changes a client's link in both directions. Datagrams already in flight are unaffected.
    pub fn set_link(&mut self, client: usize, link: Link) {
        for direction in [Direction::Down, Direction::Up] {
            self.clients[client].way_mut(direction).route.link = link;
        }
    }

    /// Narrows one direction of a client's link, or widens it again.
    pub fn set_bottleneck(
        &mut self,
        client: usize,
        direction: Direction,
        bottleneck: Option<Bottleneck>,
    ) {
        self.clients[client].way_mut(direction).route.bottleneck = bottleneck;
    }

    /// The total traffic that the server has sent to a client.
    pub fn downstream(&self, client: usize) -> Traffic {
        self.clients[client].down.traffic
    }

    /// The total traffic that a client has sent to the server.
    pub fn upstream(&self, client: usize) -> Traffic {
        self.clients[client].up.traffic
    }

    /// The wall time that a peer has spent in its frames.
    pub fn busy(&self, peer: Peer) -> Duration {
        self.machine(peer).busy
    }

    /// Sets how many frames a second a peer runs: 60 at first. Its fixed step stays the same.
    ///
    /// # Panics
    ///
    /// If `hertz` is not between 0.01 and 10,000.
    pub fn set_frame_rate(&mut self, peer: Peer, hertz: f64) {
        assert!(
            (0.01..=10_000.0).contains(&hertz),
            "a frame rate should be between 0.01 and 10,000, not {hertz}"
        );
        let now = self.now;
        self.machine_mut(peer).set_frame_rate(hertz, now);
    }

    /// Makes a peer's clock run fast or slow: at 1.01 it gains a hundredth.
    ///
    /// # Panics
    ///
    /// If `speed` is not between 0 and 1,000.
    pub fn set_clock_speed(&mut self, peer: Peer, speed: f64) {
        assert!(
            (0.0..=1000.0).contains(&speed),
            "a clock speed should be between 0 and 1,000, not {speed}"
        );
        self.machine_mut(peer).clock_speed = speed;
    }

    /// Makes a peer's next frame late by `duration`. The others carry on as time is advanced.
    pub fn stall(&mut self, peer: Peer, duration: Duration) {
        self.machine_mut(peer).next_frame += duration;
    }

    /// Passes each message to or from a client through `tamper`, as it is sent, and sends what
    /// that returns instead: nothing to drop it, two to duplicate it.
    ///
    /// `tamper` is given the index of the replicon channel. It replaces any earlier hook for this client and direction.
    ///
    /// # Panics
    ///
    /// On real sockets.
    pub fn tamper(
        &mut self,
        client: usize,
        direction: Direction,
        tamper: impl FnMut(usize, Bytes) -> Vec<Bytes> + 'static,
    ) {
        assert!(
            matches!(self.transport, Transport::Simulated),
            "only a `TestNet` from `new` can tamper with messages"
        );
        self.clients[client].way_mut(direction).hook = tamper::Hook::new(tamper);
    }

    fn machine(&self, peer: Peer) -> &Machine {
        match peer {
            Peer::Server => &self.server,
            Peer::Client(client) => &self.clients[client].machine,
        }
    }

    fn machine_mut(&mut self, peer: Peer) -> &mut Machine {
        match peer {
            Peer::Server => &mut self.server,
            Peer::Client(client) => &mut self.clients[client].machine,
        }
    }

    fn next_due(&self) -> Option<Peer> {
        iter::once(Peer::Server)
            .chain((0..self.clients.len()).map(Peer::Client))
            .min_by_key(|&peer| self.machine(peer).next_frame)
            .filter(|&peer| self.machine(peer).next_frame <= self.now)
    }
}

fn server_app(build: &dyn Fn(&mut App, Peer), transport: Transport) -> App {
    offline_app(|app| {
        build(app, Peer::Server);
        assert!(
            app.world().contains_resource::<ServerMessages>(),
            "the function given to `TestNet::new` should add `RepliconPlugins`"
        );
        transport.install(app.add_plugins(tamper::plugin), true);
    })
}
