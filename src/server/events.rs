//! Sends actor events to clients.

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::{connection::Connection, visibility::VisibilityRules};
use crate::actor::events::{ActorEvent, Announceable, Stamped};

/// Sends an event to the clients that have its actor, or are about to get it if it is new.
pub(crate) fn send_event<E: Announceable>(
    announced: On<ActorEvent<E>>,
    mut messages: MessageWriter<ToClients<Stamped<E>>>,
    clients: Query<(Entity, &ClientVisibility), With<Connection>>,
    rules: If<Res<VisibilityRules>>,
) {
    let (Some(actor), tick) = (announced.actor, announced.tick) else {
        return;
    };
    for (client, _) in clients
        .iter()
        .filter(|(_, visibility)| rules.shows(visibility, actor))
    {
        let event = announced.event.clone();
        messages.write(ToClients {
            targets: SendTargets::Single(ClientId::Client(client)),
            message: Stamped { actor, tick, event },
        });
    }
}
