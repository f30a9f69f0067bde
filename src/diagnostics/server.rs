//! Measures a server's diagnostics, for each client and overall.

use std::time::Duration;

use bevy::{diagnostic::Diagnostics, prelude::*};
use bevy_replicon::prelude::*;

use super::figures::{ActorDiagnosticsPlugin as Paths, millis};
use super::period::{Measure, Period};
use crate::actor::replication::protocol::{NextToBackend, in_a_frame, on_the_wire};
use crate::server::link::connection::Connection;

pub(crate) fn plugin(app: &mut App) {
    let running = || resource_exists::<ServerMessages>.and_then(in_state(ServerState::Running));
    app.add_observer(|add: On<Add, Connection>, mut commands: Commands| {
        commands
            .entity(add.entity)
            .try_insert((ConnectedClientDiagnostics::default(), Tally::default()));
    })
    .add_systems(
        PreUpdate,
        count_received.in_set(NextToBackend).run_if(running()),
    )
    .add_systems(Last, measure.in_set(Measure).run_if(running()));
}

/// One client's diagnostics, on its entity on the server.
/// [`ActorDiagnosticsPlugin`](crate::ActorDiagnosticsPlugin) adds it, and documents each value.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::diagnostics::server"]
#[reflect(Component)]
#[non_exhaustive]
pub struct ConnectedClientDiagnostics {
    /// The round trip, as the client reports it.
    pub round_trip: Duration,
    /// The round trip's mean deviation, as the client reports it.
    pub jitter: Duration,
    /// How far the client runs ahead of the server. Zero for a client that controls nothing.
    pub clock_lead: Duration,
    /// The share of snapshots lost, from 0 to 1.
    pub loss: f32,
    /// The share of the bandwidth budget used, from 0 to 1.
    pub budget_used: f32,
    /// Bytes a second to the client.
    pub bytes_down: f32,
    /// Bytes a second from the client.
    pub bytes_up: f32,
    /// Inputs a second that arrived after their tick. An unchanged input counts only after an outage.
    pub late_inputs: f32,
}

#[derive(Component, Debug, Default)]
struct Tally {
    bytes_up: usize,
    /// The totals when the period began.
    bytes_down_before: u64,
    late_before: u64,
}

fn count_received(
    mut sizes: Local<Vec<(Entity, usize, usize)>>,
    mut tallies: Query<&mut Tally>,
    messages: Res<ServerMessages>,
    channels: Res<RepliconChannels>,
) {
    sizes.clear();
    for channel in 0..channels.client_channels().len() {
        let received = messages.iter_received(channel);
        sizes.extend(received.map(|(client, message)| (client, channel, message.len())));
    }
    sizes.sort_unstable();
    for own in sizes.chunk_by(|a, b| a.0 == b.0) {
        if let Ok(mut tally) = tallies.get_mut(own[0].0) {
            let channels = own.chunk_by(|a, b| a.1 == b.1);
            let bytes = channels.map(|channel| on_the_wire(channel.iter().map(|sent| sent.2)));
            tally.bytes_up += in_a_frame(bytes);
        }
    }
}

fn measure(
    mut diagnostics: Diagnostics,
    mut clients: Query<(&Connection, &mut ConnectedClientDiagnostics, &mut Tally)>,
    period: Res<Period>,
    fixed: Res<Time<Fixed>>,
) {
    for (connection, mut figures, mut tally) in &mut clients {
        let (round_trip, control) = (
            connection.round_trip.unwrap_or_default(),
            &connection.control,
        );
        // An input is stamped with the client's tick at the time of sending, half a round trip ago.
        let lead = round_trip.as_secs_f32() / 2.0 + control.early * fixed.timestep().as_secs_f32();
        let now = Tally {
            bytes_up: 0,
            bytes_down_before: connection.meter.total(),
            late_before: control.late,
        };
        *figures = ConnectedClientDiagnostics {
            round_trip,
            jitter: connection.jitter,
            clock_lead: Duration::from_secs_f32(if control.actors.is_empty() {
                0.0
            } else {
                lead.max(0.0)
            }),
            loss: connection.loss,
            budget_used: connection.meter.share_used(),
            bytes_down: (now.bytes_down_before - tally.bytes_down_before) as f32 / period.seconds,
            bytes_up: tally.bytes_up as f32 / period.seconds,
            late_inputs: (now.late_before - tally.late_before) as f32 / period.seconds,
        };
        *tally = now;
    }

    let sum = |figure: fn(&ConnectedClientDiagnostics) -> f32| {
        clients
            .iter()
            .map(|(_, figures, _)| figure(figures))
            .sum::<f32>()
    };
    let mean = |figure| sum(figure) / clients.iter().len().max(1) as f32;
    for (path, value) in [
        (Paths::ROUND_TRIP, mean(|client| millis(client.round_trip))),
        (Paths::JITTER, mean(|client| millis(client.jitter))),
        (Paths::LOSS, mean(|client| client.loss)),
        (Paths::BYTES_DOWN, sum(|client| client.bytes_down)),
        (Paths::BYTES_UP, sum(|client| client.bytes_up)),
        (Paths::BUDGET_USED, mean(|client| client.budget_used)),
        (Paths::CLOCK_LEAD, mean(|client| millis(client.clock_lead))),
        (Paths::LATE_INPUTS, sum(|client| client.late_inputs)),
    ] {
        diagnostics.add_measurement(&path, || value.into());
    }
}
