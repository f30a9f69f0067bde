//! Answers each client's `LevelQuery`, which lists the level actors that it has loaded but not yet matched to the
//! server's. The server "offers" a level actor by letting replicon send its entity with its signature.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_replicon::prelude::*;

use super::range::Interest;
use crate::actor::level::{FromLevel, Level, LevelQuery, MAX_ASKED};
use crate::actor::{life::Pooled, net_actor::NetActor, replication::protocol::Notice};
use crate::server::{link::connection::Connection, send::registry::ActorRegistry};

pub(crate) fn note_despawn(
    despawn: On<Despawn, FromLevel>,
    mut level: ResMut<Level>,
    actors: Query<&FromLevel, (With<NetActor>, Allow<Disabled>)>,
    state: Res<State<ServerState>>,
) {
    if let (Ok(&FromLevel(hash)), ServerState::Running) = (actors.get(despawn.entity), **state) {
        level.note_despawn(hash);
    }
}

/// Stores the signatures that a client has not matched, and sends again the level actors whose offer it missed.
pub(crate) fn receive_queries(
    mut queries: MessageReader<FromClient<LevelQuery>>,
    mut connections: Query<&mut Connection>,
    registry: Res<ActorRegistry>,
    level: Res<Level>,
) {
    for FromClient { client_id, message } in queries.read() {
        let Some(Ok(mut connection)) = client_id.entity().map(|client| connections.get_mut(client))
        else {
            continue;
        };
        let interest = &mut connection.interest;
        for &hash in message.hashes.iter().take(MAX_ASKED) {
            let actor = level.living.get(&hash);
            // A later offer is still on its way, and will match.
            if let Some(&actor) = actor
                && (interest.offered.get(&actor)).is_some_and(|tick| !tick.is_newer(message.update))
            {
                interest.offered.remove(&actor);
                interest.resetting.push(actor);
            }
            if (actor.is_some() || level.was_despawned(hash))
                && interest.asked.insert(hash, false).is_none()
            {
                // The game may have given an actor its signature after it was registered.
                (interest.unoffered).extend(actor.and_then(|&actor| registry.id_of(actor)));
            }
        }
    }
}

/// Tells each client which of its unmatched level actors are gone or pooled.
pub(crate) fn answer(
    mut notices: MessageWriter<ToClients<Notice>>,
    mut connections: Query<(Entity, &mut Connection)>,
    pooled: Query<(), (With<Pooled>, Allow<Disabled>)>,
    level: Res<Level>,
) {
    for (client, mut connection) in &mut connections {
        let Interest { asked, offered, .. } = &mut connection.interest;
        let (mut gone, mut disabled) = (Vec::new(), Vec::new());
        asked.retain(|&hash, is_told| match level.living.get(&hash) {
            Some(actor) if offered.contains_key(actor) => false,
            Some(&actor) => {
                if pooled.contains(actor) && !std::mem::replace(is_told, true) {
                    disabled.push(hash);
                }
                true
            }
            None => {
                gone.push(hash);
                false
            }
        });
        if !gone.is_empty() {
            notices.write(Notice::Despawned(gone).to(client));
        }
        if !disabled.is_empty() {
            notices.write(Notice::Pooled(disabled).to(client));
        }
    }
}
