//! A real connection: renet and netcode over UDP on the loopback interface, through a relay with a [`Path`] each way.
//!
//! The loopback interface delivers a datagram as it is sent, so the peers can still run in virtual time.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::shared::backend::connected_client::NetworkId;
use bevy_replicon::{prelude::*, shared::backend::connected_client::NetworkIdMap};
use bevy_replicon_renet::netcode::{
    ClientAuthentication, ConnectToken, NetcodeClientTransport, NetcodeServerTransport,
    ServerAuthentication, ServerConfig,
};
use bevy_replicon_renet::renet::ConnectionConfig;
use bevy_replicon_renet::{RenetChannelsExt, RenetClient, RenetServer, RenetServerEvent};
use bevy_replicon_renet::{RepliconRenetPlugins, RepliconRenetServerPlugin};
use fastrand::Rng;

use super::link::{Direction, Link, Traffic};
use super::path::{Datagram, Path, Route, UDP_HEADERS};

const NO_SOCKET: &str = "the loopback interface should have a free port";
/// Netcode's handshake takes three round trips. The rest allow for a system that delivers late.
const HANDSHAKE_ROUNDS: usize = 100_000;

pub(super) fn install(app: &mut App, is_server: bool) {
    if !app.is_plugin_added::<RepliconRenetServerPlugin>() {
        app.add_plugins(RepliconRenetPlugins);
    }
    if is_server {
        listen(app.world_mut());
    }
}

fn listen(world: &mut World) {
    let (socket, address) = open();
    let config = ServerConfig {
        current_time: Duration::ZERO,
        max_clients: 1024,
        protocol_id: 0,
        public_addresses: vec![address],
        authentication: ServerAuthentication::Unsecure,
    };
    world.insert_resource(NetcodeServerTransport::new(config, socket).expect(NO_SOCKET));
    world.insert_resource(RenetServer::new(channels(world)));
}

/// Stands between a client's socket and the server's.
pub(super) struct Relay {
    socket: UdpSocket,
    server: SocketAddr,
    client: SocketAddr,
    down: Path,
    up: Path,
}

impl Relay {
    /// Connects a client, and returns its entity on the server too. Netcode's handshake takes no time and is not counted.
    pub fn connect(server: &mut World, client: &mut World, rng: &mut Rng) -> (Self, Entity) {
        let ((socket, through), (own, own_address)) = (open(), open());
        let mut relay = Self {
            socket,
            server: server.resource::<NetcodeServerTransport>().addresses()[0],
            client: own_address,
            down: Path::new(rng.fork()),
            up: Path::new(rng.fork()),
        };
        // A negative time-out is none, as on a simulated connection. A server that lets anyone in has a key of zeros.
        let (id, start, never) = (rng.clone().u64(..), Duration::ZERO, u32::MAX.into());
        let connect_token =
            ConnectToken::generate(start, 0, never, id, -1, vec![through], None, &[0; 32])
                .expect("one address should make a token");
        let who = ClientAuthentication::Secure { connect_token };
        let mut transport = NetcodeClientTransport::new(start, who, own).expect(NO_SOCKET);
        let mut renet = RenetClient::new(channels(client));

        let perfect = [Route {
            link: Link::PERFECT,
            bottleneck: None,
        }; 2];
        let mut pass = || relay.pass(start, perfect, [&mut default(), &mut default()]);
        let is_in = (0..HANDSHAKE_ROUNDS).any(|_| {
            let result = transport.update(Duration::ZERO, &mut renet);
            result.expect("netcode should connect on the loopback interface");
            pass();
            answer(server);
            pass();
            renet.is_connected()
        });
        assert!(
            is_in,
            "the loopback interface should deliver netcode's handshake"
        );
        client.insert_resource(transport);
        client.insert_resource(renet);
        (
            relay,
            server.resource::<NetworkIdMap>()[&NetworkId::new(id)],
        )
    }

    /// Takes what either end has sent, and delivers what has arrived by `now`. The arrays are indexed by [`Direction`].
    pub fn pass(&mut self, now: Duration, routes: [Route; 2], traffic: [&mut Traffic; 2]) {
        let mut buffer = [0; 2048];
        while let Ok((length, from)) = self.socket.recv_from(&mut buffer) {
            let (direction, path) = match from {
                from if from == self.server => (Direction::Down as usize, &mut self.down),
                from if from == self.client => (Direction::Up as usize, &mut self.up),
                _ => continue,
            };
            let datagram = Datagram {
                size: UDP_HEADERS + length,
                payload: buffer[..length].to_vec(),
                is_overhead: false,
            };
            path.send(now, routes[direction], datagram, traffic[direction]);
        }
        for (path, to) in [(&mut self.down, self.client), (&mut self.up, self.server)] {
            for datagram in path.arrivals(now) {
                // A socket that has been closed loses the datagram, as it would anywhere.
                let _ = self.socket.send_to(&datagram.payload, to);
            }
        }
    }

    /// Whether nothing is on its way to the client.
    pub fn has_delivered_all(&self) -> bool {
        self.down.is_empty()
    }
}

/// Closes a client's socket.
pub(super) fn hang_up(client: &mut World) {
    client.remove_resource::<NetcodeClientTransport>();
    client.remove_resource::<RenetClient>();
}

/// Lets the server's netcode read its socket and answer, between frames.
fn answer(server: &mut World) {
    server.resource_scope(|world, mut transport: Mut<NetcodeServerTransport>| {
        let mut renet = world.resource_mut::<RenetServer>();
        let result = transport.update(Duration::ZERO, &mut renet);
        result.expect("the server's socket should be readable");
    });
    while let Some(event) = server.resource_mut::<RenetServer>().get_event() {
        server.trigger(RenetServerEvent(event));
        server.flush();
    }
}

fn open() -> (UdpSocket, SocketAddr) {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0)).expect(NO_SOCKET);
    socket.set_nonblocking(true).expect(NO_SOCKET);
    let address = socket.local_addr().expect(NO_SOCKET);
    (socket, address)
}

fn channels(world: &World) -> ConnectionConfig {
    let channels = world.resource::<RepliconChannels>();
    ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..default()
    }
}
