//! Redacts the `Spawn`s that replicon is about to send, and starts sending each actor's records afterwards.

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};
use fixedbitset::FixedBitSet;

use super::presence::Gained;
use crate::actor::replication::spawn::{Appeared, Spawn};
use crate::server::send::registry::ActorRegistry;
use crate::server::{link::connection::Connection, send::redaction::Secrets};

/// Strips from each `Spawn` whatever any of its recipients may not know, since replicon serializes it once for all.
pub(crate) fn redact(
    connections: Query<&Connection>,
    mut spawns: Query<&mut Spawn, Allow<Disabled>>,
    registry: Res<ActorRegistry>,
    secrets: Res<Secrets>,
    time: Res<Time<Fixed>>,
) {
    for connection in &connections {
        let redactor = connection.redactor(&registry, &secrets, time.timestep());
        for gained in &connection.presences.gained {
            if let Some(entry) = registry.get(gained.id)
                && let Ok(mut spawn) = spawns.get_mut(entry.entity)
            {
                spawn.state = redactor.spawn(&spawn.state, entry.entity);
            }
        }
    }
}

/// Tells each client's ack tracker of the actors that have become whole.
pub(crate) fn start_records(
    mut storage: ResMut<ReplicationStorage>,
    mut connections: Query<&mut Connection>,
    spawns: Query<&Spawn, Allow<Disabled>>,
    registry: Res<ActorRegistry>,
    secrets: Res<Secrets>,
    time: Res<Time<Fixed>>,
    tick: Res<ServerTick>,
) {
    let appeared = &mut storage.global.get_or_default::<Appeared>().0;
    let appeared = FixedBitSet::from_iter(appeared.drain(..).map(|id| id.index()));
    for mut connection in &mut connections {
        for Gained { id, is_spawned } in std::mem::take(&mut connection.presences.gained) {
            let Some(entry) = registry
                .get(id)
                .filter(|_| connection.presences.is_whole(id))
            else {
                continue;
            };
            connection.bodies.note_gained(id, is_spawned);
            let redactor = connection.redactor(&registry, &secrets, time.timestep());
            let latest = redactor.latest(id, entry).into_owned();
            // Replicon may have serialized the `Spawn` only for another client.
            let written = spawns.get(entry.entity).ok();
            match written.filter(|_| appeared.contains(id.index())) {
                Some(spawn) if is_spawned => {
                    connection.acks.note_spawn(id, &spawn.state, **tick);
                    if *spawn.state != *latest {
                        connection.acks.defer(id);
                    }
                }
                written => {
                    connection.acks.resume(id, &latest, written.map(|_| **tick));
                    // The client may have another redaction of this tick's state.
                    if entry.has_secrets() || entry.state.meta.ridden().is_some() {
                        connection.buffers.to_gather.push(id);
                    }
                }
            }
        }
    }
}
