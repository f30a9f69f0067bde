//! Decides what one client is sent in one round, and writes it.

use std::{ops::Range, time::Duration};

use bevy::{math::DVec3, prelude::*};

use super::{
    SendSettings,
    ledger::Link,
    recipient::Recipient,
    roster::{Entry, Roster},
};
use crate::wire::{
    ActorId,
    bits::BitWriter,
    record,
    snapshot::{self, HEARTBEAT, Header, WINDOW},
    state::Packed,
};

/// Transports drop what exceeds their own limit for a frame: 60,000 bytes in renet's case.
const MAX_SNAPSHOTS: usize = 40;
const ROOM: usize = (snapshot::MAX_BYTES - snapshot::MAX_HEADER_BYTES) * 8;
/// How many actors each round checks for a change of visibility that came with no spawn.
const SWEEP: u32 = 32;
/// A new client gets every round for this long, to set its clock by.
const GREETING: Duration = Duration::from_millis(750);

/// What all clients' rounds share.
pub(super) struct Round<'a> {
    pub roster: &'a Roster,
    pub settings: &'a SendSettings,
    /// Filled in as far as it is the same for everyone.
    pub header: Header,
    pub now: Duration,
}

#[derive(Debug)]
struct Due {
    id: ActorId,
    priority: f32,
    /// Records with the same key travel in one snapshot: a group's lowest id, or the actor's own.
    key: ActorId,
    /// Its record in [`Scratch::pool`].
    bits: Range<usize>,
}

/// Buffers that one client's rounds reuse.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    candidates: Vec<ActorId>,
    due: Vec<Due>,
    /// Each group that is due, with its priority.
    groups: Vec<(u32, f32)>,
    pool: BitWriter,
    out: BitWriter,
    /// The finished snapshots.
    pub outbox: Vec<Vec<u8>>,
}

impl Round<'_> {
    pub fn run(&self, recipient: &mut Recipient, is_visible: impl Fn(Entity) -> bool) {
        let patience =
            recipient.round_trip + recipient.jitter * 4 + self.interval() + self.header.step * 2;
        recipient.ledger.expire(self.now.saturating_sub(patience));
        let tolerance = self
            .settings
            .tolerance
            .min(recipient.tolerance.unwrap_or(f32::MAX));
        self.sweep(recipient, &is_visible);
        self.find_due(recipient, tolerance, &is_visible);
        let complete = self.encode(recipient, MAX_SNAPSHOTS * ROOM * 9 / 10);
        if self.has_something_to_say(recipient) {
            self.write(recipient, tolerance, complete);
        }
    }

    fn interval(&self) -> Duration {
        self.header.step * self.header.interval.into()
    }

    fn sweep(&self, recipient: &mut Recipient, is_visible: impl Fn(Entity) -> bool) {
        for _ in 0..SWEEP.min(self.roster.span()) {
            recipient.sweep = (recipient.sweep + 1) % self.roster.span();
            let id = ActorId(recipient.sweep);
            let Some(entry) = self.roster.get(id) else {
                continue;
            };
            match (
                recipient.ledger.link(id).is_some(),
                is_visible(entry.entity),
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
        is_visible: impl Fn(Entity) -> bool,
    ) {
        let Recipient {
            ledger, scratch, ..
        } = recipient;
        scratch.candidates.clear();
        ledger.take_backlog(&mut scratch.candidates);
        scratch
            .candidates
            .retain(|&id| self.roster.get(id).is_some_and(|entry| !entry.changed));
        scratch.due.clear();
        for &id in self.roster.changed.iter().chain(&scratch.candidates) {
            let Some(entry) = self.roster.get(id) else {
                continue;
            };
            let Some(link) = ledger.link(id) else {
                if is_visible(entry.entity) {
                    ledger.adopt(id, &entry.state);
                }
                continue;
            };
            match self.priority(link, entry, tolerance) {
                None => link.waiting_since = None,
                Some(priority) if is_visible(entry.entity) => match entry.group {
                    Some(group) => scratch.groups.push((group, priority)),
                    None => scratch.due.push(Due {
                        id,
                        priority,
                        key: id,
                        bits: 0..0,
                    }),
                },
                Some(_) => ledger.forget(id),
            }
        }

        // When one jointed body is due, all are.
        scratch
            .groups
            .sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        scratch.groups.dedup_by_key(|&mut (group, _)| group);
        for (group, priority) in scratch.groups.drain(..) {
            let members = &self.roster.groups[group as usize];
            let shown = |&id: &ActorId| {
                ledger.link(id).is_some()
                    && self
                        .roster
                        .get(id)
                        .is_some_and(|entry| is_visible(entry.entity))
            };
            let due = members.iter().copied().filter(shown);
            scratch.due.extend(due.map(|id| Due {
                id,
                priority,
                key: members[0],
                bits: 0..0,
            }));
        }
    }

    /// How much the actor needs sending, if it does.
    fn priority(&self, link: &mut Link, entry: &Entry, tolerance: f32) -> Option<f32> {
        let (sent, state) = (&*link.sent, &*entry.state);
        let age = self.header.step.as_secs_f32() * state.tick.since(sent.tick) as f32;
        let origin = if state.head.frame.is_none() {
            state.exact_location()
        } else {
            DVec3::ZERO
        };
        let error = sent
            .path(origin)
            .at(age)
            .error(&state.unpack(origin), entry.reach.max(0.3));
        let stale = age >= self.settings.refresh.as_secs_f32() && has_moved(sent, state);
        let news =
            sent.head != state.head || sent.extra != state.extra || sent.asleep != state.asleep;
        // A pose within a frame flickers with rounding, so there only a real move counts.
        let exact = state.asleep && state.head.frame.is_none();
        let resettled =
            exact && (sent.location != state.location || sent.rotation != state.rotation);
        let tolerance = if entry.ruled || state.asleep {
            -1.0
        } else {
            tolerance
        };
        if !(link.owed || news || resettled || stale || error > tolerance && has_moved(sent, state))
        {
            return None;
        }
        let waited = self
            .header
            .tick
            .since(*link.waiting_since.get_or_insert(self.header.tick));
        Some((error.min(2.0) + 0.05) * (1.0 + waited as f32))
    }

    /// Writes the most urgent records that fit in `room` bits. Returns whether all did.
    fn encode(&self, recipient: &mut Recipient, mut room: usize) -> bool {
        let Recipient {
            ledger, scratch, ..
        } = recipient;
        scratch.pool.clear();
        scratch.due.sort_unstable_by(|a, b| {
            b.priority
                .total_cmp(&a.priority)
                .then((a.key, a.id).cmp(&(b.key, b.id)))
        });
        let mut taken = 0;
        for unit in scratch.due.chunk_by_mut(|a, b| a.key == b.key) {
            let mut bits = 0;
            for due in unit.iter_mut() {
                let start = scratch.pool.len();
                if let (Some(entry), Some(link)) = (self.roster.get(due.id), ledger.link(due.id)) {
                    record::write(
                        &mut scratch.pool,
                        &entry.state,
                        link.baseline(),
                        self.header.tick,
                        self.header.step,
                    );
                }
                due.bits = start..scratch.pool.len();
                bits += due.bits.len() + snapshot::id_len(None, due.id);
            }
            let Some(left) = room.checked_sub(bits) else {
                break;
            };
            (room, taken) = (left, taken + unit.len());
        }
        let complete = taken == scratch.due.len();
        scratch
            .due
            .drain(taken..)
            .for_each(|due| ledger.defer(due.id));
        complete
    }

    /// An empty snapshot follows the last with records, so that the client expects the silence.
    fn has_something_to_say(&self, recipient: &Recipient) -> bool {
        !recipient.scratch.due.is_empty()
            || recipient.spoke_last
            || !recipient.control.seats.is_empty()
            || self.now < recipient.joined + GREETING
            || recipient
                .last_snapshot
                .is_none_or(|last| self.now + self.header.step / 2 >= last + HEARTBEAT)
    }

    fn write(&self, recipient: &mut Recipient, tolerance: f32, complete: bool) {
        let Recipient {
            ledger, scratch, ..
        } = recipient;
        scratch.due.sort_unstable_by_key(|due| (due.key, due.id));
        let mut rest = &mut scratch.due[..];
        loop {
            let (these, later) = rest.split_at_mut(fitting(rest));
            these.sort_unstable_by_key(|due| due.id);
            let header = Header {
                sequence: ledger.next,
                echo: recipient
                    .stamp
                    .map(|(stamp, arrived)| (stamp, self.now - arrived))
                    .filter(|&(_, held)| held < Duration::from_secs(1))
                    .map(|(stamp, held)| stamp.after(held)),
                tolerance: (tolerance * 1000.0).ceil() as u16,
                complete_with: (complete && later.is_empty())
                    .then(|| ledger.unsettled().min(WINDOW)),
                control: (!recipient.control.seats.is_empty())
                    .then_some((recipient.control.number, recipient.control.newest)),
                ..self.header
            };
            scratch.out.clear();
            snapshot::write(
                &mut scratch.out,
                &header,
                &scratch.pool,
                these.iter().map(|due| (due.id, due.bits.clone())),
            );
            scratch.outbox.push(scratch.out.to_bytes());
            let states = these
                .iter()
                .filter_map(|due| Some((due.id, &self.roster.get(due.id)?.state)));
            ledger.dispatch(header.tick, self.now, states);
            rest = later;
            if rest.is_empty() {
                break;
            }
        }
        (recipient.last_snapshot, recipient.spoke_last) = (Some(self.now), !scratch.due.is_empty());
    }
}

/// How many of these records fit in one snapshot. A group is split only if it fills one alone.
fn fitting(records: &[Due]) -> usize {
    let (mut used, mut previous) = (0, None);
    let overflows = |due: &Due| {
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
    records[..count]
        .iter()
        .rposition(|due| due.key != records[count].key)
        .map_or(count, |last| last + 1)
}

/// Whether two states differ by more than rounding on a boundary can explain.
fn has_moved(sent: &Packed, state: &Packed) -> bool {
    let apart = |a: IVec3, b: IVec3| {
        a.saturating_sub(b)
            .to_array()
            .iter()
            .any(|step| step.unsigned_abs() > 1)
    };
    let turned = sent.rotation.largest != state.rotation.largest
        || apart(sent.rotation.rest, state.rotation.rest);
    turned
        || sent.falling
        || apart(sent.location, state.location)
        || [sent.linear, sent.angular, state.linear, state.angular]
            .into_iter()
            .any(|rate| apart(rate, IVec3::ZERO))
}
