//! Encodes one client's due records, and writes them into snapshots.

use std::{borrow::Cow, cmp::Reverse, sync::Arc, time::Duration};

use super::buffers::{DueRecord, SendBuffers};
use super::packing::{
    OVERHEAD, WORTHWHILE, allowance, count_to_send, fitting, room_for, sends_empty,
};
use super::{due::SendTick, registry::Entry};
use crate::actor::replication::protocol::{DATAGRAM_OVERHEAD, MESSAGE_OVERHEAD};
use crate::server::link::connection::Connection;
use crate::wire::snapshot::{self, ControlStatus, HEARTBEAT, Header, WINDOW};
use crate::wire::{bits::BitWriter, id::ActorId, inputs::MAX_QUIET, record, state::Packed};

/// A new client gets a snapshot on every send tick for this long, to synchronise its clock.
const CLOCK_SYNC: Duration = Duration::from_millis(750);

impl SendTick<'_> {
    /// Does all of one client's send tick.
    pub fn run(&self, connection: &mut Connection) {
        let step = self.header.step;
        let timeout = connection.round_trip.unwrap_or(HEARTBEAT)
            + connection.jitter * 4
            + step * (u32::from(self.header.interval) + 2)
            + MAX_QUIET * u32::from(!connection.control.actors.is_empty());
        connection.acks.reordering = (step * self.header.interval.into())
            .saturating_sub(step * 3 / 2)
            .max(connection.jitter * 2);
        let lost = connection.acks.expire(self.now.saturating_sub(timeout));
        connection.congestion.count(0, lost);

        let tolerance = self.tolerance(connection);
        self.find_due(connection, tolerance);
        let silence = connection
            .last_snapshot
            .map_or(Duration::MAX, |last| self.now + step / 2 - last);
        let complete = self.encode(connection, silence);
        let SendBuffers { due, .. } = &connection.buffers;
        let (own, others) = due.split_at(due.partition_point(DueRecord::goes_first));
        let bytes = |records: &[DueRecord]| {
            records
                .iter()
                .map(|due| due.bits.len())
                .sum::<usize>()
                .div_ceil(8)
        };
        match complete {
            true => connection.meter.count_complete(),
            false => connection.meter.count_partial(
                bytes(own) + OVERHEAD * usize::from(!own.is_empty()),
                bytes(others),
                !connection.control.actors.is_empty(),
            ),
        }
        // An empty snapshot follows the last one with records, so that the client expects a gap in the stream.
        let wanted = connection.last_had_records
            || self.is_heartbeat
            || self.has_new_pace
            || !connection.control.actors.is_empty()
            || connection.interest.is_streaming()
            || self.now < connection.joined + CLOCK_SYNC;
        if !connection.buffers.due.is_empty()
            || sends_empty(&connection.meter, silence, wanted && complete)
        {
            self.write(connection, tolerance, complete);
        }
        // Repeats only use room that is spare.
        if complete && !connection.congestion.is_limiting() {
            for &id in &connection.buffers.repeats {
                connection.acks.resend(id);
            }
        }
    }

    fn tolerance(&self, connection: &Connection) -> f32 {
        self.settings
            .tolerance
            .min(connection.tolerance.unwrap_or(f32::MAX))
    }

    /// Sends records for only these actors, between send ticks. Each comes with its distance, and the nearest go first.
    pub fn run_early(
        &self,
        connection: &mut Connection,
        actors: impl Iterator<Item = (ActorId, f32)>,
    ) {
        let due = actors.map(|(id, distance)| DueRecord::new(id, -distance));
        connection.buffers.due.clear();
        connection.buffers.due.extend(due);
        self.encode(connection, Duration::ZERO);
        if !connection.buffers.due.is_empty() {
            self.write(connection, self.tolerance(connection), false);
        }
    }

    /// Encodes the most urgent records that the budget has room for, and defers the rest. Returns
    /// whether there was room for all.
    fn encode(&self, connection: &mut Connection, silence: Duration) -> bool {
        let Connection {
            acks,
            buffers,
            meter,
            control,
            presences,
            snapshot_size,
            ..
        } = connection;
        let redactor = self.redactor(presences, control);
        let SendBuffers { due, pool, .. } = buffers;
        let own = due.iter().filter(|due| due.goes_first()).count();
        let bytes = allowance(meter, !control.actors.is_empty(), own).min(self.most_bytes);
        let mut room = room_for(due, bytes, *snapshot_size);
        pool.clear();
        let among_equals = |due: &DueRecord| (due.key, Reverse(due.ticks_waited), due.id);
        due.sort_unstable_by(|a, b| {
            b.priority
                .total_cmp(&a.priority)
                .then_with(|| among_equals(a).cmp(&among_equals(b)))
        });
        let overflow = due.iter_mut().position(|due| {
            let start = pool.len();
            if let (Some(entry), Some(actor)) = (self.registry.get(due.id), acks.actor(due.id)) {
                let (state, _) = redactor.after(&actor.sent, due.id, entry, self.header.tick);
                let record = self.record(entry, &state, actor.baseline());
                pool.copy(&record, 0..record.len());
                due.state = Some(state.into_owned());
            }
            due.bits = start..pool.len();
            let left = room.checked_sub(due.bits.len() + snapshot::id_len(None, due.id));
            room = left.unwrap_or(0);
            left.is_none()
        });
        let Some(fitted) = overflow else { return true };
        let is_worthwhile = bytes >= WORTHWHILE || silence >= HEARTBEAT || own > 0;
        let taken = count_to_send(due, fitted, is_worthwhile, meter.is_full());
        due.drain(taken..).for_each(|due| acks.defer(due.id));
        false
    }

    /// Encodes an actor's record against `baseline`, through the encode cache if the actor changed.
    fn record(
        &self,
        entry: &Entry,
        state: &Arc<Packed>,
        baseline: Option<&Packed>,
    ) -> Cow<'_, BitWriter> {
        let write = || {
            let (mut out, header) = (BitWriter::default(), &self.header);
            record::write(&mut out, state, baseline, header.tick, header.step);
            out
        };
        let changed = self.registry.change_of(entry).filter(|_| self.is_regular);
        match changed.zip(entry.cache_key(baseline, state)) {
            Some((changed, key)) => changed.records.get(key, write),
            None => Cow::Owned(write()),
        }
    }

    /// Splits the due records into snapshots, and charges them to the budget and the ack tracker.
    fn write(&self, connection: &mut Connection, tolerance: f32, complete: bool) {
        let Connection {
            acks,
            buffers,
            meter,
            control,
            stamp,
            snapshot_size,
            ..
        } = connection;
        let held = stamp.map(|(stamp, arrived)| (stamp, self.now - arrived));
        buffers.due.sort_unstable_by_key(|due| (due.key, due.id));
        let mut rest = &mut buffers.due[..];
        loop {
            let (these, later) = rest.split_at_mut(fitting(rest, *snapshot_size));
            these.sort_unstable_by_key(|due| due.id);
            let header = Header {
                sequence: acks.next,
                echo: held
                    .filter(|&(_, held)| held < Duration::from_secs(1))
                    .map(|(stamp, held)| stamp.after(held)),
                tolerance: (tolerance * 1000.0).ceil() as u16,
                complete_with: (complete && later.is_empty())
                    .then(|| acks.unacknowledged().min(WINDOW)),
                control: (!control.actors.is_empty()).then_some(ControlStatus {
                    number: control.number,
                    newest: control.newest,
                    late: control.late as u8,
                }),
                budget_used: (meter.share_used() * 100.0).round() as u8,
                ..self.header
            };
            buffers.out.clear();
            snapshot::write(
                &mut buffers.out,
                &header,
                &buffers.pool,
                these.iter().map(|due| (due.id, due.bits.clone())),
            );
            let bytes = buffers.out.to_bytes();
            meter.spend(self.now, bytes.len() + MESSAGE_OVERHEAD + DATAGRAM_OVERHEAD);
            buffers.outgoing.push(bytes);
            acks.note_sent(
                self.now,
                these
                    .iter_mut()
                    .filter_map(|due| Some((due.id, due.state.take()?))),
            );
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
        (connection.last_snapshot, connection.last_had_records) =
            (Some(self.now), !buffers.due.is_empty());
    }
}
