//! One direction of a simulated connection. No ECS and no clock: time is an argument.

use std::{mem, time::Duration};

use bevy_replicon::{bytes::Bytes, prelude::Channel};
use fastrand::Rng;

use super::link::{Link, Traffic};
use crate::actor::replication::protocol::{DATAGRAM, DATAGRAM_OVERHEAD, MESSAGE_OVERHEAD};

/// How long a transport waits before it repeats reliable data.
const RESEND_AFTER: Duration = Duration::from_millis(300);

/// A channel's index and a message on it.
pub(crate) type Addressed = (usize, Bytes);

/// Messages of one channel that are delivered or lost together: a datagram's worth, or one message
/// sliced over several datagrams.
struct Packet {
    channel: usize,
    kind: Channel,
    messages: Vec<Bytes>,
    payload: usize,
}

/// When a packet arrives or, if it was lost, when it is sent again.
enum Fate {
    Arrives(Duration),
    IsResent(Duration),
}

/// A one-way queue that delays, drops and reorders packets as a [`Link`] says.
pub(crate) struct Pipe {
    rng: Rng,
    /// The packets that have yet to be delivered, in the order sent.
    in_flight: Vec<(Packet, Fate)>,
}

impl Pipe {
    pub(super) fn new(rng: Rng) -> Self {
        Self {
            rng,
            in_flight: Vec::new(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Sends one frame's messages, and adds their cost to `traffic`.
    pub(super) fn send(
        &mut self,
        now: Duration,
        link: Link,
        channels: &[Channel],
        messages: Vec<Addressed>,
        traffic: &mut Traffic,
    ) {
        for packet in pack(channels, messages) {
            let fate = self.transmit(&packet, now, link, link.loss, traffic);
            if matches!(fate, Fate::Arrives(_)) || packet.kind != Channel::Unreliable {
                self.in_flight.push((packet, fate));
            }
        }
    }

    /// Takes what has arrived by `now`, in the order of arrival. Repeats of lost reliable data
    /// are added to `traffic`.
    pub(super) fn receive(
        &mut self,
        now: Duration,
        link: Link,
        traffic: &mut Traffic,
    ) -> Vec<Addressed> {
        let mut held_up = Vec::new();
        let mut arrived = Vec::new();
        for (packet, mut fate) in mem::take(&mut self.in_flight) {
            if let Fate::IsResent(at) = fate
                && at <= now
            {
                // A resent packet is lost only on a dead link, so that each loss causes one stall of known length.
                fate = self.transmit(&packet, at, link, link.loss.floor(), traffic);
            }
            let ordered = packet.kind == Channel::Ordered;
            match fate {
                Fate::Arrives(at) if at <= now && !held_up.contains(&packet.channel) => {
                    // The sort below is stable, so equal keys keep the order sent.
                    arrived.push((if ordered { Duration::ZERO } else { at }, packet));
                }
                _ => {
                    if ordered && !held_up.contains(&packet.channel) {
                        held_up.push(packet.channel);
                    }
                    self.in_flight.push((packet, fate));
                }
            }
        }
        arrived.sort_by_key(|&(at, _)| at);
        arrived
            .into_iter()
            .flat_map(|(_, packet)| {
                let channel = packet.channel;
                packet.messages.into_iter().map(move |m| (channel, m))
            })
            .collect()
    }

    fn transmit(
        &mut self,
        packet: &Packet,
        now: Duration,
        link: Link,
        loss: f32,
        traffic: &mut Traffic,
    ) -> Fate {
        let datagrams = packet.payload.div_ceil(DATAGRAM).max(1);
        let (mut lost, mut slowest) = (0, 0.0_f64);
        for _ in 0..datagrams {
            lost += u64::from(self.rng.f32() < loss);
            slowest = slowest.max(self.rng.f64());
        }
        let headers = datagrams * DATAGRAM_OVERHEAD + packet.messages.len() * MESSAGE_OVERHEAD;
        *traffic += Traffic {
            bytes: (packet.payload + headers) as u64,
            datagrams: datagrams as u64,
            lost,
        };
        if lost > 0 {
            return Fate::IsResent(now + RESEND_AFTER);
        }
        let delay = link.delay.saturating_add(link.jitter.mul_f64(slowest));
        Fate::Arrives(now.saturating_add(delay))
    }
}

fn pack(channels: &[Channel], mut messages: Vec<Addressed>) -> Vec<Packet> {
    messages.sort_by_key(|&(channel, _)| channel);
    let mut packets: Vec<Packet> = Vec::new();
    for (channel, message) in messages {
        match packets.last_mut() {
            Some(open) if open.channel == channel && open.payload + message.len() <= DATAGRAM => {
                open.payload += message.len();
                open.messages.push(message);
            }
            _ => packets.push(Packet {
                channel,
                kind: channels[channel],
                payload: message.len(),
                messages: vec![message],
            }),
        }
    }
    packets
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHANNELS: [Channel; 3] = [Channel::Unreliable, Channel::Ordered, Channel::Unordered];
    const UNRELIABLE: usize = 0;
    const ORDERED: usize = 1;
    const UNORDERED: usize = 2;

    struct Wire {
        pipe: Pipe,
        link: Link,
        traffic: Traffic,
    }

    impl Wire {
        fn new(link: Link) -> Self {
            Self {
                pipe: Pipe::new(Rng::with_seed(1)),
                link,
                traffic: Traffic::default(),
            }
        }

        /// Sends messages of the given channels and lengths.
        fn send(&mut self, millis: u64, messages: &[(usize, usize)]) {
            let messages = messages
                .iter()
                .map(|&(channel, length)| (channel, vec![0; length].into()))
                .collect();
            let now = Duration::from_millis(millis);
            self.pipe
                .send(now, self.link, &CHANNELS, messages, &mut self.traffic);
        }

        /// The lengths of the messages that arrive.
        fn receive(&mut self, millis: u64) -> Vec<usize> {
            let now = Duration::from_millis(millis);
            let arrived = self.pipe.receive(now, self.link, &mut self.traffic);
            arrived.iter().map(|(_, message)| message.len()).collect()
        }
    }

    #[test]
    fn messages_share_a_datagram_only_within_a_channel_and_while_they_fit() {
        let mut wire = Wire::new(Link::PERFECT);

        wire.send(
            0,
            &[
                (UNRELIABLE, 600),
                (ORDERED, 10),
                (UNRELIABLE, 600),
                (UNRELIABLE, 1),
            ],
        );

        assert_eq!(wire.traffic.datagrams, 3);
        assert_eq!(wire.traffic.bytes, 1211 + 3 * 55 + 4);
    }

    #[test]
    fn a_long_message_is_sliced_and_arrives_whole() {
        let mut wire = Wire::new(Link::PERFECT);

        wire.send(0, &[(ORDERED, 2500)]);

        assert_eq!(wire.traffic.datagrams, 3);
        assert_eq!(wire.receive(0), [2500]);
    }

    #[test]
    fn a_message_arrives_within_the_delay_and_jitter() {
        let mut wire = Wire::new(Link {
            loss: 0.0,
            ..Link::TYPICAL
        });

        wire.send(0, &[(UNRELIABLE, 1)]);

        assert!(wire.receive(44).is_empty());
        assert_eq!(wire.receive(55), [1]);
    }

    #[test]
    fn a_bad_link_loses_and_reorders_only_what_may_be() {
        let arrivals = |channel| {
            let mut wire = Wire::new(Link::BAD);
            let mut arrived = Vec::new();
            for frame in 0..1100 {
                if frame < 1000 {
                    wire.send(frame as u64 * 16, &[(channel, frame)]);
                }
                arrived.extend(wire.receive(frame as u64 * 16));
            }
            arrived
        };

        let unreliable = arrivals(UNRELIABLE);
        assert!((860..940).contains(&unreliable.len()));
        assert!(!unreliable.is_sorted());
        let unordered = arrivals(UNORDERED);
        assert_eq!(unordered.len(), 1000);
        assert!(!unordered.is_sorted());
        assert!(arrivals(ORDERED).into_iter().eq(0..1000));
    }

    #[test]
    fn a_lost_datagram_holds_up_its_ordered_channel_and_no_other() {
        let mut wire = Wire::new(Link::DEAD);
        wire.send(0, &[(ORDERED, 1), (UNRELIABLE, 2)]);
        wire.link = Link::PERFECT;
        wire.send(10, &[(ORDERED, 3), (UNRELIABLE, 4)]);

        assert_eq!(wire.receive(299), [4]);
        assert_eq!(wire.receive(300), [1, 3]);
    }

    #[test]
    fn reliable_data_outlasts_a_dead_link() {
        let mut wire = Wire::new(Link::DEAD);
        wire.send(0, &[(ORDERED, 1)]);
        assert!((0..100).all(|frame| wire.receive(frame * 10).is_empty()));

        wire.link = Link::PERFECT;

        assert_eq!(wire.receive(1200), [1]);
    }
}
