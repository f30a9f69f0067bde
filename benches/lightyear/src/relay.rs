//! A link, one way. lightyear packs and resends by itself, so only datagrams pass here.

use std::{collections::BTreeMap, time::Duration};

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender, unbounded};
use fastrand::Rng;
use lightyear::crossbeam::CrossbeamIo;

use crate::link::{Link, Traffic};

/// IP, UDP and netcode. The other contenders pay 55, for a packet header that lightyear writes itself.
const HEADER_BYTES: usize = 46;

/// What one peer has sent, on its way to the other.
pub struct Relay {
    link: Link,
    sent: Receiver<Bytes>,
    arrived: Sender<Bytes>,
    /// By time of arrival, and then in the order sent.
    in_flight: BTreeMap<(Duration, u64), Bytes>,
    rng: Rng,
    pub traffic: Traffic,
}

/// Two ends of a connection, each with the relay for what it sends.
pub fn connection(link: Link, seed: u64) -> [(CrossbeamIo, Relay); 2] {
    let mut rng = Rng::with_seed(seed);
    let mut end = |inbox, arrived| {
        let (outbox, sent) = unbounded();
        let relay = Relay {
            link,
            sent,
            arrived,
            in_flight: BTreeMap::new(),
            rng: rng.fork(),
            traffic: Traffic::default(),
        };
        (CrossbeamIo::new(outbox, inbox), relay)
    };
    let (to_first, first_inbox) = unbounded();
    let (to_second, second_inbox) = unbounded();
    [end(first_inbox, to_second), end(second_inbox, to_first)]
}

impl Relay {
    /// Puts on the link what was sent in the frame at `now`.
    pub fn send(&mut self, now: Duration) {
        for datagram in self.sent.try_iter() {
            let lost = self.rng.f32() < self.link.loss;
            let arrival = now + self.link.delay + self.link.jitter.mul_f64(self.rng.f64());
            self.traffic += Traffic {
                bytes: (datagram.len() + HEADER_BYTES) as u64,
                datagrams: 1,
                lost: lost.into(),
            };
            if !lost {
                self.in_flight
                    .insert((arrival, self.traffic.datagrams), datagram);
            }
        }
    }

    /// Hands over what has arrived by `now`.
    pub fn deliver(&mut self, now: Duration) {
        while let Some(next) = self.in_flight.first_entry()
            && next.key().0 <= now
        {
            self.arrived.send(next.remove()).unwrap();
        }
    }
}
