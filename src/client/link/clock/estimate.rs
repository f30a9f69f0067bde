//! Finds the server's time from timed round trips.
//!
//! Queues only ever add delay, so the fastest recent trip in each direction is closest to the true
//! latency. That latency is assumed to be the same in both directions.

use std::{collections::VecDeque, time::Duration};

const WINDOW: Duration = Duration::from_secs(2);
const SAMPLES: std::ops::RangeInclusive<usize> = 12..=128;
/// How far a sample may contradict the estimate, in seconds, due to rounding and frame timing.
const SLACK: f64 = 0.005;

/// One round trip. Each leg is in seconds and spans both clocks, so it includes their offset.
#[derive(Debug, Clone, Copy)]
struct Sample {
    at: Duration,
    down: f64,
    up: f64,
}

/// The estimated clock offset, round trip and jitter.
#[derive(Debug, Default)]
pub(crate) struct Estimate {
    samples: VecDeque<Sample>,
    /// The server's time minus ours, in seconds.
    offset: Option<f64>,
    trips: u32,
    round_trip: f64,
    jitter: f64,
}

impl Estimate {
    /// Takes a snapshot that left at `server_time` seconds, and arrived at `now` on our clock.
    pub fn observe(&mut self, now: Duration, server_time: f64, round_trip: Option<Duration>) {
        let down = now.as_secs_f64() - server_time;
        let Some(round_trip) = round_trip.map(|time| time.as_secs_f64()) else {
            // Without a round trip, the sample can only show that the estimate is far off.
            if self
                .offset
                .is_none_or(|offset| !(-SLACK..1.0).contains(&(down + offset)))
            {
                self.samples.clear();
                self.offset = Some(self.round_trip.min(1.0) / 2.0 - down);
            }
            return;
        };
        let up = round_trip - down;
        // No message arrives before it leaves. If one seems to, a clock has stalled or jumped.
        if self
            .offset
            .is_some_and(|offset| down + offset < -SLACK || up - offset < -SLACK)
        {
            self.samples.clear();
        }
        let since_last = self
            .samples
            .back()
            .map_or(0.0, |last| (now - last.at).as_secs_f64());
        self.samples.push_back(Sample { at: now, down, up });
        while self.samples.len() > *SAMPLES.end()
            || self.samples.len() > *SAMPLES.start() && now - self.samples[0].at > WINDOW
        {
            self.samples.pop_front();
        }
        let least = |leg: fn(&Sample) -> f64| self.samples.iter().map(leg).fold(f64::MAX, f64::min);
        self.offset = Some((least(|s| s.up) - least(|s| s.down)) / 2.0);

        self.trips = self.trips.saturating_add(1);
        let weight = (1.0 / f64::from(self.trips)).max(since_last.clamp(0.08, 0.5));
        self.round_trip += (round_trip - self.round_trip) * weight;
        self.jitter += ((round_trip - self.round_trip).abs() - self.jitter) * weight;
    }

    /// The server's time at `now` on our clock, in seconds.
    pub fn server_time(&self, now: Duration) -> Option<f64> {
        Some(now.as_secs_f64() + self.offset?)
    }

    /// Whether there are enough samples to slew to the estimate, rather than jump to it.
    pub fn is_settled(&self) -> bool {
        self.trips >= 4
    }

    pub fn round_trip(&self) -> Duration {
        Duration::from_secs_f64(self.round_trip)
    }

    pub fn jitter(&self) -> Duration {
        Duration::from_secs_f64(self.jitter)
    }

    /// The seconds within which nine in ten recent snapshots arrived.
    pub fn p90_down(&self) -> f64 {
        self.ninth_decile(|sample, offset| sample.down + offset)
    }

    /// The seconds within which nine in ten recent acknowledgements arrived.
    pub fn p90_up(&self) -> f64 {
        self.ninth_decile(|sample, offset| sample.up - offset)
    }

    fn ninth_decile(&self, leg: fn(&Sample, f64) -> f64) -> f64 {
        let offset = self.offset.unwrap_or(0.0);
        let mut legs: Vec<_> = self
            .samples
            .iter()
            .map(|sample| leg(sample, offset))
            .collect();
        legs.sort_unstable_by(f64::total_cmp);
        legs.get(legs.len() * 9 / 10)
            .map_or(0.0, |leg| leg.max(0.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds a second of trips of 50 ms each way, some of them held up on the way down.
    fn feed(estimate: &mut Estimate, from: u64, offset: f64) -> Duration {
        let mut now = Duration::ZERO;
        for i in 0..20 {
            let queued = (i % 3) * 20;
            let sent = Duration::from_millis(from + i * 50);
            now = sent + Duration::from_millis(50 + queued);
            estimate.observe(
                now,
                sent.as_secs_f64() + offset,
                Some(Duration::from_millis(100 + queued)),
            );
        }
        now
    }

    #[test]
    fn queueing_does_not_move_the_estimate() {
        let mut estimate = Estimate::default();
        let now = feed(&mut estimate, 0, 500.0);
        assert!((estimate.server_time(now).unwrap() - now.as_secs_f64() - 500.0).abs() < 1e-6);
        assert!((estimate.p90_down() - 0.09).abs() < 1e-6);
    }

    #[test]
    fn a_stalled_server_is_noticed_at_once() {
        let mut estimate = Estimate::default();
        feed(&mut estimate, 0, 500.0);
        let now = feed(&mut estimate, 1000, 499.0);
        assert!((estimate.server_time(now).unwrap() - now.as_secs_f64() - 499.0).abs() < 1e-6);
    }
}
