//! How many bytes of one client's updates may be on their way at once.
//!
//! The limit is what the link delivered in a recent span of time. A sender that keeps to it has a round trip of at most
//! that span, whatever the link's rate.

use std::{collections::VecDeque, time::Duration};

use crate::wire::inputs::MAX_QUIET;

/// A trip this much longer than the quickest, beyond jitter, has waited in a queue. It is more than the `MAX_QUIET` for
/// which a client may hold its receipt back.
const QUEUE: Duration = Duration::from_millis(80);
/// How many slow trips show a queue. One may only have had its receipt lost.
const ENOUGH: u8 = 2;
/// The least limit, while there is a queue.
const FLOOR: usize = 2400;

#[derive(Debug, Default)]
pub(crate) struct FlightLimit {
    /// When each recent slice was confirmed, and its bytes.
    delivered: VecDeque<(Duration, usize)>,
    /// The least time from a slice to its receipt.
    quickest: Option<Duration>,
    /// The longest trip that shows no queue.
    longest: Duration,
    /// Goes up with each trip that shows a queue, and down with each that clearly shows none.
    evidence: u8,
}

impl FlightLimit {
    /// Notes a receipt for this many bytes, with the `trip` of its newest slice if that is known. Trips vary by `spread`
    /// with no queue at all.
    pub fn note(&mut self, now: Duration, bytes: usize, trip: Option<Duration>, spread: Duration) {
        // After a lull, the route may be another.
        if self.delivered.is_empty() {
            (self.quickest, self.evidence) = (None, 0);
        }
        self.delivered.push_back((now, bytes));
        let Some(trip) = trip else { return };
        let quickest = self.quickest.map_or(trip, |least| least.min(trip));
        (self.quickest, self.longest) = (Some(quickest), quickest + QUEUE + spread);
        if trip > self.longest {
            self.evidence = (self.evidence + 1).min(3 * ENOUGH);
        } else if trip < quickest + QUEUE / 2 {
            self.evidence = self.evidence.saturating_sub(1);
        }
    }

    /// Keeps the deliveries of two round trips, with which the limit grows, unless there is a queue.
    pub fn forget_old(&mut self, now: Duration) {
        let span = match self.evidence >= ENOUGH {
            true => self.longest,
            false => self.quickest.unwrap_or_default() * 2 + MAX_QUIET,
        };
        self.delivered.retain(|&(at, _)| now < at + span);
    }

    /// The limit. It is at least `burst`, unless there is a queue.
    pub fn bytes(&self, burst: usize) -> usize {
        let floor = if self.evidence >= ENOUGH {
            FLOOR
        } else {
            burst
        };
        floor.max(self.delivered.iter().map(|&(_, bytes)| bytes).sum())
    }
}
