//! Decides what one client is sent in one round, and writes it.

use std::{borrow::Cow, time::Duration};

use bevy::prelude::*;

use super::{
    connection::Recipient,
    priority::{Departure, priority},
    registry::{Entry, Roster},
    send_buffers::DueRecord,
    settings::SendSettings,
};
use crate::{
    actor::protocol::{DATAGRAM_OVERHEAD, MESSAGE_OVERHEAD},
    wire::{
        bits::BitWriter,
        id::ActorId,
        record,
        snapshot::{self, ControlStatus, HEARTBEAT, Header, WINDOW},
        state::Packed,
    },
};

/// Transports drop what exceeds their own limit for a frame: 60,000 bytes in renet's case.
const MAX_SNAPSHOTS: usize = 36;
/// The bits for records in one snapshot, and the most bytes that it costs beside them.
const ROOM: usize = (snapshot::MAX_BYTES - snapshot::MAX_HEADER_BYTES) * 8;
const OVERHEAD: usize = snapshot::MAX_HEADER_BYTES + MESSAGE_OVERHEAD + DATAGRAM_OVERHEAD;
/// When there is more to say than fits, a snapshot waits until it is mostly records.
const WORTHWHILE: usize = 4 * OVERHEAD;
/// The bytes set aside for a record of one of the client's own actors.
const OWN_RECORD: usize = 40;
/// How many actors each round checks for a change of visibility that came with no spawn.
const SWEEP: u32 = 16;
/// A new client gets every round for this long, to set its clock by.
const GREETING: Duration = Duration::from_millis(750);

/// What all clients' rounds share.
pub(crate) struct Round<'a> {
    pub roster: &'a Roster,
    pub settings: &'a SendSettings,
    /// Filled in as far as it is the same for everyone.
    pub header: Header,
    pub now: Duration,
}

impl Round<'_> {
    /// `game_shows` tells whether replicon's visibility lets the client have an actor.
    pub fn run(&self, recipient: &mut Recipient, game_shows: impl Fn(Entity) -> bool) {
        let interval = self.header.step * self.header.interval.into();
        let patience = recipient.round_trip.unwrap_or(HEARTBEAT)
            + recipient.jitter * 4
            + interval
            + self.header.step * 2;
        let lost = recipient.ledger.expire(self.now.saturating_sub(patience));
        recipient.congestion.count(0, lost);
        let tolerance = self
            .settings
            .tolerance
            .min(recipient.tolerance.unwrap_or(f32::MAX));
        self.sweep(recipient, &game_shows);
        self.find_due(recipient, tolerance, &game_shows);
        let complete = self.encode(recipient);
        if self.should_speak(recipient, complete) {
            self.write(recipient, tolerance, complete);
        }
    }

    fn sweep(&self, recipient: &mut Recipient, game_shows: impl Fn(Entity) -> bool) {
        for _ in 0..SWEEP.min(self.roster.span()) {
            recipient.sweep = (recipient.sweep + 1) % self.roster.span();
            let id = ActorId(recipient.sweep);
            let Some(entry) = self.roster.get(id).filter(|entry| !entry.state.head.gone) else {
                continue;
            };
            match (
                recipient.ledger.link(id).is_some(),
                recipient.interest.shows(id) && game_shows(entry.entity),
            ) {
                (true, false) => recipient.ledger.forget(id),
                (false, true) => recipient.ledger.adopt(id, &entry.state),
                _ => {}
            }
        }
    }

    fn find_due(
        &self,
        recipient: &mut Recipient,
        tolerance: f32,
        game_shows: impl Fn(Entity) -> bool,
    ) {
        let Recipient {
            ledger,
            scratch,
            interest,
            control,
            ..
        } = recipient;
        let interval = self.header.step.as_secs_f32() * f32::from(self.header.interval);
        scratch.candidates.clear();
        ledger.take_backlog(&mut scratch.candidates);
        scratch.candidates.retain(|&id| {
            self.roster
                .get(id)
                .is_some_and(|entry| !entry.has_changed())
        });
        scratch.due.clear();
        let changed = self.roster.changed.iter().map(|changed| changed.id);
        for id in changed.chain(scratch.candidates.iter().copied()) {
            let Some(link) = ledger.link(id) else {
                if let Some(entry) = interest.shows(id).then(|| self.roster.get(id)).flatten()
                    && !entry.state.head.gone
                    && game_shows(entry.entity)
                {
                    ledger.adopt(id, &entry.state);
                }
                continue;
            };
            let Some(entry) = self.roster.get(id) else {
                continue;
            };
            let departure = self.departure(entry, &link.sent);
            if !link.owed && !departure.is_due(tolerance) {
                link.rounds_waited = 0;
                continue;
            }
            let waited = f32::from(link.rounds_waited) * interval;
            link.rounds_waited = link.rounds_waited.saturating_add(1);
            if !game_shows(entry.entity) {
                ledger.forget(id);
                continue;
            }
            let distance = self
                .roster
                .root_of(id)
                .map_or(0.0, |(_, place)| interest.distance(place));
            let is_theirs = entry.state.head.controller == control.number;
            let priority = if is_theirs {
                f32::INFINITY
            } else {
                priority(departure.error, waited, distance, entry.weight)
            };
            match entry.group {
                Some(group) => scratch.groups.push((group, priority)),
                None => scratch.due.push(DueRecord {
                    id,
                    priority,
                    key: id,
                    bits: 0..0,
                }),
            }
        }

        // When one jointed body is due, all are.
        scratch
            .groups
            .sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        scratch.groups.dedup_by_key(|&mut (group, _)| group);
        for (group, priority) in scratch.groups.drain(..) {
            let members = &self.roster.groups[group as usize];
            let is_member = |entry: &Entry| entry.group == Some(group) && game_shows(entry.entity);
            let shown = |&id: &ActorId| {
                ledger.link(id).is_some() && self.roster.get(id).is_some_and(is_member)
            };
            let due = members.iter().copied().filter(shown);
            scratch.due.extend(due.map(|id| DueRecord {
                id,
                priority,
                key: members[0],
                bits: 0..0,
            }));
        }
    }

    fn departure(&self, entry: &Entry, sent: &Packed) -> Departure {
        let step = self.header.step.as_secs_f32();
        let measure = || {
            Departure::between(
                sent,
                &entry.state,
                entry.reach,
                entry.ruled,
                step,
                self.settings,
            )
        };
        match self.roster.change_of(entry) {
            Some(changed) => *changed.departures.get(sent.tick, measure),
            None => measure(),
        }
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

    /// Writes the most urgent records that the budget has room for. Returns whether that is all.
    fn encode(&self, recipient: &mut Recipient) -> bool {
        let heartbeat = self.is_silent_for(recipient, HEARTBEAT);
        let Recipient {
            ledger,
            scratch,
            meter,
            control,
            ..
        } = recipient;
        // The rest never take so much that a later round has no room for the client's own actors.
        let own = scratch
            .due
            .iter()
            .filter(|due| due.priority.is_infinite())
            .count();
        let for_own = if own > 0 {
            (OVERHEAD + own * OWN_RECORD).min(meter.headroom())
        } else {
            0
        };
        let spare = if control.seats.is_empty() {
            usize::MAX
        } else {
            meter.beyond_reserve()
        };
        let bytes = meter
            .for_snapshots()
            .min(spare)
            .max(for_own)
            .min(MAX_SNAPSHOTS * snapshot::MAX_BYTES);
        // Keeping groups whole can leave snapshots part empty, and so make more of them.
        let per_snapshot = if scratch.due.iter().any(|due| due.key != due.id) {
            ROOM / 16
        } else {
            ROOM / 9
        };
        let mut room = bytes.saturating_sub(bytes.div_ceil(per_snapshot) * OVERHEAD) * 8;
        scratch.pool.clear();
        scratch.due.sort_unstable_by(|a, b| {
            b.priority
                .total_cmp(&a.priority)
                .then((a.key, a.id).cmp(&(b.key, b.id)))
        });
        let mut fitted = 0;
        for due in &mut scratch.due {
            let start = scratch.pool.len();
            if let (Some(entry), Some(link)) = (self.roster.get(due.id), ledger.link(due.id)) {
                let record = self.record(entry, link.baseline());
                scratch.pool.copy(&record, 0..record.len());
            }
            due.bits = start..scratch.pool.len();
            let Some(left) = room.checked_sub(due.bits.len() + snapshot::id_len(None, due.id))
            else {
                break;
            };
            (room, fitted) = (left, fitted + 1);
        }
        if fitted == scratch.due.len() {
            return true;
        }

        let is_urgent = heartbeat || scratch.due[0].priority.is_infinite();
        let taken = match whole_groups(&scratch.due, fitted) {
            _ if bytes < WORTHWHILE && !is_urgent && !meter.is_full() => 0,
            // A group that no amount of waiting would fit is sent in parts.
            0 if meter.is_full() => fitted,
            whole => whole,
        };
        scratch
            .due
            .drain(taken..)
            .for_each(|due| ledger.defer(due.id));
        false
    }

    fn is_silent_for(&self, recipient: &Recipient, time: Duration) -> bool {
        recipient
            .last_snapshot
            .is_none_or(|last| self.now + self.header.step / 2 >= last + time)
    }

    fn should_speak(&self, recipient: &Recipient, complete: bool) -> bool {
        // An empty snapshot follows the last with records, so that the client expects the silence.
        let has_reason = recipient.spoke_last
            || !recipient.control.seats.is_empty()
            || recipient.interest.is_streaming()
            || self.now < recipient.joined + GREETING;
        !recipient.scratch.due.is_empty()
            || has_reason && complete && recipient.meter.for_snapshots() >= WORTHWHILE
            || self.is_silent_for(recipient, HEARTBEAT) && recipient.meter.headroom() >= OVERHEAD
            // Even if the game's own traffic takes the whole budget, the clock must be kept.
            || self.is_silent_for(recipient, 8 * HEARTBEAT)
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

/// How many of the first `count` records can be taken without splitting a group.
fn whole_groups(records: &[DueRecord], count: usize) -> usize {
    records[..count]
        .iter()
        .rposition(|due| due.key != records[count].key)
        .map_or(0, |last| last + 1)
}

/// How many of these records fit in one snapshot. A group is split only if it fills one alone.
fn fitting(records: &[DueRecord]) -> usize {
    let (mut used, mut previous) = (0, None);
    let overflows = |due: &DueRecord| {
        // A group's later members may land anywhere among the others.
        let after = if due.id == due.key {
            previous.replace(due.id)
        } else {
            None
        };
        used += due.bits.len() + snapshot::id_len(after, due.id);
        used > ROOM
    };
    let Some(count) = records.iter().position(overflows) else {
        return records.len();
    };
    Some(whole_groups(records, count))
        .filter(|&whole| whole > 0)
        .unwrap_or(count)
}
