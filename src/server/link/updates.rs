//! Moves replicon's updates from its reliable channel to each client's [`UpdateStream`], and sends the slices.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};
use smallvec::SmallVec;

use super::update_stream::{Allowance, UpdateStream};
use super::{bodies::Bodies, connection::Connection};
use crate::actor::body::Described;
use crate::actor::replication::{protocol::Channels, spawn::Spawn};
use crate::core::problems::ActorProblems;
use crate::server::settings::SendSettings;
use crate::wire::{inputs::MAX_QUIET, slice::MAX_BACKLOG};

/// Stands for the round trip until the client has reported one.
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(240);
/// On a tight budget, updates wait this long for a frame that has a snapshot. One on every frame would be mostly headers.
const GATHER: Duration = Duration::from_millis(90);

/// Queues each changed body for the clients that have its actor whole.
pub(crate) fn note_bodies(
    changed: Query<&Spawn, Changed<Described>>,
    mut connections: Query<&mut Connection>,
) {
    let mut ids = Vec::new();
    changed.iter().for_each(|spawn| ids.push(spawn.id));
    // Query order goes by archetype, which would leak hidden components.
    ids.sort_unstable();
    for mut connection in connections.iter_mut().filter(|_| !ids.is_empty()) {
        for &id in &ids {
            if connection.presences.is_whole(id) {
                connection.bodies.note_changed(id);
            }
        }
    }
}

/// Puts each client's update in its stream, after the bodies that go with it.
pub(crate) fn queue(
    mut commands: Commands,
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(Entity, &mut Connection, &mut UpdateStream)>,
    mut disconnects: MessageWriter<DisconnectRequest>,
    bodies: Bodies,
    (problems, settings, time): (Res<ActorProblems>, Res<SendSettings>, Res<Time<Real>>),
) {
    let mut updates = EntityHashMap::<SmallVec<[Bytes; 1]>>::new();
    messages.retain_sent(|&(client, channel, ref update)| {
        let is_update = channel == usize::from(ServerChannel::Updates) && clients.contains(client);
        if is_update {
            updates.entry(client).or_default().push(update.clone());
        }
        !is_update
    });
    for (client, connection, mut stream) in &mut clients {
        let connection = connection.into_inner();
        let prompt = connection.meter.burst();
        // Changes take half of the room for spawns, so that neither starves the other.
        let room = connection.meter.for_backlog().min(stream.room(prompt)) / 2;
        let pace = (time.elapsed(), settings.interval());
        let told = (connection.bodies).write((&bodies, &connection.presences), room, pace);
        let mut entries = updates.remove(&client).unwrap_or_default();
        match (told, entries.first_mut()) {
            (Some(told), Some(first)) => *first = [&told, &first[..]].concat().into(),
            (told, _) => entries.extend(told.map(Bytes::from)),
        }
        for entry in entries {
            if connection.interest.note_update(entry.len()) {
                connection.meter.count_as_spawns(entry.len().min(prompt));
            }
            if !stream.push(&entry, prompt) {
                problems.report("update backlog", || {
                    format!(
                        "client {client} was disconnected, since over {} MiB of replicated data waited for it. Raise \
                         `BudgetSettings::kbit_per_second`, or put large components on actors, which wait their turn.",
                        MAX_BACKLOG >> 20
                    )
                });
                // Later updates would refer to what this one held.
                commands.entity(client).try_remove::<AuthorizedClient>();
                disconnects.write(DisconnectRequest { client });
            }
        }
    }
}

pub(crate) fn send(
    mut slices: Local<Vec<Bytes>>,
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(Entity, &mut Connection, &mut UpdateStream), With<AuthorizedClient>>,
    (channels, time): (Res<Channels>, Res<Time<Real>>),
) {
    for (client, mut connection, mut stream) in &mut clients {
        let round_trip = connection.round_trip.unwrap_or(FIRST_ROUND_TRIP);
        let allowance = Allowance {
            slice: connection.snapshot_size.bytes(),
            frame: connection.meter.left_of_frame(),
            paced: connection.meter.for_backlog(),
            burst: connection.meter.burst(),
            gap: GATHER * u32::from(connection.meter.is_tight() && !connection.meter.has_spent()),
            timeout: round_trip + connection.jitter * 2 + MAX_QUIET + time.delta(),
        };
        let paced = stream.send(time.elapsed(), allowance, &mut slices);
        connection.meter.count_as_spawns(paced);
        for slice in slices.drain(..) {
            messages.send(client, channels.slices, slice);
        }
    }
}
