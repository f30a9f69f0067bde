//! How many bytes of one client's updates may be on their way at once.
//!
//! The limit is what the link delivered in a recent span of time. A sender that keeps to it has a round trip of at most
//! that span, whatever the link's rate.

use std::{collections::VecDeque, time::Duration};

use crate::wire::inputs::MAX_QUIET;

/// A trip this much longer than the quickest, beyond jitter, has waited in a queue. It is more than the `MAX_QUIET` for
/// which a client may hold its receipt back.
const QUEUE: Duration = Duration::from_millis(80);
/// The least limit, once a queue has been seen.
const FLOOR: usize = 2400;

#[derive(Debug, Default)]
pub(crate) struct FlightLimit {
    /// When each recent slice was confirmed, and its bytes.
    delivered: VecDeque<(Duration, usize)>,
    /// The least time from a slice to its receipt.
    quickest: Option<Duration>,
    /// The longest trip to allow, once a queue has been seen.
    longest: Option<Duration>,
}

impl FlightLimit {
    /// Notes that a slice arrived, and its `trip` if that is known. Trips vary by `spread` with no queue at all.
    pub fn note(&mut self, now: Duration, bytes: usize, trip: Option<Duration>, spread: Duration) {
        // After a lull, the route may be another.
        if self.delivered.is_empty() {
            (self.quickest, self.longest) = (None, None);
        }
        self.delivered.push_back((now, bytes));
        if let Some(trip) = trip {
            let quickest = self.quickest.map_or(trip, |least| least.min(trip));
            let longest = quickest + QUEUE + spread;
            self.quickest = Some(quickest);
            self.longest = (trip > longest || self.longest.is_some()).then_some(longest);
        }
    }

    /// Whether a slice could have made its trip in this time.
    pub fn is_plausible(&self, trip: Duration) -> bool {
        self.quickest.is_none_or(|least| trip >= least / 2)
    }

    /// Keeps the deliveries of two round trips, with which the limit grows, until a queue has been seen.
    pub fn forget_old(&mut self, now: Duration) {
        let growing = self.quickest.unwrap_or_default() * 2 + MAX_QUIET;
        let span = self.longest.unwrap_or(growing);
        self.delivered.retain(|&(at, _)| now < at + span);
    }

    /// The limit. It is at least `burst` until a queue has been seen.
    pub fn bytes(&self, burst: usize) -> usize {
        let floor = self.longest.map_or(burst, |_| FLOOR);
        floor.max(self.delivered.iter().map(|&(_, bytes)| bytes).sum())
    }
}
