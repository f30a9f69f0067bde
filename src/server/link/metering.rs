//! Refills each client's budget, and charges it for whatever replicon and the game send that
//! client.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::{budget::BudgetSettings, connection::Connection};
use crate::actor::replication::protocol::{Channels, FRAME_OVERHEAD, on_the_wire};
use crate::core::problems::ActorProblems;
use crate::core::settings::{ActorOverride, or_shared};
use crate::server::send::packing::SnapshotSize;
use crate::wire::pace::MAX_PACE_BYTES;

/// Updates each connection's snapshot size and congestion limit, and refills its token buckets.
pub(crate) fn refill(
    mut clients: Query<(
        &mut Connection,
        &ConnectedClient,
        Option<&ActorOverride<BudgetSettings>>,
    )>,
    (settings, problems): (Res<BudgetSettings>, Res<ActorProblems>),
    time: Res<Time<Real>>,
) {
    for (mut connection, &ConnectedClient { max_size }, own) in &mut clients {
        connection.snapshot_size = SnapshotSize::new(max_size.saturating_sub(MAX_PACE_BYTES));
        if max_size < SnapshotSize::MIN {
            problems.report_once("max size", || {
                format!(
                    "a client's `max_size` is {max_size}, but a snapshot may need {} bytes. Raise it, or use a transport that splits messages.",
                    SnapshotSize::MIN
                )
            });
        }
        let (settings, now) = (or_shared(own, &settings), time.elapsed());
        let (budget, sending) = (settings.bytes_per_second(), connection.meter.recent());
        let round_trip = connection.round_trip;
        connection
            .congestion
            .review(now, round_trip, sending, budget);
        let limit = settings.back_off.then(|| connection.congestion.limit());
        connection
            .meter
            .refill(now, budget, limit.unwrap_or(f32::MAX));
    }
}

/// Charges each connection for this frame's messages other than snapshots, and for the transport's acknowledgement.
pub(crate) fn meter_others(
    mut sent: Local<Vec<(Entity, usize, usize)>>,
    mut connections: Query<&mut Connection>,
    (messages, channels): (Res<ServerMessages>, Res<Channels>),
    time: Res<Time<Real>>,
) {
    sent.clear();
    let others = messages
        .iter_sent()
        .filter(|&(_, channel, _)| channel != channels.snapshots);
    sent.extend(others.map(|(client, channel, message)| (client, channel, message.len())));
    sent.sort_unstable();
    // Each channel fills datagrams of its own.
    for channel in sent.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
        let Ok(mut connection) = connections.get_mut(channel[0].0) else {
            continue;
        };
        let bytes = on_the_wire(channel.iter().map(|&(.., bytes)| bytes));
        connection.meter.spend_other(time.elapsed(), bytes);
    }
    // Renet sends to all of its clients, or to none.
    if messages.iter_sent().len() > 0 {
        for mut connection in &mut connections {
            match connection.meter.has_spent() {
                true => connection.meter.spend_other(time.elapsed(), FRAME_OVERHEAD),
                false => connection.meter.spend_idle(time.elapsed()),
            }
        }
    }
}
