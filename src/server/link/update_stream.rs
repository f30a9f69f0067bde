//! Delivers replicon's updates to one client: in order, within its budget, and no faster than its link carries them.
//!
//! A transport's reliable channel does none of the last two. Renet repeats a message every 300 ms whatever the round
//! trip, which floods a narrow link, and drops a client that has 5 MiB waiting.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::Component;
use bevy_replicon::bytes::Bytes;

use super::flight_limit::FlightLimit;
use crate::wire::ack::Window;
use crate::wire::slice::{self, HEADER_BYTES, MAX_BACKLOG};
use crate::wire::snapshot::{Sequence, WINDOW};

/// A slice waits for room for this many bytes, so that it is not mostly headers.
const WORTHWHILE: usize = 300;
/// A slice is sent at least this often, even if the game's other traffic takes the whole budget.
const MAX_STARVED: Duration = Duration::from_secs(1);

/// A slice that the client is not known to have.
#[derive(Debug)]
struct Unconfirmed {
    sequence: Sequence,
    slice: Bytes,
    sent_at: Duration,
    is_lost: bool,
    /// A receipt for a repeated slice may answer either copy, so it does not time the link.
    is_repeat: bool,
}

/// What the budget and the link allow on one frame.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Allowance {
    /// The most bytes in a slice.
    pub slice: usize,
    /// The bytes that the transport still takes on this frame.
    pub frame: usize,
    /// The bytes that the budget has for a backlog.
    pub paced: usize,
    /// The bytes that may be in flight before the link has shown what it carries.
    pub burst: usize,
    /// The least time since the last slice, for a new one to leave.
    pub gap: Duration,
    /// How long a slice may go unanswered.
    pub timeout: Duration,
}

/// A client's updates, from when replicon writes them until the client has them. It stays on the client's entity for
/// the whole connection, since the client counts slices from its start.
#[derive(Component, Debug, Default)]
pub(crate) struct UpdateStream {
    /// The bytes that are in no slice yet.
    backlog: VecDeque<u8>,
    /// How many of those may go without waiting for the budget.
    prompt: usize,
    unconfirmed: VecDeque<Unconfirmed>,
    next: Sequence,
    sent_at: Duration,
    flight: FlightLimit,
}

impl UpdateStream {
    /// Queues an update, of which up to `prompt` bytes need not wait for the budget. Returns false if the backlog is
    /// full, which leaves the stream with a gap.
    pub fn push(&mut self, update: &[u8], prompt: usize) -> bool {
        let (before, length) = (self.backlog.len(), slice::write_length(update.len()));
        if before + update.len() > MAX_BACKLOG {
            return false;
        }
        self.backlog.extend(length);
        self.backlog.extend(update);
        self.prompt += (self.backlog.len() - before).min(prompt);
        true
    }

    /// How many more bytes would leave without waiting for the budget or the link.
    pub fn room(&self, burst: usize) -> usize {
        match self.backlog.len() == self.prompt && self.has_numbers() {
            true => self
                .flight
                .bytes(burst)
                .saturating_sub(self.in_flight() + self.prompt),
            false => 0,
        }
    }

    /// Applies a receipt. A slice is lost if one that was sent `reordering` later has arrived. Returns how many slices
    /// arrived, and how many were lost.
    pub fn confirm(
        &mut self,
        receipt: &Window,
        now: Duration,
        round_trip: Duration,
        reordering: Duration,
    ) -> (u32, u32) {
        let (mut arrived, mut bytes, mut latest, mut newest_trip) = (0, 0, None, None);
        self.unconfirmed.retain(|own| {
            if !receipt.contains(own.sequence) {
                return true;
            }
            let trip = now - own.sent_at;
            (arrived, bytes) = (arrived + 1, bytes + own.slice.len());
            // A receipt that comes too soon after a repeat answers the earlier copy.
            if !own.is_repeat || trip >= round_trip / 2 {
                latest = latest.max(Some(own.sent_at));
            }
            newest_trip = (!own.is_repeat).then_some(trip).or(newest_trip);
            false
        });
        if arrived > 0 {
            self.flight.note(now, bytes, newest_trip, reordering);
        }
        let mut lost = 0;
        for own in self.unconfirmed.iter_mut().filter(|own| !own.is_lost) {
            own.is_lost = latest.is_some_and(|latest| latest > own.sent_at + reordering);
            lost += u32::from(own.is_lost);
        }
        (arrived, lost)
    }

    /// Adds this frame's slices to `out`, lost ones first. Returns how many of their bytes had waited for the budget.
    pub fn send(&mut self, now: Duration, allowance: Allowance, out: &mut Vec<Bytes>) -> usize {
        self.flight.forget_old(now);
        // Nothing sent later shows that the last slices were lost, so the oldest is repeated to draw a receipt.
        let is_unanswered = now >= self.sent_at + allowance.timeout;
        if let Some(oldest) = self.unconfirmed.front_mut().filter(|_| is_unanswered) {
            oldest.is_lost = true;
        }
        let open = self
            .flight
            .bytes(allowance.burst)
            .saturating_sub(self.in_flight());
        let mut room = open.max(is_unanswered.into()).min(allowance.frame);
        for own in self.unconfirmed.iter_mut().filter(|own| own.is_lost) {
            if room == 0 {
                break;
            }
            (own.is_lost, own.is_repeat, own.sent_at, self.sent_at) = (false, true, now, now);
            room = room.saturating_sub(own.slice.len());
            out.push(own.slice.clone());
        }

        let is_due = now >= self.sent_at + allowance.gap || self.sent_at == now;
        let is_starved = now >= self.sent_at + MAX_STARVED;
        let (paced, mut used) = (allowance.paced.max(WORTHWHILE * usize::from(is_starved)), 0);
        while is_due && room > 0 && !self.backlog.is_empty() && self.has_numbers() {
            let whole = self.backlog.len().min(allowance.slice - HEADER_BYTES);
            let count = whole.min(self.prompt + paced - used);
            if count < whole.min(WORTHWHILE) {
                break;
            }
            used += count.saturating_sub(self.prompt);
            self.prompt = self.prompt.saturating_sub(count);
            let slice = Bytes::from(slice::write(self.next, self.backlog.drain(..count)));
            room = room.saturating_sub(slice.len());
            out.push(slice.clone());
            self.unconfirmed.push_back(Unconfirmed {
                sequence: self.next,
                slice,
                sent_at: now,
                is_lost: false,
                is_repeat: false,
            });
            (self.next, self.sent_at) = (self.next.next(), now);
        }
        if self.backlog.is_empty() {
            self.backlog.shrink_to_fit();
        }
        used
    }

    fn in_flight(&self) -> usize {
        let flying = self.unconfirmed.iter().filter(|own| !own.is_lost);
        flying.map(|own| own.slice.len()).sum()
    }

    /// Whether a receipt for the next slice would still cover the oldest unconfirmed one.
    fn has_numbers(&self) -> bool {
        (self.unconfirmed.front())
            .is_none_or(|oldest| self.next.since(oldest.sequence) < WINDOW.into())
    }
}
