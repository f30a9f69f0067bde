//! Notices that an open session has ended, and works out why.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_renet::netcode::{
    NetcodeClientTransport, NetcodeDisconnectReason, NetcodeServerTransport,
};
use bevy_replicon_renet::{RenetClient, RenetServer, renet::DisconnectReason};

use super::error::SessionError;
use super::state::{OpenClient, OpenServer, Phase, Session};
use super::tokens::unix_time;

pub(super) fn note_mismatch(_: On<ProtocolMismatch>, mut session: ResMut<Session>) {
    if let Phase::Client(client) = &mut session.phase {
        client.is_mismatched = true;
    }
}

/// Drops silent clients. Netcode would wait as long as each client's token says.
pub(super) fn server(world: &mut World, open: OpenServer) -> Phase {
    let (Some(server), Some(transport)) = (
        world.get_resource::<RenetServer>(),
        world.get_resource::<NetcodeServerTransport>(),
    ) else {
        return Phase::Offline;
    };
    let silence = |id| transport.time_since_last_received_packet(id);
    let silent: Vec<_> = (server.clients_id_iter())
        .filter(|&id| silence(id) > Some(open.timeout))
        .collect();
    for id in silent {
        world.resource_mut::<RenetServer>().disconnect(id);
    }
    Phase::Server(open)
}

pub(super) fn client(world: &World, mut open: OpenClient) -> Result<Phase, SessionError> {
    let (Some(client), Some(transport)) = (
        world.get_resource::<RenetClient>(),
        world.get_resource::<NetcodeClientTransport>(),
    ) else {
        return Ok(Phase::Offline);
    };
    open.was_connected |= client.is_connected();
    match (client.disconnect_reason(), transport.disconnect_reason()) {
        (None | Some(DisconnectReason::Transport), Some(reason)) => {
            explain(reason, open, has_played(world), unix_time()).map_or(Ok(Phase::Offline), Err)
        }
        (None, None) => Ok(Phase::Client(open)),
        (Some(DisconnectReason::DisconnectedByClient), _) => Ok(Phase::Offline),
        (Some(reason), _) => Err(SessionError::ConnectionLost(
            open.server,
            reason.to_string(),
        )),
    }
}

/// The error for the way in which netcode ended a connection. It is none if the game did that itself.
fn explain(
    reason: NetcodeDisconnectReason,
    client: OpenClient,
    has_played: bool,
    now: Duration,
) -> Option<SessionError> {
    use NetcodeDisconnectReason::*;

    let server = client.server;
    Some(match reason {
        DisconnectedByClient => return None,
        // Replicon's refusal is unreliable, so an end before any snapshot counts as one too.
        DisconnectedByServer if client.is_mismatched || !has_played => {
            SessionError::Refused(server)
        }
        DisconnectedByServer => SessionError::ClosedByServer(server),
        // Netcode denies a client for no other reason.
        ConnectionDenied => SessionError::ServerFull(server),
        ConnectTokenExpired => SessionError::TokenExpired(server),
        // A server ignores an old token. This machine's clock may be wrong, so it is asked only now.
        ConnectionRequestTimedOut if now >= client.expiry => SessionError::TokenExpired(server),
        ConnectionRequestTimedOut | ConnectionResponseTimedOut => SessionError::NoAnswer(server),
        ConnectionTimedOut => SessionError::ConnectionLost(server, "it fell silent".into()),
    })
}

#[cfg(feature = "client")]
fn has_played(world: &World) -> bool {
    let stats = world.get_resource::<crate::client::link::stats::SnapshotStats>();
    stats.is_none_or(|stats| stats.snapshots > 0)
}

#[cfg(not(feature = "client"))]
fn has_played(_: &World) -> bool {
    false
}
