//! A client's acknowledgement of the snapshots that it has received.

use std::time::Duration;

use smallvec::SmallVec;

use super::bits::{BitReader, BitWriter, Decoded};
use super::snapshot::{Sequence, WINDOW};
use super::{id::ActorId, stamp::Stamp, view};
use crate::core::correction::Correction;

/// The most actors that one acknowledgement can ask to have resent without a baseline.
pub(crate) const MAX_MISSING: usize = 64;
/// The longest round trip or jitter that a client can report.
const MAX_DELAY: Duration = Duration::from_secs(2);

/// The newest snapshot or slice received, and a bit mask of the earlier ones received.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Window {
    pub newest: Sequence,
    /// Bit `n` stands for the snapshot `n` before the newest.
    received: u128,
}

impl Window {
    pub fn new(first: Sequence) -> Self {
        Self {
            newest: first,
            received: 1,
        }
    }

    /// A window with no gaps, which takes the fewest bits.
    pub fn full(newest: Sequence) -> Self {
        Self {
            newest,
            received: u128::MAX,
        }
    }

    /// Marks a snapshot as received. Returns false for a duplicate, or for a snapshot older than the window.
    pub fn insert(&mut self, sequence: Sequence) -> bool {
        let ahead = sequence.since(self.newest);
        if ahead > 0 {
            self.received = self.received.unbounded_shl(ahead as u32);
            self.newest = sequence;
        }
        let before = self.received;
        self.received |= self.bit(sequence);
        self.received != before
    }

    pub fn remove(&mut self, sequence: Sequence) {
        self.received &= !self.bit(sequence);
    }

    pub fn contains(&self, sequence: Sequence) -> bool {
        self.received & self.bit(sequence) != 0
    }

    /// Whether `sequence` and the `count` snapshots before it were all received.
    pub fn has_run(&self, sequence: Sequence, count: u16) -> bool {
        count < WINDOW && (0..=count).all(|n| self.contains(Sequence(sequence.0.wrapping_sub(n))))
    }

    /// The share lost of the last `count` snapshots, or of as many as the window holds.
    pub fn loss(&self, count: i32) -> f32 {
        let count = count.clamp(1, WINDOW.into()) as u32;
        1.0 - (self.received << (u128::BITS - count)).count_ones() as f32 / count as f32
    }

    pub(super) fn write(&self, out: &mut BitWriter) {
        out.bits(self.newest.0.into(), 16);
        for shift in (0..WINDOW).step_by(16) {
            let lost = !(self.received >> shift) as u16;
            if out.flag(lost != 0) {
                out.bits(lost.into(), 16);
            }
        }
    }

    pub(super) fn read(input: &mut BitReader) -> Decoded<Self> {
        let newest = Sequence(input.bits(16)? as u16);
        let mut received = u128::MAX;
        for shift in (0..WINDOW).step_by(16) {
            received ^= u128::from(input.option(|input| input.bits(16))?.unwrap_or(0)) << shift;
        }
        Ok(Self { newest, received })
    }

    fn bit(&self, sequence: Sequence) -> u128 {
        1u128.unbounded_shl(self.newest.since(sequence) as u32)
    }
}

/// A client's acknowledgement of snapshots, with its measurements of the link.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Ack {
    pub window: Window,
    /// The client's `ServerUpdateTick`, which tells which spawns it has.
    pub update_tick: u32,
    pub sent_at: Stamp,
    pub round_trip: Duration,
    pub jitter: Duration,
    /// A tighter tolerance than the server's, in millimetres.
    pub tolerance: Option<u16>,
    /// The client's default correction, which decides what the server sends it between send ticks.
    pub correction: Correction,
    /// Actors whose records named a baseline that the client does not have.
    pub missing: SmallVec<[ActorId; 4]>,
}

impl Ack {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = BitWriter::default();
        out.flag(false);
        out.flag(false);
        self.window.write(&mut out);
        out.bits(self.update_tick, 32);
        out.bits(self.sent_at.0.into(), 16);
        for delay in [self.round_trip, self.jitter] {
            out.number(delay.min(MAX_DELAY).as_millis() as u32, 6);
        }
        out.flag(self.tolerance.is_some());
        self.tolerance.inspect(|&mm| out.number(mm.into(), 4));
        out.bits(view::code(self.correction).into(), 2);
        out.number(self.missing.len() as u32, 0);
        self.missing.iter().for_each(|id| id.write(&mut out));
        out.to_bytes()
    }

    pub(super) fn read(input: &mut BitReader) -> Decoded<Self> {
        let delay = |input: &mut BitReader| {
            let millis = input.number_to(6, MAX_DELAY.as_millis() as u32)?;
            Ok(Duration::from_millis(millis.into()))
        };
        Ok(Self {
            window: Window::read(input)?,
            update_tick: input.bits(32)?,
            sent_at: Stamp(input.bits(16)? as u16),
            round_trip: delay(input)?,
            jitter: delay(input)?,
            tolerance: input.option(|input| Ok(input.number_to(4, u16::MAX.into())? as u16))?,
            correction: view::read_correction(input)?,
            missing: (0..input.number_to(0, MAX_MISSING as u32)?)
                .map(|_| ActorId::read(input))
                .collect::<Decoded<_>>()?,
        })
    }
}
