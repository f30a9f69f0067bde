//! Carries messages between a [`TestNet`](super::TestNet)'s server and each of its clients, around their frames.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::prelude::*;
use fastrand::Rng;

use super::link::{Direction, Link, Traffic};
#[cfg(feature = "renet")]
use super::sockets::{self, Relay};
use super::tamper::{self, Hook};
use super::wire::{self, Addressed, Capacity, Wire};
use super::{machine::Machine, path::Route};
use crate::actor::replication::protocol::DATAGRAM;

#[derive(Debug, Clone, Copy)]
pub(super) enum Transport {
    Simulated,
    #[cfg(feature = "renet")]
    Sockets,
}

impl Transport {
    /// Makes this the backend of an `App` that is otherwise built.
    pub fn install(self, app: &mut App, is_server: bool) {
        match self {
            Self::Simulated if is_server => {
                _ = app.insert_resource(NextState::Pending(ServerState::Running))
            }
            Self::Simulated => {}
            #[cfg(feature = "renet")]
            Self::Sockets => sockets::install(app, is_server),
        }
    }
}

pub(super) struct Client {
    pub machine: Machine,
    pub down: Way,
    pub up: Way,
    connection: Option<Connection>,
}

/// What is kept of one direction across reconnections.
pub(super) struct Way {
    pub route: Route,
    pub traffic: Traffic,
    pub hook: Hook,
}

struct Connection {
    /// The server's `ConnectedClient`.
    entity: Entity,
    carrier: Carrier,
    /// The server has disconnected the client, and its last messages are still in flight.
    is_closing: bool,
}

enum Carrier {
    Wire(Box<Wire>),
    #[cfg(feature = "renet")]
    Relay(Box<Relay>),
}

impl Client {
    pub fn new(machine: Machine, link: Link) -> Self {
        let way = || Way {
            route: Route {
                link,
                bottleneck: None,
            },
            traffic: default(),
            hook: default(),
        };
        Self {
            machine,
            down: way(),
            up: way(),
            connection: None,
        }
    }

    pub fn way_mut(&mut self, direction: Direction) -> &mut Way {
        match direction {
            Direction::Down => &mut self.down,
            Direction::Up => &mut self.up,
        }
    }

    /// The client's entity on the server, while it is connected.
    pub fn entity(&self) -> Option<Entity> {
        self.connection.as_ref().map(|own| own.entity)
    }

    pub fn connect(
        &mut self,
        server: &mut World,
        transport: Transport,
        now: Duration,
        rng: &mut Rng,
    ) {
        let world = self.machine.app.world_mut();
        let (carrier, entity) = match transport {
            Transport::Simulated => {
                let wire = Wire::new(
                    [server.resource(), world.resource()],
                    Capacity::RENET,
                    now,
                    rng,
                );
                world.insert_resource(NextState::Pending(ClientState::Connected));
                let entity = server.spawn(ConnectedClient { max_size: DATAGRAM }).id();
                (Carrier::Wire(Box::new(wire)), entity)
            }
            #[cfg(feature = "renet")]
            Transport::Sockets => {
                let (relay, entity) = Relay::connect(server, world, rng);
                (Carrier::Relay(Box::new(relay)), entity)
            }
        };
        self.connection = Some(Connection {
            entity,
            carrier,
            is_closing: false,
        });
    }

    pub fn disconnect(&mut self, server: &mut World) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        if let Ok(entity) = server.get_entity_mut(connection.entity) {
            entity.despawn();
        }
        let world = self.machine.app.world_mut();
        #[cfg(feature = "renet")]
        if matches!(connection.carrier, Carrier::Relay(_)) {
            sockets::hang_up(world);
        }
        world.insert_resource(NextState::PendingIfNeq(ClientState::Disconnected));
        // Apply the state at once, or reconnecting before the next frame would hide the disconnection.
        world.run_schedule(StateTransition);
    }

    pub fn run_frame(&mut self, server: &mut World) {
        let now = self.machine.next_frame;
        let arrived = self.receive(Direction::Down, now);
        let Machine { app, pacer, .. } = &mut self.machine;
        if !arrived.is_empty() {
            let channels = app.world().resource::<RepliconChannels>();
            wire::note_received(pacer, channels.server_channels(), &arrived, now);
            let mut messages = app.world_mut().resource_mut::<ClientMessages>();
            for (channel, message) in arrived {
                messages.insert_received(channel, message);
            }
        }

        self.machine.run_frame();

        let Some(is_closing) = self.connection.as_ref().map(|own| own.is_closing) else {
            return;
        };
        let Machine { app, pacer, .. } = &mut self.machine;
        let mut messages = app.world_mut().resource_mut::<ClientMessages>();
        let sent = self.up.hook.pass(messages.drain_sent().collect(), |_| true);
        let channels = app.world().resource::<RepliconChannels>();
        wire::note_queued(pacer, channels.client_channels(), &sent);
        let may_send = pacer.sends(now);
        self.send(Direction::Up, now, sent, may_send);
        let has_ended = self
            .connection
            .as_ref()
            .is_some_and(|own| match &own.carrier {
                Carrier::Wire(wire) => wire.is_broken() || is_closing && wire.has_delivered_all(),
                #[cfg(feature = "renet")]
                Carrier::Relay(relay) => is_closing && relay.has_delivered_all(),
            });
        if has_ended {
            self.disconnect(server);
        }
    }

    /// The client's entity, while the server still talks to it.
    fn open_entity(&self) -> Option<Entity> {
        let open = self.connection.as_ref().filter(|own| !own.is_closing);
        open.map(|own| own.entity)
    }

    /// The messages for a receiver's frame. On real sockets, it reads them itself.
    fn receive(&mut self, direction: Direction, now: Duration) -> Vec<Addressed> {
        let Self {
            down,
            up,
            connection,
            ..
        } = self;
        match (connection.as_mut().map(|own| &mut own.carrier), direction) {
            (Some(Carrier::Wire(wire)), Direction::Down) => {
                wire.receive(direction, now, &mut down.traffic)
            }
            (Some(Carrier::Wire(wire)), Direction::Up) => {
                wire.receive(direction, now, &mut up.traffic)
            }
            #[cfg(feature = "renet")]
            (Some(Carrier::Relay(relay)), _) => {
                relay.pass(
                    now,
                    [down.route, up.route],
                    [&mut down.traffic, &mut up.traffic],
                );
                Vec::new()
            }
            (None, _) => Vec::new(),
        }
    }

    /// Sends the messages of a frame. On real sockets they have left already, and the relay takes them.
    fn send(
        &mut self,
        direction: Direction,
        now: Duration,
        messages: Vec<Addressed>,
        may_send: bool,
    ) {
        let way = match direction {
            Direction::Down => &mut self.down,
            Direction::Up => &mut self.up,
        };
        match self.connection.as_mut().map(|own| &mut own.carrier) {
            Some(Carrier::Wire(wire)) => {
                wire.send(
                    (direction, way.route),
                    now,
                    messages,
                    may_send,
                    &mut way.traffic,
                );
            }
            _ => drop(self.receive(direction, now)),
        }
    }
}

pub(super) fn run_server_frame(server: &mut Machine, clients: &mut [Client]) {
    let (now, world) = (server.next_frame, server.app.world_mut());
    let mut open = Vec::from_iter(
        clients
            .iter_mut()
            .filter_map(|own| Some((own.open_entity()?, own))),
    );
    for (entity, client) in &mut open {
        let arrived = client.receive(Direction::Up, now);
        let channels = world.resource::<RepliconChannels>().client_channels();
        wire::note_received(&mut server.pacer, channels, &arrived, now);
        let mut messages = world.resource_mut::<ServerMessages>();
        for (channel, message) in arrived {
            messages.insert_received(*entity, channel, message);
        }
    }
    tamper::set_update_hooks(
        world,
        open.iter().map(|(entity, own)| (*entity, &own.down.hook)),
    );

    server.run_frame();

    let world = server.app.world_mut();
    let mut sent = EntityHashMap::<Vec<Addressed>>::default();
    for (entity, channel, message) in world.resource_mut::<ServerMessages>().drain_sent() {
        sent.entry(entity).or_default().push((channel, message));
    }
    let requests = world
        .resource_mut::<Messages<DisconnectRequest>>()
        .into_inner();
    let dismissed = Vec::from_iter(requests.drain().map(|request| request.client));
    let channels = world.resource::<RepliconChannels>().server_channels();
    (sent.values()).for_each(|own| wire::note_queued(&mut server.pacer, channels, own));
    let may_send = server.pacer.sends(now);
    for (entity, client) in open {
        let messages = sent.remove(&entity).unwrap_or_default();
        let messages =
            (client.down.hook).pass(messages, |channel| tamper::is_unseen(world, channel));
        client.send(Direction::Down, now, messages, may_send);
        if let Some(connection) = &mut client.connection {
            connection.is_closing =
                dismissed.contains(&entity) || world.get_entity(entity).is_err();
        }
    }
}
