//! A simulated connection: renet itself at both ends, with a [`Path`] each way in place of netcode's sockets.

use std::time::Duration;

use bevy_replicon::{bytes::Bytes, prelude::*};
use fastrand::Rng;
use renet::{ChannelConfig, ConnectionConfig, RenetClient, SendType};

use super::link::{Direction, Traffic};
use super::path::{Datagram, Path, Route, UDP_HEADERS};
use crate::{actor::replication::protocol::FRAME, transport::pacer::Pacer};

/// A channel's index and a message on it.
pub(super) type Addressed = (usize, Bytes);

/// Netcode's prefix and signature. Its sequence number adds a byte or more.
const NETCODE_HEADERS: usize = 17;
/// Netcode sends a keep-alive, with this many bytes of payload, after this long a silence.
const KEEP_ALIVE: (usize, Duration) = (8, Duration::from_millis(250));
/// The first byte of renet's acknowledgements.
const ACKNOWLEDGEMENT: u8 = 4;
const RESEND_AFTER: Duration = Duration::from_millis(300);

/// The most bytes that a transport holds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Capacity {
    frame: usize,
    channel: usize,
    socket: usize,
}

impl Capacity {
    /// The defaults of renet, and of a socket on Linux.
    pub const RENET: Self = Self {
        frame: FRAME,
        channel: 5 << 20,
        socket: 212_992,
    };
    /// For use in front of a real transport, which has limits of its own.
    pub const UNLIMITED: Self = Self {
        frame: usize::MAX / 2,
        channel: usize::MAX / 2,
        socket: usize::MAX,
    };
}

/// One end of the connection, and the path that leads away from it.
struct End {
    renet: RenetClient,
    path: Path,
    /// How many channels it receives on.
    channels: u8,
    clock: Duration,
    sent_at: Duration,
    sequence: u64,
}

impl End {
    fn transmit(&mut self, now: Duration, route: Route, payload: Vec<u8>, traffic: &mut Traffic) {
        let sequence_bytes = self.sequence.max(1).ilog(256) as usize + 1;
        let headers = UDP_HEADERS + NETCODE_HEADERS + sequence_bytes;
        let datagram = Datagram {
            size: headers
                + if payload.is_empty() {
                    KEEP_ALIVE.0
                } else {
                    payload.len()
                },
            is_overhead: payload.first().is_none_or(|&kind| kind == ACKNOWLEDGEMENT),
            payload,
        };
        self.path.send(now, route, datagram, traffic);
        (self.sequence, self.sent_at) = (self.sequence + 1, now);
    }

    fn keep_time(&mut self, now: Duration) {
        self.renet.update(now.saturating_sub(self.clock));
        self.clock = now;
    }
}

pub(super) struct Wire {
    server: End,
    client: End,
    socket: usize,
}

impl Wire {
    /// Takes the server's channels, and the client's.
    pub fn new(
        [server, client]: [&RepliconChannels; 2],
        capacity: Capacity,
        now: Duration,
        rng: &mut Rng,
    ) -> Self {
        let mut end = |sends: &[Channel], receives: &[Channel]| {
            // Renet's connection is the same at both ends, and always sends on the client's channels.
            let mut renet = RenetClient::new(ConnectionConfig {
                available_bytes_per_tick: capacity.frame as u64,
                client_channels_config: configs(sends, capacity),
                server_channels_config: configs(receives, capacity),
            });
            renet.set_connected();
            End {
                renet,
                path: Path::new(rng.fork()),
                channels: receives.len() as u8,
                clock: now,
                sent_at: now,
                sequence: 0,
            }
        };
        Self {
            server: end(server.server_channels(), server.client_channels()),
            client: end(client.client_channels(), client.server_channels()),
            socket: capacity.socket,
        }
    }

    /// Whether renet has given up at either end, as it does when a reliable channel is full.
    pub fn is_broken(&self) -> bool {
        self.server.renet.is_disconnected() || self.client.renet.is_disconnected()
    }

    /// Whether nothing is on its way to the client.
    pub fn has_delivered_all(&self) -> bool {
        self.server.path.is_empty()
    }

    /// Ends a frame of the sender. Renet sends the `messages`, and whatever else it has, only if it `may_send`.
    pub fn send(
        &mut self,
        (direction, route): (Direction, Route),
        now: Duration,
        messages: Vec<Addressed>,
        may_send: bool,
        traffic: &mut Traffic,
    ) {
        let (from, _) = self.ends(direction);
        from.keep_time(now);
        if now >= from.sent_at + KEEP_ALIVE.1 {
            from.transmit(now, route, Vec::new(), traffic);
        }
        for (channel, message) in messages {
            from.renet.send_message(channel as u8, message);
        }
        if may_send {
            for packet in from.renet.get_packets_to_send() {
                from.transmit(now, route, packet, traffic);
            }
        }
    }

    /// Begins a frame of the receiver, and returns its messages. Datagrams that did not fit in its socket since its last
    /// frame are added to `traffic` as lost.
    pub fn receive(
        &mut self,
        direction: Direction,
        now: Duration,
        traffic: &mut Traffic,
    ) -> Vec<Addressed> {
        let mut room = self.socket;
        let (from, to) = self.ends(direction);
        to.keep_time(now);
        for datagram in from.path.arrivals(now) {
            traffic.lost += u64::from(room == 0);
            if room > 0 && !datagram.payload.is_empty() {
                to.renet.process_packet(&datagram.payload);
            }
            room = room.saturating_sub(in_socket(datagram.size));
        }
        let mut messages = Vec::new();
        for channel in 0..to.channels {
            let received = std::iter::from_fn(|| to.renet.receive_message(channel));
            messages.extend(received.map(|message| (channel.into(), message)));
        }
        messages
    }

    /// The sender and the receiver.
    fn ends(&mut self, direction: Direction) -> (&mut End, &mut End) {
        match direction {
            Direction::Down => (&mut self.server, &mut self.client),
            Direction::Up => (&mut self.client, &mut self.server),
        }
    }
}

/// Tells a [`Pacer`] of a frame's messages, which are on these `channels`.
pub(super) fn note_queued(pacer: &mut Pacer, channels: &[Channel], messages: &[Addressed]) {
    for (channel, message) in messages {
        pacer.note_queued(channels[*channel], message.len());
    }
}

pub(super) fn note_received(
    pacer: &mut Pacer,
    channels: &[Channel],
    messages: &[Addressed],
    now: Duration,
) {
    for (channel, _) in messages {
        pacer.note_received(channels[*channel], now);
    }
}

/// The bytes of a socket's buffer that Linux charges for a datagram.
fn in_socket(size: usize) -> usize {
    match size {
        ..=225 => 832,
        226..=673 => 1280,
        _ => 2304,
    }
}

fn configs(channels: &[Channel], capacity: Capacity) -> Vec<ChannelConfig> {
    let resend_time = RESEND_AFTER;
    let config = |(channel_id, channel): (u8, &Channel)| ChannelConfig {
        channel_id,
        max_memory_usage_bytes: capacity.channel,
        send_type: match channel {
            Channel::Unreliable => SendType::Unreliable,
            Channel::Unordered => SendType::ReliableUnordered { resend_time },
            Channel::Ordered => SendType::ReliableOrdered { resend_time },
        },
    };
    (0..=u8::MAX).zip(channels).map(config).collect()
}
