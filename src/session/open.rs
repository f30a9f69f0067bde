//! Opens a socket, and makes renet's server or client on it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket},
};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_renet::netcode::{
    ClientAuthentication, NetcodeClientTransport, NetcodeServerTransport, ServerAuthentication,
    ServerConfig,
};
use bevy_replicon_renet::{RenetChannelsExt, RenetClient, RenetServer, renet::ConnectionConfig};

use super::state::{OpenClient, OpenServer};
use super::tokens::{Admit, JoinToken, PROTOCOL_ID, unix_time};
use super::{backend, error::SessionError, settings::SessionSettings};

pub(super) fn server(
    world: &mut World,
    wanted: SocketAddr,
    admit: &Admit,
    settings: &SessionSettings,
) -> Result<OpenServer, SessionError> {
    let authentication = authentication(admit, wanted, settings)?;
    backend::prepare_server(world)?;
    let channels = channels(world.resource())?;
    let failed = |error: io::Error| SessionError::of_socket(wanted, &error);
    let socket = UdpSocket::bind(wanted).map_err(failed)?;
    let address = socket.local_addr().map_err(failed)?;
    let config = ServerConfig {
        // Netcode is about to add this frame's time, which has already passed.
        current_time: unix_time().saturating_sub(world.resource::<Time<Real>>().delta()),
        max_clients: settings.max_clients,
        protocol_id: PROTOCOL_ID,
        public_addresses: [&settings.public_addresses[..], &[address]].concat(),
        authentication,
    };
    world.insert_resource(NetcodeServerTransport::new(config, socket).map_err(failed)?);
    world.insert_resource(RenetServer::new(channels));
    Ok(OpenServer {
        address,
        timeout: settings.timeout,
    })
}

pub(super) fn client(
    world: &mut World,
    token: &JoinToken,
    settings: &SessionSettings,
) -> Result<OpenClient, SessionError> {
    backend::prepare_client(world)?;
    let channels = channels(world.resource())?;
    let local = local_address(token.server());
    let socket = UdpSocket::bind(local).map_err(|error| SessionError::of_socket(local, &error))?;
    let connect_token = token.with_timeout(settings.timeout);
    let authentication = ClientAuthentication::Secure { connect_token };
    // With a token in hand, only the socket can fail.
    let transport = NetcodeClientTransport::new(unix_time(), authentication, socket)
        .map_err(|_| SessionError::Socket(local, io::ErrorKind::Other))?;
    world.insert_resource(transport);
    world.insert_resource(RenetClient::new(channels));
    Ok(OpenClient {
        server: token.server(),
        expiry: token.expiry(),
        was_connected: false,
        is_mismatched: false,
    })
}

fn authentication(
    admit: &Admit,
    address: SocketAddr,
    settings: &SessionSettings,
) -> Result<ServerAuthentication, SessionError> {
    match admit {
        Admit::Anyone => Ok(ServerAuthentication::Unsecure),
        Admit::Tokens(_)
            if address.ip().is_unspecified() && settings.public_addresses.is_empty() =>
        {
            Err(SessionError::NoPublicAddress(address))
        }
        Admit::Tokens(key) => Ok(ServerAuthentication::Secure {
            private_key: key.to_bytes(),
        }),
    }
}

/// Built as the session opens, when the game has registered all that adds a channel.
fn channels(channels: &RepliconChannels) -> Result<ConnectionConfig, SessionError> {
    let most = (channels.server_channels().len()).max(channels.client_channels().len());
    if most > usize::from(u8::MAX) {
        return Err(SessionError::Setup(
            "renet has 255 channels each way, and each message or event type takes one; merge some into an enum",
        ));
    }
    Ok(ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..default()
    })
}

/// A client of a server on this machine stays on loopback, which no firewall asks about.
fn local_address(server: SocketAddr) -> SocketAddr {
    let ip: IpAddr = match server.ip() {
        ip if ip.is_loopback() => ip,
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    SocketAddr::new(ip, 0)
}
