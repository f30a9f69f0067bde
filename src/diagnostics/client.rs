//! Measures a client's diagnostics.

use bevy::{diagnostic::Diagnostics, prelude::*};
use bevy_replicon::prelude::*;

use super::figures::{ActorDiagnosticsPlugin as Paths, millis};
use super::period::{Measure, Period};
use super::ranking;
use crate::actor::replication::protocol::{NextToBackend, in_a_frame, on_the_wire};
use crate::client::link::stats::{ServerReport, SnapshotStats};
use crate::client::sets::JoinSlices;
use crate::client::{correct::predict::ReplayCost, link::clock::slew::ServerClock};
use crate::core::correction::{ActorCorrected, CorrectionReason};
use crate::core::{costs::Costs, stages::Stage};

pub(crate) fn plugin(app: &mut App) {
    let connected = || resource_exists::<ServerReport>.and_then(in_state(ClientState::Connected));
    app.init_resource::<Tally>()
        .add_systems(
            Stage::BeforeReceive,
            count_received.before(JoinSlices).run_if(connected()),
        )
        .add_systems(
            PostUpdate,
            count_sent.in_set(NextToBackend).run_if(connected()),
        )
        .add_systems(
            Last,
            (
                count_work.before(Measure),
                measure.in_set(Measure).after(ranking::fade),
            )
                .run_if(connected()),
        );
}

/// The totals for the current period of measurement.
#[derive(Resource, Debug, Default)]
struct Tally {
    bytes_down: usize,
    bytes_up: usize,
    corrections: u32,
    metres: f32,
    snaps: u32,
    replayed: u32,
}

fn count_received(
    mut tally: ResMut<Tally>,
    messages: Res<ClientMessages>,
    channels: Res<RepliconChannels>,
) {
    let of_channel =
        |channel: usize| on_the_wire(messages.iter_received(channel).map(|message| message.len()));
    tally.bytes_down += in_a_frame((0..channels.server_channels().len()).map(of_channel));
}

fn count_sent(
    mut tally: ResMut<Tally>,
    messages: Res<ClientMessages>,
    channels: Res<RepliconChannels>,
) {
    let of_channel = |channel| {
        on_the_wire(
            messages
                .iter_sent()
                .filter(|&(own, _)| own == channel)
                .map(|(_, message)| message.len()),
        )
    };
    tally.bytes_up += in_a_frame((0..channels.client_channels().len()).map(of_channel));
}

/// Tallies this frame's replayed ticks and corrections.
fn count_work(
    mut tally: ResMut<Tally>,
    mut costs: ResMut<Costs>,
    mut corrections: MessageReader<ActorCorrected>,
    cost: Res<ReplayCost>,
) {
    tally.replayed += cost.ticks;
    for correction in corrections.read() {
        tally.snaps += u32::from(correction.snapped);
        // Teleports and restarts are not prediction errors.
        if !matches!(
            correction.reason,
            CorrectionReason::Teleported | CorrectionReason::Restarted
        ) {
            tally.corrections += 1;
            tally.metres += correction.distance;
            costs.add_correction(correction.entity, correction.distance);
        }
    }
}

fn measure(
    mut diagnostics: Diagnostics,
    mut tally: ResMut<Tally>,
    mut report: ResMut<ServerReport>,
    (stats, clock, period): (Res<SnapshotStats>, Res<ServerClock>, Res<Period>),
) {
    let tally = std::mem::take(&mut *tally);
    for (path, value) in [
        (Paths::ROUND_TRIP, millis(stats.round_trip)),
        (Paths::JITTER, millis(stats.jitter)),
        (Paths::LOSS, stats.loss),
        (Paths::BYTES_DOWN, tally.bytes_down as f32 / period.seconds),
        (Paths::BYTES_UP, tally.bytes_up as f32 / period.seconds),
        (Paths::BUDGET_USED, report.budget_used),
        (Paths::CLOCK_LEAD, clock.ahead as f32 * 1000.0),
        (
            Paths::CORRECTION_SIZE,
            tally.metres / tally.corrections.max(1) as f32,
        ),
        (Paths::SNAPS, tally.snaps as f32 / period.seconds),
        (
            Paths::REPLAYED_STEPS,
            tally.replayed as f32 / period.seconds,
        ),
        (
            Paths::LATE_INPUTS,
            std::mem::take(&mut report.late_inputs) as f32 / period.seconds,
        ),
    ] {
        diagnostics.add_measurement(&path, || value.into());
    }
}
