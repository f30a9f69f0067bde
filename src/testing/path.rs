//! One direction of a simulated network path. No ECS and no clock: time is an argument.

use std::time::Duration;

use fastrand::Rng;

use super::link::{Bottleneck, Link, Traffic};

/// The bytes of IPv4's and UDP's headers.
pub(super) const UDP_HEADERS: usize = 28;

/// What a path is like at the moment.
#[derive(Debug, Clone, Copy)]
pub(super) struct Route {
    pub link: Link,
    pub bottleneck: Option<Bottleneck>,
}

#[derive(Debug)]
pub(super) struct Datagram {
    /// The bytes on the wire, with all headers.
    pub size: usize,
    pub payload: Vec<u8>,
    /// Whether only the transport reads it.
    pub is_overhead: bool,
}

/// Queues, delays, drops and reorders datagrams as a [`Route`] says.
#[derive(Debug)]
pub(super) struct Path {
    /// One for messages and one for overhead, so that the transport's chatter does not change which messages are lost.
    rngs: [Rng; 2],
    /// When the bottleneck's queue will be empty.
    free_at: Duration,
    flying: Vec<(Duration, Datagram)>,
}

impl Path {
    pub fn new(rng: Rng) -> Self {
        let other = Rng::with_seed(!rng.get_seed());
        Self {
            rngs: [rng, other],
            free_at: Duration::ZERO,
            flying: Vec::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.flying.is_empty()
    }

    /// Sends a datagram, and adds it to `traffic`.
    pub fn send(&mut self, now: Duration, route: Route, datagram: Datagram, traffic: &mut Traffic) {
        let (link, rng) = (
            route.link,
            &mut self.rngs[usize::from(datagram.is_overhead)],
        );
        let (is_lost, jitter) = (rng.f32() < link.loss, link.jitter.mul_f64(rng.f64()));
        let leaves = self.queue(now, route, datagram.size).filter(|_| !is_lost);
        *traffic += Traffic {
            bytes: datagram.size as u64,
            datagrams: 1,
            lost: leaves.is_none().into(),
        };
        let arrives = leaves.map(|at| at.saturating_add(link.delay).saturating_add(jitter));
        self.flying.extend(arrives.map(|at| (at, datagram)));
    }

    /// When a datagram has passed the bottleneck, unless the queue is too long to take it.
    fn queue(&mut self, now: Duration, route: Route, size: usize) -> Option<Duration> {
        let Some(Bottleneck {
            kbit_per_second,
            queue,
        }) = route.bottleneck
        else {
            return Some(now);
        };
        let takes = Duration::try_from_secs_f32(size as f32 * 8e-3 / kbit_per_second).ok()?;
        let leaves = self.free_at.max(now).saturating_add(takes);
        let fits = self.free_at <= now || leaves - now <= queue;
        fits.then(|| {
            self.free_at = leaves;
            leaves
        })
    }

    /// Takes what has arrived by `now`, in the order of arrival.
    pub fn arrivals(&mut self, now: Duration) -> impl Iterator<Item = Datagram> {
        self.flying.sort_by_key(|&(at, _)| at);
        let due = self.flying.partition_point(|&(at, _)| at <= now);
        self.flying.drain(..due).map(|(_, datagram)| datagram)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends a datagram of 1,000 bytes every `gap` ms. Returns each one's number and delay in ms, in order of arrival.
    fn trips(link: Link, bottleneck: Option<Bottleneck>, gap: u64) -> Vec<(u64, u64)> {
        let (mut path, mut trips) = (Path::new(Rng::with_seed(1)), Vec::new());
        for millis in 0..1000 * gap + 1000 {
            let (now, number) = (Duration::from_millis(millis), millis / gap);
            if millis % gap == 0 && number < 1000 {
                let datagram = Datagram {
                    size: 1000,
                    payload: number.to_le_bytes().into(),
                    is_overhead: false,
                };
                path.send(
                    now,
                    Route { link, bottleneck },
                    datagram,
                    &mut Traffic::default(),
                );
            }
            let numbers = path
                .arrivals(now)
                .map(|own| u64::from_le_bytes(own.payload.try_into().unwrap()));
            trips.extend(numbers.map(|number| (number, millis - number * gap)));
        }
        trips
    }

    #[test]
    fn a_bad_link_delays_loses_and_reorders() {
        let trips = trips(Link::BAD, None, 16);
        assert!((860..940).contains(&trips.len()));
        assert!(!trips.is_sorted());
        assert!(trips.iter().all(|(_, delay)| (105..=145).contains(delay)));
    }

    #[test]
    fn a_bottleneck_queues_until_it_is_full_and_then_drops() {
        let narrow = Bottleneck {
            kbit_per_second: 400.0,
            queue: Duration::from_millis(300),
        };
        let trips = trips(Link::PERFECT, Some(narrow), 10);
        assert!((510..520).contains(&trips.len()), "{}", trips.len());
        assert!(
            trips[100..]
                .iter()
                .all(|(_, delay)| (280..=301).contains(delay))
        );
    }
}
