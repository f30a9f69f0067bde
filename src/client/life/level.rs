//! Matches the level actors that a client loads late or again, and despawns those that are gone.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_replicon::shared::server_entity_map::ServerEntityMap;
use bevy_replicon::{client::ServerUpdateTick, prelude::*};

use super::despawn::{AskedAt, PendingDespawns};
use crate::actor::level::{FromLevel, Level, LevelQuery, MAX_ASKED, Replaced};
use crate::actor::replication::protocol::Notice;
use crate::actor::{net_actor::NetActor, predicted_spawn::PredictedSpawn, presence::Lasting};
use crate::client::link::stream::SnapshotStream;

/// Marks a level actor that the server has been asked about.
#[derive(Component)]
pub(crate) struct Asked;

type Unmatched = (
    (With<NetActor>, Without<PredictedSpawn>),
    (Without<Remote>, Allow<Disabled>),
);

pub(crate) fn ask(
    mut commands: Commands,
    mut queries: MessageWriter<LevelQuery>,
    actors: Query<(Entity, &FromLevel), (Unmatched, Without<Asked>)>,
    (stream, update, time): (Res<SnapshotStream>, Res<ServerUpdateTick>, Res<Time<Real>>),
) {
    // Until a snapshot has come, the server may not have authorized this client.
    if stream.heard.is_none() || actors.is_empty() {
        return;
    }
    let mut hashes = Vec::new();
    for (actor, &FromLevel(hash)) in actors.iter().take(MAX_ASKED) {
        commands.entity(actor).insert(Asked);
        hashes.push(hash);
    }
    queries.write(LevelQuery {
        hashes,
        update: **update,
    });
    commands.insert_resource(AskedAt(time.elapsed()));
}

/// Applies the server's `Notice`s of despawned and pooled actors, which replicon does not replicate.
pub(crate) fn apply_notices(
    mut commands: Commands,
    mut notices: MessageReader<Notice>,
    unmatched: Query<(), Unmatched>,
    own: Query<&FromLevel, Allow<Disabled>>,
    (mut level, map): (ResMut<Level>, Res<ServerEntityMap>),
) {
    for notice in notices.read() {
        let find = |hash| {
            level
                .living
                .get(hash)
                .copied()
                .filter(|&actor| unmatched.contains(actor))
        };
        match notice {
            // A level actor that this client saw despawned, and has reloaded since, is kept until the server reloads it
            // too.
            Notice::Despawned(hashes) => {
                let unseen = hashes.iter().filter(|&&hash| !level.was_despawned(hash));
                unseen
                    .filter_map(find)
                    .for_each(|actor| commands.entity(actor).try_despawn());
            }
            Notice::Pooled(hashes) => {
                for actor in hashes.iter().filter_map(find) {
                    commands.entity(actor).try_insert(Lasting);
                }
            }
            Notice::DespawnedInPool(actor) => {
                if let Some(&actor) = map.to_client().get(actor) {
                    own.get(actor)
                        .into_iter()
                        .for_each(|own| level.note_despawn(own.0));
                    commands.entity(actor).try_despawn();
                }
            }
            Notice::Withheld(..) => {}
        }
    }
}

/// If the game reloads a level actor whose despawn is still delayed, despawns the old entity at once so that the new
/// one can take its `Signature`.
pub(crate) fn replace(
    replaced: On<Replaced>,
    mut commands: Commands,
    pending: Res<PendingDespawns>,
    signatures: Query<&Signature, Allow<Disabled>>,
) {
    if pending.contains(replaced.old)
        && let Ok(&signature) = signatures.get(replaced.new)
    {
        commands.entity(replaced.old).try_despawn();
        (commands.entity(replaced.new).try_remove::<Signature>()).try_insert(signature);
    }
}

pub(crate) fn clear_session(
    mut commands: Commands,
    mut level: ResMut<Level>,
    asked: Query<Entity, (With<Asked>, Allow<Disabled>)>,
) {
    level.forget_despawns();
    commands.remove_resource::<AskedAt>();
    for actor in &asked {
        commands.entity(actor).try_remove::<Asked>();
    }
}
