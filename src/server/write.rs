//! Encodes one client's due records, and writes them into snapshots.

use std::{borrow::Cow, time::Duration};

use bevy::prelude::*;

use super::{
    connection::Recipient,
    due::Round,
    packing::{WORTHWHILE, allowance, count_to_send, fitting, room_for, sends_empty},
    registry::Entry,
    send_buffers::Scratch,
};
use crate::{
    actor::protocol::{DATAGRAM_OVERHEAD, MESSAGE_OVERHEAD},
    wire::{
        bits::BitWriter,
        record,
        snapshot::{self, ControlStatus, HEARTBEAT, Header, WINDOW},
        state::Packed,
    },
};

/// A new client gets every round for this long, to set its clock by.
const GREETING: Duration = Duration::from_millis(750);

impl Round<'_> {
    /// Does all of one client's send tick. `game_shows` tells whether replicon's visibility lets the
    /// client have an actor.
    pub fn run(&self, recipient: &mut Recipient, game_shows: impl Fn(Entity) -> bool) {
        let step = self.header.step;
        let timeout = recipient.round_trip.unwrap_or(HEARTBEAT)
            + recipient.jitter * 4
            + step * (u32::from(self.header.interval) + 2);
        let lost = recipient.ledger.expire(self.now.saturating_sub(timeout));
        recipient.congestion.count(0, lost);

        let tolerance = self
            .settings
            .tolerance
            .min(recipient.tolerance.unwrap_or(f32::MAX));
        self.sweep(recipient, &game_shows);
        self.find_due(recipient, tolerance, &game_shows);
        let silence = recipient
            .last_snapshot
            .map_or(Duration::MAX, |last| self.now + step / 2 - last);
        let complete = self.encode(recipient, silence);
        // An empty snapshot follows the last with records, so that the client expects the silence.
        let wanted = recipient.spoke_last
            || !recipient.control.seats.is_empty()
            || recipient.interest.is_streaming()
            || self.now < recipient.joined + GREETING;
        if !recipient.scratch.due.is_empty()
            || sends_empty(&recipient.meter, silence, wanted && complete)
        {
            self.write(recipient, tolerance, complete);
        }
    }

    /// Encodes the most urgent records that the budget has room for, and defers the rest. Returns
    /// whether there was room for all.
    fn encode(&self, recipient: &mut Recipient, silence: Duration) -> bool {
        let Recipient {
            ledger,
            scratch,
            meter,
            control,
            ..
        } = recipient;
        let Scratch { due, pool, .. } = scratch;
        let own = due.iter().filter(|due| due.priority.is_infinite()).count();
        let bytes = allowance(meter, !control.seats.is_empty(), own);
        let mut room = room_for(due, bytes);
        pool.clear();
        due.sort_unstable_by(|a, b| {
            b.priority
                .total_cmp(&a.priority)
                .then((a.key, a.id).cmp(&(b.key, b.id)))
        });
        let overflow = due.iter_mut().position(|due| {
            let start = pool.len();
            if let (Some(entry), Some(link)) = (self.roster.get(due.id), ledger.link(due.id)) {
                let record = self.record(entry, link.baseline());
                pool.copy(&record, 0..record.len());
            }
            due.bits = start..pool.len();
            let left = room.checked_sub(due.bits.len() + snapshot::id_len(None, due.id));
            room = left.unwrap_or(0);
            left.is_none()
        });
        let Some(fitted) = overflow else { return true };
        let is_worthwhile = bytes >= WORTHWHILE || silence >= HEARTBEAT || own > 0;
        let taken = count_to_send(due, fitted, is_worthwhile, meter.is_full());
        due.drain(taken..).for_each(|due| ledger.defer(due.id));
        false
    }

    fn record(&self, entry: &Entry, baseline: Option<&Packed>) -> Cow<'_, BitWriter> {
        let write = || {
            let (mut out, header) = (BitWriter::default(), &self.header);
            record::write(&mut out, &entry.state, baseline, header.tick, header.step);
            out
        };
        match self.roster.change_of(entry) {
            Some(changed) => changed.records.get(baseline.map(|state| state.tick), write),
            None => Cow::Owned(write()),
        }
    }

    fn write(&self, recipient: &mut Recipient, tolerance: f32, complete: bool) {
        let Recipient {
            ledger,
            scratch,
            meter,
            control,
            stamp,
            ..
        } = recipient;
        let held = stamp.map(|(stamp, arrived)| (stamp, self.now - arrived));
        scratch.due.sort_unstable_by_key(|due| (due.key, due.id));
        let mut rest = &mut scratch.due[..];
        loop {
            let (these, later) = rest.split_at_mut(fitting(rest));
            these.sort_unstable_by_key(|due| due.id);
            let header = Header {
                sequence: ledger.next,
                echo: held
                    .filter(|&(_, held)| held < Duration::from_secs(1))
                    .map(|(stamp, held)| stamp.after(held)),
                tolerance: (tolerance * 1000.0).ceil() as u16,
                complete_with: (complete && later.is_empty())
                    .then(|| ledger.unsettled().min(WINDOW)),
                control: (!control.seats.is_empty()).then_some(ControlStatus {
                    number: control.number,
                    newest: control.newest,
                    late: control.late as u8,
                }),
                budget_used: (meter.share_used() * 100.0).round() as u8,
                ..self.header
            };
            scratch.out.clear();
            snapshot::write(
                &mut scratch.out,
                &header,
                &scratch.pool,
                these.iter().map(|due| (due.id, due.bits.clone())),
            );
            let bytes = scratch.out.to_bytes();
            meter.spend(self.now, bytes.len() + MESSAGE_OVERHEAD + DATAGRAM_OVERHEAD);
            scratch.outbox.push(bytes);
            ledger.dispatch(
                header.tick,
                self.now,
                these
                    .iter()
                    .filter_map(|due| Some((due.id, &self.roster.get(due.id)?.state))),
            );
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
        (recipient.last_snapshot, recipient.spoke_last) = (Some(self.now), !scratch.due.is_empty());
    }
}
