//! Ends whatever renet has open.

use bevy::prelude::*;
use bevy_replicon_renet::netcode::{NetcodeClientTransport, NetcodeServerTransport};
use bevy_replicon_renet::{RenetClient, RenetServer};

/// Tells the other side, and frees the port. Returns whether anything was open.
pub(super) fn close(world: &mut World) -> bool {
    let server = world.remove_resource::<RenetServer>();
    let client = world.remove_resource::<RenetClient>();
    let was_open = server.is_some() || client.is_some();
    let transport = world.remove_resource::<NetcodeServerTransport>();
    if let (Some(mut transport), Some(mut server)) = (transport, server) {
        transport.disconnect_all(&mut server);
    }
    if let Some(mut transport) = world.remove_resource::<NetcodeClientTransport>() {
        transport.disconnect();
    }
    was_open
}
