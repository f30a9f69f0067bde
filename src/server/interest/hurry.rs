//! Delays a game message until the client has been sent the spawn of each actor that the message refers to.

use bevy::prelude::*;
use bevy_replicon::{
    prelude::*, server::server_tick::ServerTick, shared::backend::channels::ServerChannel,
};

use crate::actor::replication::{mentions::entities_in, protocol::Channels};
use crate::server::{link::connection::Connection, send::registry::ActorRegistry};

/// Marks as urgent each queued spawn that an outgoing message refers to, and delays the message until it is sent.
/// Entities are guessed from the message's bytes. A wrong guess only brings forward a spawn that was due anyway.
pub(crate) fn delay_messages(
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(Entity, &mut Connection)>,
    registry: Res<ActorRegistry>,
    channels: Res<Channels>,
    tick: Res<ServerTick>,
) {
    for (client, channel, _) in messages.iter_sent() {
        if channel == usize::from(ServerChannel::Updates)
            && let Ok((_, mut connection)) = clients.get_mut(client)
        {
            connection.delayed.update = **tick;
        }
    }
    let mut outgoing = Vec::new();
    for (client, mut connection) in &mut clients {
        let released = connection.delayed.release();
        outgoing.extend(released.map(|(channel, message)| (client, channel, message.into())));
    }
    for (client, channel, message) in messages.drain_sent() {
        if channels.is_games(channel)
            && let Ok((_, mut connection)) = clients.get_mut(client)
            && let Some(body) = connection.delayed.body(channel, &message)
        {
            let mut waits = connection.delayed.blocks(channel);
            for id in entities_in(&body).filter_map(|actor| registry.id_of(actor)) {
                if connection.interest.is_waiting(id, &registry) {
                    connection.interest.urgent.push(id);
                    waits = true;
                }
            }
            if waits {
                connection.delayed.hold(channel, body);
                continue;
            }
        }
        outgoing.push((client, channel, message));
    }
    for (client, channel, message) in outgoing {
        messages.send(client, channel, message);
    }
}
