//! Hosting and joining. Anyone who can reach the port can join, which suits a LAN and no more.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Conditioner, ConditionerPlugin, Link},
};

/// Loopback, on whichever port is free.
pub const FREE_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// Shorter than the session's own timeout, which must also outlast a slow window's frames.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Joins the values of `--address` and `--port`.
pub fn address(host: &str, port: u16) -> String {
    match host.parse::<Ipv6Addr>() {
        Ok(_) => format!("[{host}]:{port}"),
        Err(_) => format!("{host}:{port}"),
    }
}

/// Makes `app` a server, from its first frame.
pub fn listen(app: &mut App, address: SocketAddr) {
    app.world_mut().host(address, Admit::Anyone);
}

/// Runs a server with no window until it listens, and tells which address it got.
pub fn listening(server: &mut App) -> Result<SocketAddr, String> {
    loop {
        server.update();
        if let Some(address) = bound(server.world())? {
            return Ok(address);
        }
    }
}

/// The address that a server got, once it has one.
pub fn bound(server: &World) -> Result<Option<SocketAddr>, String> {
    let session = server.resource::<Session>();
    match session.error() {
        Some(error) => Err(error.to_string()),
        None => Ok(session.address()),
    }
}

/// Makes `app` a client, with `link` simulated on top of the real one.
pub fn connect(app: &mut App, server: &str, link: Link) {
    app.world_mut().join(server);
    app.add_plugins(ConditionerPlugin)
        .insert_resource(Conditioner::new(link))
        .insert_resource(Connection {
            server: server.into(),
            waited: Duration::ZERO,
            answered: false,
        })
        .add_systems(Update, count_wait)
        .add_systems(
            OnEnter(ClientState::Connected),
            |mut connection: ResMut<Connection>| connection.answered = true,
        );
}

/// How a client's connection has gone so far.
#[derive(Resource)]
struct Connection {
    server: String,
    waited: Duration,
    answered: bool,
}

/// Long frames count for little, so that a window that is slow to start does not give up.
fn count_wait(time: Res<Time<Real>>, mut connection: ResMut<Connection>) {
    connection.waited += time.delta().min(Duration::from_millis(200));
}

/// Whether a client should carry on. It should not once the server has closed, and anything
/// else that ends the connection is an error.
pub fn still_open(client: &World) -> Result<bool, String> {
    match client.resource::<Session>().error() {
        None if client.resource::<Connection>().waited < CONNECT_TIMEOUT => Ok(true),
        None => answered(client).map(|()| true),
        Some(SessionError::ClosedByServer(_)) => Ok(false),
        Some(error) => Err(error.to_string()),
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
pub fn announce(app: &mut App) {
    app.add_systems(OnEnter(ServerState::Running), |session: Res<Session>| {
        if let Some(address) = session.address() {
            println!("Listening on {address}.");
        }
    })
    .add_observer(|_: On<Add, ConnectedClient>| println!("A client joined."))
    .add_observer(|_: On<Remove, ConnectedClient>| println!("A client left."));
}
