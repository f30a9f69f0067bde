//! Keeps the promises of the game's components and messages that name an actor.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_replicon::{
    postcard_utils,
    prelude::*,
    server::{server_tick::ServerTick, visibility::client_visibility::ClientVisibility},
    shared::backend::channels::ServerChannel,
};

use super::presence::{Bits, Named};
use super::{connection::Connection, registry::ActorRegistry, visibility::VisibilityRules};
use crate::actor::mentions::entities_in;
use crate::actor::{events::EventChannels, net_actor::NetActor, protocol::Channels};
use crate::core::problems::ActorProblems;

/// Ties each actor that a component names to the client that was sent the component, so that the
/// reference outlasts the actor's time out of range.
pub(crate) fn tie_named(
    mut commands: Commands,
    mut connections: Query<&mut Connection>,
    // Any of these may become an actor later.
    actors: Query<Has<Named>, (With<Replicated>, Allow<Disabled>)>,
    (messages, bits, tick): (Res<ServerMessages>, Res<Bits>, Res<ServerTick>),
) {
    // A child leaves with its parent, so its `ChildOf` ties nothing.
    let mut child_of = Vec::new();
    bits.child_of
        .inspect(|id| _ = postcard_utils::to_extend_mut(id, &mut child_of));
    for (client, channel, message) in messages.iter_sent() {
        let is_update = channel == usize::from(ServerChannel::Updates);
        if (is_update || channel == usize::from(ServerChannel::Mutations))
            && let Ok(mut connection) = connections.get_mut(client)
        {
            if is_update {
                connection.held.update = **tick;
            }
            for (actor, before) in entities_in(message) {
                if let Ok(is_marked) = actors.get(actor)
                    && (child_of.is_empty() || !before.ends_with(&child_of))
                {
                    if !is_marked {
                        commands.entity(actor).try_insert(Named);
                    }
                    connection.interest.named.insert(actor);
                }
            }
        }
    }
}

/// Hurries the spawn of each queued actor that a message names, and holds the message until then.
/// Reports a message that names an actor which the client will not get.
pub(crate) fn hold_messages(
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(Entity, &mut Connection, &ClientVisibility)>,
    actors: Query<(), (With<NetActor>, Allow<Disabled>)>,
    (registry, rules, bits): (Res<ActorRegistry>, Res<VisibilityRules>, Res<Bits>),
    (channels, events, problems): (
        Res<Channels>,
        Option<Res<EventChannels>>,
        Res<ActorProblems>,
    ),
) {
    let mut outgoing = Vec::new();
    for (client, mut connection, _) in &mut clients {
        let released = connection.held.release();
        outgoing.extend(released.map(|(channel, message)| (client, channel, message.into())));
    }
    let own = [
        ServerChannel::Updates.into(),
        ServerChannel::Mutations.into(),
        channels.snapshots,
        channels.notices,
    ];
    for (client, channel, message) in messages.drain_sent() {
        if !own.contains(&channel)
            && let Ok((_, mut connection, visibility)) = clients.get_mut(client)
            && let Some(body) = connection.held.body(channel, &message)
        {
            let mut waits = connection.held.blocks(channel);
            let is_missing = |&actor: &Entity| {
                visibility.get(actor).contains(bits.entity)
                    && actors.contains(actor)
                    && rules.shows(visibility, actor)
            };
            for actor in entities_in(&body)
                .map(|(actor, _)| actor)
                .filter(is_missing)
            {
                if let Some(id) = registry
                    .id_of(actor)
                    .filter(|&id| connection.interest.is_queued(id))
                {
                    connection.interest.urgent.push(id);
                    waits = true;
                } else if events
                    .as_ref()
                    .is_none_or(|events| !events.0.contains(&channel))
                {
                    problems.report_once("message names far actor", || {
                        format!(
                            "a message names actor {actor}, which client {client} does not have because it is out of \
                             range or disabled. Replicon drops a message whose entities it cannot map. Give such actors \
                             `KeepOnClients`."
                        )
                    });
                }
            }
            if waits {
                connection.held.hold(channel, body);
                continue;
            }
        }
        outgoing.push((client, channel, message));
    }
    for (client, channel, message) in outgoing {
        messages.send(client, channel, message);
    }
}
