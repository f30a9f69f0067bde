//! Answers clients' questions about the level actors that they have loaded.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_replicon::prelude::*;

use super::connection::Connection;
use crate::actor::level::{FromLevel, Level, LevelQuery, MAX_ASKED};
use crate::actor::{net_actor::NetActor, protocol::Notice};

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

/// Offers again each signature that the client has missed, and names those that are gone.
pub(crate) fn answer(
    mut queries: MessageReader<FromClient<LevelQuery>>,
    mut notices: MessageWriter<ToClients<Notice>>,
    mut connections: Query<&mut Connection>,
    level: Res<Level>,
) {
    for FromClient { client_id, message } in queries.read() {
        let Some(Ok(mut connection)) = client_id.entity().map(|client| connections.get_mut(client))
        else {
            continue;
        };
        let (interest, mut gone) = (&mut connection.interest, Vec::new());
        for &hash in message.hashes.iter().take(MAX_ASKED) {
            match level.living.get(&hash) {
                // A later offer is still on its way, and will match.
                Some(&actor) => {
                    if (interest.offered.get(&actor))
                        .is_some_and(|tick| !tick.is_newer(message.update))
                    {
                        interest.offered.remove(&actor);
                        interest.offering.push(actor);
                    }
                }
                None => gone.extend(level.was_despawned(hash).then_some(hash)),
            }
        }
        if !gone.is_empty() {
            notices.write(ToClients {
                targets: SendTargets::Single(*client_id),
                message: Notice::Despawned(gone),
            });
        }
    }
}
