//! Congestion control: estimates the rate that one client's link can carry.
//!
//! Wireless links lose packets with no congestion at all, so only heavy loss counts.

use std::{collections::VecDeque, time::Duration};

/// The lowest limit, in bytes a second. Less would starve a game for no benefit.
const FLOOR: f32 = 8_000.0;
const HEAVY_LOSS: f32 = 0.3;
const ENOUGH_SNAPSHOTS: u32 = 20;
/// A round trip this much above the recent minimum means that packets are queueing.
const QUEUE: Duration = Duration::from_millis(100);
/// After this long, a slower round trip is taken to be a new route.
const MEMORY: Duration = Duration::from_secs(5);
const REVIEW: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(crate) struct Congestion {
    /// In bytes a second.
    limit: Option<f32>,

    arrived: u32,
    lost: u32,
    round_trips: VecDeque<(Duration, Duration)>,
    next_review: Duration,
    /// The limit stays unchanged until this time, since a cut takes a while to have an effect.
    hold_until: Duration,
    /// The limit does not rise before this time, since loss takes longer to measure again.
    recover_after: Duration,
}

impl Congestion {
    pub fn limit(&self) -> f32 {
        self.limit.unwrap_or(f32::MAX)
    }

    pub fn is_limiting(&self) -> bool {
        self.limit.is_some()
    }

    pub fn count(&mut self, arrived: u32, lost: u32) {
        (self.arrived, self.lost) = (self.arrived + arrived, self.lost + lost);
    }

    /// Cuts the limit on queueing or heavy loss, and otherwise raises it. `sending` and `budget`
    /// are in bytes a second.
    pub fn review(
        &mut self,
        now: Duration,
        round_trip: Option<Duration>,
        sending: f32,
        budget: f32,
    ) {
        if now < self.next_review {
            return;
        }
        self.next_review = now + REVIEW;
        self.round_trips.retain(|&(at, _)| now < at + MEMORY);
        self.round_trips.extend(round_trip.map(|time| (now, time)));
        let least = self.round_trips.iter().map(|&(_, time)| time).min();
        let queueing = round_trip
            .zip(least)
            .is_some_and(|(time, least)| time > least + QUEUE);
        let counted = self.arrived + self.lost >= ENOUGH_SNAPSHOTS;
        let losing = counted && self.lost as f32 > (self.arrived + self.lost) as f32 * HEAVY_LOSS;
        if counted {
            (self.arrived, self.lost) = (0, 0);
        }

        if losing {
            self.recover_after = now + REVIEW * 5;
        }
        if now < self.hold_until {
            return;
        }
        if queueing || losing {
            self.limit = Some((self.limit().min(sending) * 0.7).max(FLOOR.min(budget / 2.0)));
            self.hold_until = now + REVIEW * 2 + round_trip.unwrap_or_default();
        } else if now >= self.recover_after {
            self.limit = (self.limit() < budget).then(|| self.limit() * 1.2);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit after each run of seconds, with this many of ten snapshots lost, and this round trip.
    fn limits<const N: usize>(runs: [(u32, u32, u64); N]) -> [f32; N] {
        let (mut link, mut now) = (Congestion::default(), Duration::ZERO);
        runs.map(|(seconds, lost, round_trip)| {
            for _ in 0..seconds * 4 {
                now += REVIEW;
                link.count(10 - lost, lost);
                link.review(
                    now,
                    Some(Duration::from_millis(round_trip)),
                    link.limit().min(100_000.0),
                    100_000.0,
                );
            }
            link.limit()
        })
    }

    #[test]
    fn light_loss_is_borne_and_heavy_loss_backs_off_until_it_ends() {
        let [light, heavy, after] = limits([(5, 1, 100), (5, 6, 100), (6, 0, 100)]);
        assert!(
            light == f32::MAX && heavy < 30_000.0 && after == f32::MAX,
            "{light} {heavy} {after}"
        );
    }

    #[test]
    fn a_longer_round_trip_backs_off_until_it_proves_to_be_the_route() {
        let [_, queue, route] = limits([(2, 0, 40), (2, 0, 300), (10, 0, 300)]);
        assert!(queue < 50_000.0 && route == f32::MAX, "{queue} {route}");
    }
}
