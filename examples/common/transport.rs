//! UDP through renet. Anyone who can reach the port can join, which suits a LAN and no more.

use std::{
    io::ErrorKind,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket},
    time::{Duration, SystemTime},
};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    SnapshotStats,
    testing::{Conditioner, ConditionerPlugin, Link},
};
use bevy_replicon_renet::{
    RenetChannelsExt, RenetClient, RenetServer,
    netcode::{
        ClientAuthentication, NetcodeClientTransport, NetcodeDisconnectReason,
        NetcodeServerTransport, ServerAuthentication, ServerConfig,
    },
    renet::ConnectionConfig,
};

/// Loopback, on whichever port is free.
pub const FREE_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Replicon's protocol check tells the games apart, so they can share an id.
const PROTOCOL_ID: u64 = 0;
const MAX_CLIENTS: usize = 64;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Opens the server's socket, and tells which address it got.
pub fn bind(address: SocketAddr) -> Result<(UdpSocket, SocketAddr), String> {
    UdpSocket::bind(address)
        .and_then(|socket| socket.local_addr().map(|bound| (socket, bound)))
        .map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => {
                format!("{address} is in use; stop what is using it, or choose another --port")
            }
            _ => format!("cannot listen on {address}: {error}; check --address and --port"),
        })
}

/// Looks up a server. IPv4 comes first, as that is what a server listens on by default.
pub fn resolve(host: &str, port: u16) -> Result<SocketAddr, String> {
    (host, port)
        .to_socket_addrs()
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6))
        .ok_or_else(|| format!("cannot find `{host}`; give --address a host, and --port its port"))
}

/// Makes `app` a server. Call this last, as channels follow from what the game has registered.
pub fn listen(app: &mut App, socket: UdpSocket) -> Result<(), String> {
    let config = ServerConfig {
        current_time: unix_time(),
        max_clients: MAX_CLIENTS,
        protocol_id: PROTOCOL_ID,
        public_addresses: Vec::new(),
        authentication: ServerAuthentication::Unsecure,
    };
    let transport = NetcodeServerTransport::new(config, socket)
        .map_err(|error| format!("cannot start the server: {error}"))?;
    let server = RenetServer::new(channels(app));
    app.insert_resource(server).insert_resource(transport);
    Ok(())
}

/// Makes `app` a client, with `link` simulated on top of the real one. Call this last too.
pub fn connect(app: &mut App, server: SocketAddr, link: Link) -> Result<(), String> {
    let local: IpAddr = match server.ip() {
        ip if ip.is_loopback() => ip,
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((local, 0))
        .map_err(|error| format!("cannot open a socket on {local}: {error}"))?;
    let authentication = ClientAuthentication::Unsecure {
        client_id: fastrand::u64(..),
        protocol_id: PROTOCOL_ID,
        server_addr: server,
        user_data: None,
    };
    let transport = NetcodeClientTransport::new(unix_time(), authentication, socket)
        .map_err(|error| format!("cannot connect to {server}: {error}"))?;
    let client = RenetClient::new(channels(app));

    app.add_plugins(ConditionerPlugin)
        .insert_resource(Conditioner::new(link))
        .insert_resource(client)
        .insert_resource(transport)
        .insert_resource(Connection {
            server,
            waited: Duration::ZERO,
            answered: false,
            admitted: false,
        })
        .add_systems(Update, count_wait)
        .add_systems(
            OnEnter(ClientState::Connected),
            |mut connection: ResMut<Connection>| connection.answered = true,
        )
        .add_systems(
            Update,
            |stats: Res<SnapshotStats>, mut connection: ResMut<Connection>| {
                connection.admitted |= stats.snapshots > 0
            },
        );
    Ok(())
}

/// How a client's connection has gone so far.
#[derive(Resource)]
struct Connection {
    server: SocketAddr,
    waited: Duration,
    answered: bool,
    admitted: bool,
}

/// Long frames count for little, so that a window that is slow to start does not give up.
fn count_wait(time: Res<Time<Real>>, mut connection: ResMut<Connection>) {
    connection.waited += time.delta().min(Duration::from_millis(200));
}

/// Whether a client should carry on. It should not once the server has closed, and anything
/// else that ends the connection is an error.
pub fn still_open(client: &World) -> Result<bool, String> {
    let Connection {
        server,
        waited,
        admitted,
        ..
    } = *client.resource();
    let transport = client.resource::<NetcodeClientTransport>();
    match transport.disconnect_reason() {
        None if waited < CONNECT_TIMEOUT => Ok(true),
        None => answered(client).map(|()| true),
        Some(NetcodeDisconnectReason::DisconnectedByServer) if admitted => Ok(false),
        Some(NetcodeDisconnectReason::DisconnectedByServer) => Err(format!(
            "{server} refused this client: it runs another game or wire version; run the same build on both machines"
        )),
        Some(NetcodeDisconnectReason::ConnectionDenied) => {
            Err(format!("{server} is full; try again later"))
        }
        Some(reason) => {
            answered(client)?;
            Err(format!("lost the connection to {server}: {reason}"))
        }
    }
}

/// Fails if the client has never been connected.
pub fn answered(client: &World) -> Result<(), String> {
    let connection = client.resource::<Connection>();
    if connection.answered {
        return Ok(());
    }
    Err(format!(
        "no answer from {}; start a server there, or check --address and --port",
        connection.server
    ))
}

/// Prints where the server listens, and who comes and goes.
pub fn announce(app: &mut App, address: SocketAddr) {
    println!("Listening on {address}.");
    app.add_observer(|_: On<Add, ConnectedClient>| println!("A client joined."))
        .add_observer(|_: On<Remove, ConnectedClient>| println!("A client left."));
}

fn channels(app: &App) -> ConnectionConfig {
    let channels = app.world().resource::<RepliconChannels>();
    ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..default()
    }
}

fn unix_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}
