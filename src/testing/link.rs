//! The quality of a simulated link, and totals of the traffic over it.

use std::{
    ops::{AddAssign, Sub},
    time::Duration,
};

/// The quality of a network path, one way.
///
/// Whole datagrams are delayed and lost, and jitter may reorder them. The transport repeats reliable messages until they
/// get through.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Link {
    /// The least time that a datagram takes.
    pub delay: Duration,
    /// The most that is added to the delay, drawn evenly for each datagram.
    pub jitter: Duration,
    /// The share of datagrams lost, from 0 to 1.
    pub loss: f32,
}

impl Link {
    /// No delay and no loss.
    pub const PERFECT: Self = Self::from_millis(0, 0, 0.0);
    /// 45 to 55 ms, and 2% loss.
    pub const TYPICAL: Self = Self::from_millis(45, 10, 0.02);
    /// 105 to 145 ms, and 10% loss.
    pub const BAD: Self = Self::from_millis(105, 40, 0.1);
    /// Loses everything. Reliable data is kept, and gets through once the link is back.
    pub const DEAD: Self = Self::from_millis(0, 0, 1.0);

    const fn from_millis(delay: u64, jitter: u64, loss: f32) -> Self {
        Self {
            delay: Duration::from_millis(delay),
            jitter: Duration::from_millis(jitter),
            loss,
        }
    }
}

/// The narrowest part of a path, such as a slow line to a house.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bottleneck {
    /// The most that it carries, headers included.
    pub kbit_per_second: f32,
    /// The longest that a datagram waits in its queue. One that would wait longer is lost.
    pub queue: Duration,
}

/// Which way a message travels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Direction {
    /// From the server to a client.
    Down,
    /// From a client to the server.
    Up,
}

/// Running totals of what was put on a link in one direction.
///
/// Subtract an earlier reading to get the traffic of a period.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Traffic {
    /// Bytes sent, with the headers of IPv4, UDP, netcode and renet, and with their acknowledgements and repeats.
    pub bytes: u64,
    /// Datagrams sent, the lost ones included.
    pub datagrams: u64,
    /// Datagrams lost on the way, or in a simulated socket that was full.
    pub lost: u64,
}

impl Traffic {
    /// The bandwidth used, if this is the traffic of `period`.
    pub fn kbit_per_second(self, period: Duration) -> f64 {
        self.bytes as f64 * 8e-3 / period.as_secs_f64()
    }
}

impl AddAssign for Traffic {
    fn add_assign(&mut self, more: Self) {
        self.bytes += more.bytes;
        self.datagrams += more.datagrams;
        self.lost += more.lost;
    }
}

impl Sub for Traffic {
    type Output = Self;

    fn sub(self, earlier: Self) -> Self {
        Self {
            bytes: self.bytes.saturating_sub(earlier.bytes),
            datagrams: self.datagrams.saturating_sub(earlier.datagrams),
            lost: self.lost.saturating_sub(earlier.lost),
        }
    }
}
