//! Moves replicon's updates from its reliable channel to each client's [`UpdateStream`], and sends the slices.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};

use super::connection::Connection;
use super::update_stream::{Allowance, UpdateStream};
use crate::actor::replication::protocol::Channels;
use crate::core::problems::ActorProblems;
use crate::wire::{inputs::MAX_QUIET, slice::MAX_BACKLOG};

/// Stands for the round trip until the client has reported one.
const FIRST_ROUND_TRIP: Duration = Duration::from_millis(240);
/// On a tight budget, updates wait this long for a frame that has a snapshot. One on every frame would be mostly headers.
const GATHER: Duration = Duration::from_millis(90);

pub(crate) fn queue(
    mut commands: Commands,
    mut messages: ResMut<ServerMessages>,
    mut clients: Query<(&mut Connection, &mut UpdateStream)>,
    mut disconnects: MessageWriter<DisconnectRequest>,
    problems: Res<ActorProblems>,
) {
    messages.retain_sent(|&(client, channel, ref update)| {
        let is_update = channel == usize::from(ServerChannel::Updates);
        let Some((mut connection, mut stream)) = is_update.then(|| clients.get_mut(client).ok()).flatten()
        else {
            return true;
        };
        let prompt = connection.meter.burst();
        if connection.interest.note_update(update.len()) {
            connection.meter.count_as_spawns(update.len().min(prompt));
        }
        if !stream.push(update, prompt) {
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
        false
    });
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
