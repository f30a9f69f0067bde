//! A simulated link in front of a real backend.

use std::fmt::Debug;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::prelude::*;
use fastrand::Rng;

use super::{
    link::{Link, Traffic},
    pipe::{Addressed, Pipe},
};
use crate::actor::protocol::{NextToBackend, put_next_to_backend};

/// Delays and drops this peer's traffic in both directions, as its [`Conditioner`] says.
///
/// It sits between replicon and any backend, on a client or a server. Use it on one end only, or
/// the two add up. The backend's own round-trip and loss figures do not include it.
pub struct ConditionerPlugin;

impl Plugin for ConditionerPlugin {
    fn build(&self, app: &mut App) {
        let on_client =
            || resource_exists::<ClientMessages>.and_then(resource_exists::<Conditioner>);
        let on_server =
            || resource_exists::<ServerMessages>.and_then(resource_exists::<Conditioner>);
        put_next_to_backend(app, Condition);
        app.init_resource::<Conditioner>()
            .init_resource::<Connections>()
            .add_observer(forget_client)
            .add_systems(OnExit(ClientState::Connected), forget_server)
            .add_systems(
                PreUpdate,
                (
                    receive_from_server.run_if(on_client()),
                    receive_from_clients.run_if(on_server()),
                )
                    .chain()
                    .in_set(Condition)
                    .before(NextToBackend),
            )
            .add_systems(
                PostUpdate,
                (
                    send_to_server.run_if(on_client()),
                    send_to_clients.run_if(on_server()),
                )
                    .chain()
                    .in_set(Condition)
                    .after(NextToBackend),
            );
    }
}

#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Condition;

/// The link that [`ConditionerPlugin`] imposes: [`Link::PERFECT`] by default.
#[derive(Resource, Debug, Default)]
pub struct Conditioner {
    /// Applies to each direction, and can be changed at any time.
    pub link: Link,
    received: Traffic,
    sent: Traffic,
}

impl Conditioner {
    /// Imposes `link`.
    pub fn new(link: Link) -> Self {
        Self { link, ..default() }
    }

    /// All that was sent to this peer, whether or not the conditioner let it through.
    pub fn received(&self) -> Traffic {
        self.received
    }

    /// All that this peer has sent.
    pub fn sent(&self) -> Traffic {
        self.sent
    }
}

/// The pipes of each connection. Kept apart from [`Conditioner`], so that replacing that resource
/// loses no messages in flight.
#[derive(Resource, Default)]
struct Connections {
    server: Connection,
    clients: EntityHashMap<Connection>,
}

struct Connection {
    incoming: Pipe,
    outgoing: Pipe,
}

impl Connection {
    /// Seeded, so that a test in virtual time repeats.
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self {
            incoming: Pipe::new(rng.fork()),
            outgoing: Pipe::new(rng.fork()),
        }
    }
}

impl Default for Connection {
    fn default() -> Self {
        Self::new(0)
    }
}

impl Connections {
    fn client(&mut self, client: Entity) -> &mut Connection {
        self.clients
            .entry(client)
            .or_insert_with(|| Connection::new(client.to_bits()))
    }
}

/// Puts a frame's messages into a pipe, and returns those that come out of it.
fn relay(
    pipe: &mut Pipe,
    time: &Time<Real>,
    link: Link,
    channels: &[Channel],
    messages: Vec<Addressed>,
    traffic: &mut Traffic,
) -> Vec<Addressed> {
    pipe.send(time.elapsed(), link, channels, messages, traffic);
    pipe.receive(time.elapsed(), link, traffic)
}

fn receive_from_server(
    time: Res<Time<Real>>,
    channels: Res<RepliconChannels>,
    mut conditioner: ResMut<Conditioner>,
    mut connections: ResMut<Connections>,
    mut messages: ResMut<ClientMessages>,
) {
    let channels = channels.server_channels();
    let mut fresh = Vec::new();
    for channel in 0..channels.len() {
        fresh.extend(messages.drain_received(channel).map(|m| (channel, m)));
    }
    let Conditioner { link, received, .. } = &mut *conditioner;
    let pipe = &mut connections.server.incoming;
    for (channel, message) in relay(pipe, &time, *link, channels, fresh, received) {
        messages.insert_received(channel, message);
    }
}

fn send_to_server(
    time: Res<Time<Real>>,
    channels: Res<RepliconChannels>,
    mut conditioner: ResMut<Conditioner>,
    mut connections: ResMut<Connections>,
    mut messages: ResMut<ClientMessages>,
) {
    let channels = channels.client_channels();
    let fresh = messages.drain_sent().collect();
    let Conditioner { link, sent, .. } = &mut *conditioner;
    let pipe = &mut connections.server.outgoing;
    for (channel, message) in relay(pipe, &time, *link, channels, fresh, sent) {
        messages.send(channel, message);
    }
}

fn receive_from_clients(
    time: Res<Time<Real>>,
    channels: Res<RepliconChannels>,
    clients: Query<Entity, With<ConnectedClient>>,
    mut conditioner: ResMut<Conditioner>,
    mut connections: ResMut<Connections>,
    mut messages: ResMut<ServerMessages>,
) {
    let channels = channels.client_channels();
    let mut fresh = EntityHashMap::<Vec<Addressed>>::default();
    for channel in 0..channels.len() {
        for (client, message) in messages.drain_received(channel) {
            fresh.entry(client).or_default().push((channel, message));
        }
    }
    let Conditioner { link, received, .. } = &mut *conditioner;
    for client in &clients {
        let fresh = fresh.remove(&client).unwrap_or_default();
        let pipe = &mut connections.client(client).incoming;
        for (channel, message) in relay(pipe, &time, *link, channels, fresh, received) {
            messages.insert_received(client, channel, message);
        }
    }
}

fn send_to_clients(
    time: Res<Time<Real>>,
    channels: Res<RepliconChannels>,
    clients: Query<Entity, With<ConnectedClient>>,
    mut conditioner: ResMut<Conditioner>,
    mut connections: ResMut<Connections>,
    mut messages: ResMut<ServerMessages>,
) {
    let channels = channels.server_channels();
    let mut fresh = EntityHashMap::<Vec<Addressed>>::default();
    for (client, channel, message) in messages.drain_sent() {
        fresh.entry(client).or_default().push((channel, message));
    }
    let Conditioner { link, sent, .. } = &mut *conditioner;
    for client in &clients {
        let fresh = fresh.remove(&client).unwrap_or_default();
        let pipe = &mut connections.client(client).outgoing;
        for (channel, message) in relay(pipe, &time, *link, channels, fresh, sent) {
            messages.send(client, channel, message);
        }
    }
}

fn forget_server(mut connections: ResMut<Connections>) {
    connections.server = Connection::default();
}

fn forget_client(remove: On<Remove, ConnectedClient>, mut connections: ResMut<Connections>) {
    connections.clients.remove(&remove.entity);
}
