//! A simulated link in front of a real backend.

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    platform::collections::HashMap,
    prelude::*,
};
use bevy_replicon::prelude::*;
use fastrand::Rng;

use super::link::{Direction, Link, Traffic};
use super::path::Route;
use super::wire::{self, Addressed, Capacity, Wire};
use crate::actor::replication::protocol::{NextToBackend, put_next_to_backend};
use crate::transport::pacer::Pacer;

/// Delays and drops this peer's traffic in both directions, as its [`Conditioner`] says.
///
/// It sits between replicon and any backend, on a client or a server. Use it on one end only, or
/// the two add up. The backend's own round-trip and loss figures do not include it.
///
/// Messages cross the link as renet's datagrams, so its traffic is renet's, whatever the backend.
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
    /// The link, which applies to each direction and can be changed at any time.
    pub link: Link,
    received: Traffic,
    sent: Traffic,
}

impl Conditioner {
    /// Imposes `link`.
    pub fn new(link: Link) -> Self {
        Self { link, ..default() }
    }

    /// The total traffic sent to this peer, whether or not the conditioner let it through.
    pub fn received(&self) -> Traffic {
        self.received
    }

    /// The total traffic that this peer has sent.
    pub fn sent(&self) -> Traffic {
        self.sent
    }
}

/// The wire of each connection. Kept apart from [`Conditioner`], so that replacing that resource
/// loses no messages in flight.
#[derive(Resource, Default)]
struct Connections(HashMap<ClientId, Connection>);

struct Connection {
    wire: Wire,
    /// Of the far end, and of this one.
    pacers: [Pacer; 2],
}

#[derive(SystemParam)]
struct Relay<'w> {
    time: Res<'w, Time<Real>>,
    channels: Res<'w, RepliconChannels>,
    conditioner: ResMut<'w, Conditioner>,
    connections: ResMut<'w, Connections>,
}

impl Relay<'_> {
    /// Puts a frame's messages from or to a peer on their wire, and returns those that come off it.
    fn pass(
        &mut self,
        peer: ClientId,
        direction: Direction,
        messages: Vec<Addressed>,
    ) -> Vec<Addressed> {
        let (now, link) = (self.time.elapsed(), self.conditioner.link);
        let Connection { wire, pacers } = self.connections.0.entry(peer).or_insert_with(|| {
            // Seeded, so that a test in virtual time is repeatable.
            let rng = &mut Rng::with_seed(peer.entity().map_or(0, Entity::to_bits));
            Connection {
                wire: Wire::new([&self.channels; 2], Capacity::UNLIMITED, now, rng),
                pacers: default(),
            }
        });
        let [far, near] = pacers;
        let (from, to, traffic) = match (direction == Direction::Down) == (peer == ClientId::Server)
        {
            true => (far, near, &mut self.conditioner.received),
            false => (near, far, &mut self.conditioner.sent),
        };
        let channels = match direction {
            Direction::Down => self.channels.server_channels(),
            Direction::Up => self.channels.client_channels(),
        };
        let route = Route {
            link,
            bottleneck: None,
        };
        wire::note_queued(from, channels, &messages);
        wire.send((direction, route), now, messages, from.sends(now), traffic);
        let arrived = wire.receive(direction, now, traffic);
        wire::note_received(to, channels, &arrived, now);
        arrived
    }
}

type Clients<'w, 's> = Query<'w, 's, Entity, With<ConnectedClient>>;

fn receive_from_server(mut relay: Relay, mut messages: ResMut<ClientMessages>) {
    let mut fresh = Vec::new();
    for channel in 0..relay.channels.server_channels().len() {
        fresh.extend(messages.drain_received(channel).map(|m| (channel, m)));
    }
    for (channel, message) in relay.pass(ClientId::Server, Direction::Down, fresh) {
        messages.insert_received(channel, message);
    }
}

fn send_to_server(mut relay: Relay, mut messages: ResMut<ClientMessages>) {
    let fresh = messages.drain_sent().collect();
    for (channel, message) in relay.pass(ClientId::Server, Direction::Up, fresh) {
        messages.send(channel, message);
    }
}

fn receive_from_clients(mut relay: Relay, clients: Clients, mut messages: ResMut<ServerMessages>) {
    let mut fresh = EntityHashMap::<Vec<Addressed>>::default();
    for channel in 0..relay.channels.client_channels().len() {
        for (client, message) in messages.drain_received(channel) {
            fresh.entry(client).or_default().push((channel, message));
        }
    }
    for client in &clients {
        let fresh = fresh.remove(&client).unwrap_or_default();
        for (channel, message) in relay.pass(client.into(), Direction::Up, fresh) {
            messages.insert_received(client, channel, message);
        }
    }
}

fn send_to_clients(mut relay: Relay, clients: Clients, mut messages: ResMut<ServerMessages>) {
    let mut fresh = EntityHashMap::<Vec<Addressed>>::default();
    for (client, channel, message) in messages.drain_sent() {
        fresh.entry(client).or_default().push((channel, message));
    }
    for client in &clients {
        let fresh = fresh.remove(&client).unwrap_or_default();
        for (channel, message) in relay.pass(client.into(), Direction::Down, fresh) {
            messages.send(client, channel, message);
        }
    }
}

fn forget_server(mut connections: ResMut<Connections>) {
    connections.0.remove(&ClientId::Server);
}

fn forget_client(remove: On<Remove, ConnectedClient>, mut connections: ResMut<Connections>) {
    connections.0.remove(&ClientId::Client(remove.entity));
}
