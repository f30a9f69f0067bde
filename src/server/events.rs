//! Sends actor events to clients.

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::{connection::Connection, visibility::VisibilityRules};
use super::{presence::Bits, registry::ActorRegistry};
use crate::actor::events::{ActorEvent, Announceable, Stamped};

/// Sends an event to the clients that have its actor, or are about to get it.
pub(crate) fn send_event<E: Announceable>(
    announced: On<ActorEvent<E>>,
    mut messages: MessageWriter<ToClients<Stamped<E>>>,
    clients: Query<(Entity, &Connection, &ClientVisibility)>,
    (rules, bits, registry): (
        If<Res<VisibilityRules>>,
        If<Res<Bits>>,
        If<Res<ActorRegistry>>,
    ),
) {
    let (Some(actor), tick) = (announced.actor, announced.tick) else {
        return;
    };
    let id = registry.id_of(actor);
    for (client, connection, visibility) in &clients {
        let is_coming = || id.is_none_or(|id| connection.interest.is_queued(id));
        if !rules.shows(visibility, actor)
            || visibility.get(actor).contains(bits.entity) && !is_coming()
        {
            continue;
        }
        let event = announced.event.clone();
        messages.write(ToClients {
            targets: SendTargets::Single(ClientId::Client(client)),
            message: Stamped { actor, tick, event },
        });
    }
}
