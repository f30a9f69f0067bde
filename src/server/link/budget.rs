//! How many bytes one client may be sent.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::actor::replication::protocol::{DATAGRAM, FRAME, FRAME_OVERHEAD};
use crate::core::settings::{Setting, SettingError, check};

/// A little over a second, so that no one-second span exceeds the budget, however frames align.
const WINDOW: Duration = Duration::from_millis(1020);
/// The share of the budget that is spent. The rest is left for the transport's retransmissions.
const USABLE: f32 = 0.95;
/// The largest share of the rate in which a client's own actors go before all others.
const OWN_SHARE: f32 = 0.4;
/// The largest share of the rest that spawns take, so that existing actors keep getting updates.
const SPAWN_SHARE: f32 = 0.6;
/// The share of the other records' bytes in which overdue records go first.
const OVERDUE_SHARE: f32 = 0.25;
/// How many seconds of unused rate can be saved up.
const BURST: f32 = 0.1;

/// The bandwidth from the server to each client. Put an [`ActorOverride`](crate::ActorOverride) on a client's entity to
/// give that client a different budget.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::server::budget"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct BudgetSettings {
    /// The most kilobits in any second, headers included, from 8 to 100,000. Snapshots and actors'
    /// spawns get what the game's other traffic through replicon leaves.
    pub kbit_per_second: f32,
    /// Whether to send less while heavy loss or a growing delay shows that the link is full.
    pub back_off: bool,
}

impl Default for BudgetSettings {
    fn default() -> Self {
        Self {
            kbit_per_second: 1000.0,
            back_off: true,
        }
    }
}

impl Setting for BudgetSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, kbit_per_second in 8.0..=100_000.0)
    }
}

impl BudgetSettings {
    pub(crate) fn bytes_per_second(&self) -> f32 {
        self.kbit_per_second * 125.0
    }
}

/// One client's bandwidth meter, in bytes. A sliding window enforces the budget, and token buckets
/// spread it evenly.
#[derive(Debug, Default)]
pub(crate) struct Meter {
    total: u64,
    spent: VecDeque<Spent>,
    in_window: u32,
    /// The part of `in_window` that [`spend_idle`](Self::spend_idle) charged.
    idle: u32,
    in_frame: usize,
    /// The most tokens that a bucket holds.
    burst: f32,
    budget: f32,
    tokens: f32,
    spawn_tokens: f32,
    own_tokens: f32,
    /// The bytes that overdue records have used beyond `OVERDUE_SHARE`.
    overdue_debt: f32,
    /// Whether records were left waiting while `reserve` is held back for the client's own actors.
    is_reserving: bool,
    refilled: Option<Duration>,
    is_full: bool,
}

#[derive(Debug)]
struct Spent {
    at: Duration,
    bytes: u32,
    is_idle: bool,
}

impl Meter {
    /// Adds the tokens earned since the last call. `limit` is the congestion limit.
    pub fn refill(&mut self, now: Duration, budget: f32, limit: f32) {
        let seconds = self
            .refilled
            .replace(now)
            .map_or(1.0, |last| (now - last).as_secs_f32());
        let rate = limit.min(budget * USABLE);
        let most = (rate * BURST).max(DATAGRAM as f32).min(budget / 2.0);
        (self.budget, self.burst, self.in_frame) = (budget, most, 0);
        self.tokens = (self.tokens + rate * seconds).clamp(-rate, most);
        self.own_tokens = (self.own_tokens + rate * OWN_SHARE * seconds).clamp(-rate, most);
        let shared = (rate - self.reserve() * f32::from(self.is_reserving)).max(rate / 2.0);
        self.spawn_tokens = (self.spawn_tokens + shared * SPAWN_SHARE * seconds).clamp(-rate, most);
        self.is_full = self.tokens == most;
        while let Some(old) = self.spent.pop_front_if(|old| now >= old.at + WINDOW) {
            self.in_window -= old.bytes;
            self.idle -= old.bytes * u32::from(old.is_idle);
        }
    }

    pub fn spend(&mut self, now: Duration, bytes: usize) {
        self.total += bytes as u64;
        self.in_frame += bytes;
        self.charge(now, bytes as u32, false);
    }

    /// As [`spend`](Self::spend), for anything but a snapshot. Spawns get their share of what this leaves.
    pub fn spend_other(&mut self, now: Duration, bytes: usize) {
        self.spend(now, bytes);
        self.spawn_tokens -= bytes as f32 * SPAWN_SHARE;
    }

    /// Charges the acknowledgement that the transport sends this client on a frame with messages only for others. Such
    /// frames take up to half of the budget, so that a small budget still carries something.
    pub fn spend_idle(&mut self, now: Duration) {
        self.total += FRAME_OVERHEAD as u64;
        if (self.idle as f32) < self.budget / 2.0 {
            self.idle += FRAME_OVERHEAD as u32;
            self.spawn_tokens -= FRAME_OVERHEAD as f32 * SPAWN_SHARE;
            self.charge(now, FRAME_OVERHEAD as u32, true);
        }
    }

    fn charge(&mut self, at: Duration, bytes: u32, is_idle: bool) {
        self.spent.push_back(Spent { at, bytes, is_idle });
        self.in_window += bytes;
        self.tokens -= bytes as f32;
    }

    /// Whether anything was sent on this frame.
    pub fn has_spent(&self) -> bool {
        self.in_frame > 0
    }

    /// The bytes that the transport still takes on this frame.
    pub fn left_of_frame(&self) -> usize {
        FRAME.saturating_sub(self.in_frame)
    }

    /// The bytes that can be saved up.
    pub fn burst(&self) -> usize {
        self.burst as usize
    }

    /// Charges the spawn bucket. Call it in addition to [`spend_other`](Self::spend_other).
    pub fn count_as_spawns(&mut self, bytes: usize) {
        self.spawn_tokens -= bytes as f32 * (1.0 - SPAWN_SHARE);
    }

    /// Notes a send tick that had room for every record.
    pub fn count_complete(&mut self) {
        (self.overdue_debt, self.is_reserving) = (0.0, false);
    }

    /// Notes a send tick that left records waiting, and the bytes that it gave to the client's own
    /// actors and to the others. Call it in addition to [`spend`](Self::spend).
    pub fn count_partial(&mut self, own: usize, others: usize, controls_any: bool) {
        self.own_tokens -= own as f32;
        self.spawn_tokens -= own as f32 * SPAWN_SHARE;
        self.overdue_debt += others as f32 * (f32::from(self.favours_overdue()) - OVERDUE_SHARE);
        self.is_reserving = controls_any;
    }

    pub fn favours_overdue(&self) -> bool {
        self.overdue_debt <= 0.0
    }

    /// The bytes in which the client's own actors may still go first.
    pub fn for_own(&self) -> usize {
        self.own_tokens as usize
    }

    /// The bytes sent in the last second.
    pub fn recent(&self) -> f32 {
        self.in_window as f32 / WINDOW.as_secs_f32()
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    /// The share of the budget that the client's own traffic took. The client is told this, so it leaves out the frames
    /// that were sent for others.
    pub fn share_used(&self) -> f32 {
        let own = (self.in_window - self.idle) as f32 / WINDOW.as_secs_f32();
        (own / self.budget.max(1.0)).min(1.0)
    }

    /// The bytes left in the sliding window, ignoring the token buckets.
    pub fn headroom(&self) -> usize {
        ((self.budget - self.in_window as f32) as usize).saturating_sub(FRAME_OVERHEAD)
    }

    /// The headroom, less a reserve for a client's own actors.
    pub fn beyond_reserve(&self) -> usize {
        self.headroom().saturating_sub(self.reserve() as usize)
    }

    fn reserve(&self) -> f32 {
        (self.budget / 4.0).min(2000.0)
    }

    pub fn for_snapshots(&self) -> usize {
        self.headroom().min(self.tokens as usize)
    }

    /// The bytes of spawns to admit on one tick. More than a frame carries would only wait, and replicon would keep
    /// buffers of that size for the client.
    pub fn for_spawns(&self) -> usize {
        (self.headroom() * 4 / 5)
            .min(self.spawn_tokens as usize)
            .min(FRAME / 2)
    }

    /// The bytes for updates that have been kept waiting: the spawns' share, or more if snapshots leave it unused.
    pub fn for_backlog(&self) -> usize {
        let unused = self.tokens - self.burst / 2.0;
        (self.headroom() * 4 / 5).min(self.spawn_tokens.max(unused) as usize)
    }

    /// Whether less than half of what can be saved up is left.
    pub fn is_tight(&self) -> bool {
        self.tokens < self.burst / 2.0
    }

    /// Whether the token bucket is full, so that waiting would bring no more room.
    pub fn is_full(&self) -> bool {
        self.is_full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greedy_sender_gets_most_of_the_budget_in_every_second_and_never_more() {
        let mut meter = Meter::default();
        let sent: Vec<_> = (0..200)
            .map(|tick| {
                let now = Duration::from_millis(tick * 50);
                meter.refill(now, 10_000.0, f32::MAX);
                meter.spend(now, 100);
                let bytes = meter.for_snapshots();
                meter.spend(now, bytes);
                bytes + 100
            })
            .collect();
        for second in sent.windows(20) {
            assert!(
                (8_500..=10_100).contains(&second.iter().sum::<usize>()),
                "{second:?}"
            );
        }
    }
}
