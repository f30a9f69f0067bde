//! Moves replicon's updates from its reliable channel to each client's [`UpdateStream`], and sends the slices.

use std::{collections::BTreeSet, time::Duration};

use bevy::ecs::{entity::EntityHashMap, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};
use smallvec::SmallVec;

use super::update_stream::{Allowance, UpdateStream};
use super::{bodies::Bodies, connection::Connection};
use crate::actor::body::Redescribed;
use crate::actor::replication::{protocol::Channels, spawn::Spawn};
use crate::core::{problems::ActorProblems, remote::Remote};
use crate::server::settings::SendSettings;
use crate::wire::{id::ActorId, inputs::MAX_QUIET, slice::MAX_BACKLOG};

/// Stands for the round trip until the client has reported one.
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(240);
/// On a tight budget, updates wait this long for a frame that has a snapshot. One on every frame would be mostly headers.
const GATHER: Duration = Duration::from_millis(90);

/// The ids of the actors whose body has changed since the last send. They are read in the order of ids, since that of
/// the changes goes by archetype, which would leak hidden components.
#[derive(Resource, Default)]
pub(crate) struct ChangedBodies(BTreeSet<ActorId>);

pub(crate) fn note_body(
    event: On<Redescribed>,
    spawns: Query<&Spawn, (Without<Remote>, Allow<Disabled>)>,
    mut changed: ResMut<ChangedBodies>,
) {
    changed.0.extend(spawns.get(event.0).map(|spawn| spawn.id));
}

/// Queues each changed body for the clients that have its actor whole.
pub(crate) fn queue_bodies(
    mut changed: ResMut<ChangedBodies>,
    mut connections: Query<&mut Connection>,
) {
    let ids = std::mem::take(&mut changed.0);
    for mut connection in connections.iter_mut().filter(|_| !ids.is_empty()) {
        for &id in &ids {
            if connection.presences.is_whole(id) {
                connection.bodies.note_changed(id);
            }
        }
    }
}

/// Puts the bodies that each client has yet to be told at the start of its update.
pub(crate) fn tell_bodies(
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(Entity, &mut Connection, &UpdateStream)>,
    bodies: Bodies,
    (settings, time): (Res<SendSettings>, Res<Time<Real>>),
) {
    let mut told = Vec::from_iter(clients.iter_mut().filter_map(|(client, own, stream)| {
        let own = own.into_inner();
        // Changes take half of the room for spawns, so that neither starves the other.
        let room = own.meter.for_backlog().min(stream.room(own.meter.burst())) / 2;
        let pace = (time.elapsed(), settings.interval());
        Some((
            client,
            own.bodies.write((&bodies, &own.presences), room, pace)?,
        ))
    }));
    if told.is_empty() {
        return;
    }
    for (client, channel, mut message) in Vec::from_iter(messages.drain_sent()) {
        if channel == usize::from(ServerChannel::Updates)
            && let Some(index) = told.iter().position(|&(own, _)| own == client)
        {
            message = [&told.swap_remove(index).1, &message[..]].concat().into();
        }
        messages.send(client, channel, message);
    }
    for (client, bodies) in told {
        messages.send(client, ServerChannel::Updates, bodies);
    }
}

/// Moves each client's updates to its stream.
pub(crate) fn queue(
    mut commands: Commands,
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(Entity, &mut Connection, &mut UpdateStream)>,
    mut disconnects: MessageWriter<DisconnectRequest>,
    problems: Res<ActorProblems>,
) {
    let mut updates = EntityHashMap::<SmallVec<[Bytes; 1]>>::new();
    messages.retain_sent(|&(client, channel, ref update)| {
        let is_update = channel == usize::from(ServerChannel::Updates) && clients.contains(client);
        if is_update {
            updates.entry(client).or_default().push(update.clone());
        }
        !is_update
    });
    for (client, mut connection, mut stream) in &mut clients {
        let prompt = connection.meter.burst();
        for entry in updates.remove(&client).unwrap_or_default() {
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
