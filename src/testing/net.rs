//! A server and its clients in one process.

use std::{iter, time::Duration};

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::{bytes::Bytes, prelude::*, shared::server_entity_map::ServerEntityMap};
use fastrand::Rng;

use super::link::{Link, Traffic};
use super::machine::{Machine, STEP, offline_app};
use super::pipe::{Addressed, Pipe};
use crate::actor::replication::protocol::DATAGRAM;

/// One of the `App`s of a [`TestNet`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Peer {
    /// The server.
    Server,
    /// The client with this index, as returned by [`TestNet::add_client`].
    Client(usize),
}

/// Which way a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// From the server to a client.
    Down,
    /// From a client to the server.
    Up,
}

/// A server and its clients as separate `App`s, joined by seeded [`Link`]s, in virtual time.
///
/// A message is delivered at the first frame of its receiver once its delay has passed. Of frames
/// at the same moment, the server's runs first.
///
/// Methods that name a client panic if there is no such client.
pub struct TestNet {
    build: Box<dyn Fn(&mut App, Peer)>,
    link: Link,
    rng: Rng,
    now: Duration,
    server: Machine,
    clients: Vec<Client>,
}

struct Client {
    machine: Machine,
    link: Link,
    connection: Option<Connection>,
    down: Tap,
    up: Tap,
}

struct Connection {
    /// The server's `ConnectedClient`.
    entity: Entity,
    down: Pipe,
    up: Pipe,
    /// The server has disconnected the client, and its last messages are still in flight.
    closing: bool,
}

/// The traffic totals and tamper hook of one direction. They are kept across reconnections.
#[derive(Default)]
struct Tap {
    traffic: Traffic,
    tamper: Option<Box<dyn FnMut(usize, Bytes) -> Vec<Bytes>>>,
}

impl Tap {
    fn pass(&mut self, messages: Vec<Addressed>) -> Vec<Addressed> {
        let Some(tamper) = &mut self.tamper else {
            return messages;
        };
        messages
            .into_iter()
            .flat_map(|(channel, message)| iter::repeat(channel).zip(tamper(channel, message)))
            .collect()
    }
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
        Self {
            server: Machine::new(server_app(&build), Duration::ZERO),
            build: Box::new(build),
            link,
            rng: Rng::with_seed(seed),
            now: Duration::ZERO,
            clients: Vec::new(),
        }
    }

    /// Builds a client, connects it, and returns its index.
    pub fn add_client(&mut self) -> usize {
        let index = self.clients.len();
        let app = offline_app(|app| (self.build)(app, Peer::Client(index)));
        self.clients.push(Client {
            machine: Machine::new(app, self.now),
            link: self.link,
            connection: None,
            down: Tap::default(),
            up: Tap::default(),
        });
        self.connect(index);
        index
    }

    /// Connects a client, unless it is connected. The handshake then runs over its link.
    pub fn connect(&mut self, client: usize) {
        let client = &mut self.clients[client];
        if client.connection.is_some() {
            return;
        }
        let connected = ConnectedClient { max_size: DATAGRAM };
        client.connection = Some(Connection {
            entity: self.server.app.world_mut().spawn(connected).id(),
            down: Pipe::new(self.rng.fork()),
            up: Pipe::new(self.rng.fork()),
            closing: false,
        });
        let world = client.machine.app.world_mut();
        world.insert_resource(NextState::Pending(ClientState::Connected));
    }

    /// Ends a client's connection on both sides at once, dropping whatever is in flight.
    pub fn disconnect(&mut self, client: usize) {
        let client = &mut self.clients[client];
        let Some(connection) = client.connection.take() else {
            return;
        };
        if let Ok(entity) = self
            .server
            .app
            .world_mut()
            .get_entity_mut(connection.entity)
        {
            entity.despawn();
        }
        let world = client.machine.app.world_mut();
        world.insert_resource(NextState::PendingIfNeq(ClientState::Disconnected));
        // Apply the state at once, or reconnecting before the next frame would hide the
        // disconnection.
        world.run_schedule(StateTransition);
    }

    /// Whether a client is connected. It still is while the server's disconnection is in flight.
    pub fn is_connected(&self, client: usize) -> bool {
        self.clients[client].connection.is_some()
    }

    /// Disconnects every client, and replaces the server with a freshly built one.
    pub fn restart_server(&mut self) {
        for client in 0..self.clients.len() {
            self.disconnect(client);
        }
        self.server = Machine::new(server_app(&self.build), self.now);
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
        let connection = self.clients[client].connection.as_ref();
        connection.expect("the client should be connected").entity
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
                Peer::Server => self.run_server_frame(),
                Peer::Client(client) => self.run_client_frame(client),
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
        self.clients[client].link = link;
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
    pub fn tamper(
        &mut self,
        client: usize,
        direction: Direction,
        tamper: impl FnMut(usize, Bytes) -> Vec<Bytes> + 'static,
    ) {
        let client = &mut self.clients[client];
        let tap = match direction {
            Direction::Down => &mut client.down,
            Direction::Up => &mut client.up,
        };
        tap.tamper = Some(Box::new(tamper));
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

    fn run_server_frame(&mut self) {
        let now = self.server.next_frame;
        let mut messages = self.server.app.world_mut().resource_mut::<ServerMessages>();
        for client in &mut self.clients {
            let Some(connection) = client.connection.as_mut().filter(|c| !c.closing) else {
                continue;
            };
            let traffic = &mut client.up.traffic;
            for (channel, message) in connection.up.receive(now, client.link, traffic) {
                messages.insert_received(connection.entity, channel, message);
            }
        }

        self.server.run_frame();

        let world = self.server.app.world_mut();
        let mut sent = EntityHashMap::<Vec<Addressed>>::default();
        for (entity, channel, message) in world.resource_mut::<ServerMessages>().drain_sent() {
            sent.entry(entity).or_default().push((channel, message));
        }
        let dismissed: Vec<_> = world
            .resource_mut::<Messages<DisconnectRequest>>()
            .drain()
            .map(|request| request.client)
            .collect();
        let channels = world.resource::<RepliconChannels>().server_channels();
        for client in &mut self.clients {
            let Some(connection) = client.connection.as_mut().filter(|c| !c.closing) else {
                continue;
            };
            let entity = connection.entity;
            let messages = client.down.pass(sent.remove(&entity).unwrap_or_default());
            let traffic = &mut client.down.traffic;
            connection
                .down
                .send(now, client.link, channels, messages, traffic);
            connection.closing = dismissed.contains(&entity) || world.get_entity(entity).is_err();
        }
    }

    fn run_client_frame(&mut self, index: usize) {
        let client = &mut self.clients[index];
        let Some(connection) = &mut client.connection else {
            client.machine.run_frame();
            return;
        };
        let now = client.machine.next_frame;
        let world = client.machine.app.world_mut();
        let mut messages = world.resource_mut::<ClientMessages>();
        let traffic = &mut client.down.traffic;
        for (channel, message) in connection.down.receive(now, client.link, traffic) {
            messages.insert_received(channel, message);
        }

        client.machine.run_frame();

        let world = client.machine.app.world_mut();
        let sent = world
            .resource_mut::<ClientMessages>()
            .drain_sent()
            .collect();
        let messages = client.up.pass(sent);
        let channels = world.resource::<RepliconChannels>().client_channels();
        connection
            .up
            .send(now, client.link, channels, messages, &mut client.up.traffic);
        if connection.closing && connection.down.is_empty() {
            self.disconnect(index);
        }
    }
}

fn server_app(build: &dyn Fn(&mut App, Peer)) -> App {
    offline_app(|app| {
        build(app, Peer::Server);
        assert!(
            app.world().contains_resource::<ServerMessages>(),
            "the function given to `TestNet::new` should add `RepliconPlugins`"
        );
        app.insert_resource(NextState::Pending(ServerState::Running));
    })
}
