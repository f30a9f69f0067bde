//! The part of a snapshot's header that gives the speed of the world's time, around a pause or a change of speed.

use super::bits::{BitReader, BitWriter, Decoded};
use crate::core::time::clock::Tick;

/// The most bytes that a [`Pace`] takes.
pub(crate) const MAX_PACE_BYTES: usize = 13;

/// A speed of the world's time, in thousandths. Zero is a pause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Speed(u16);

impl Speed {
    pub fn new(speed: f32) -> Self {
        Self(((speed * 1000.0).round() as u16).max((speed > 0.0).into()))
    }

    pub fn get(self) -> f32 {
        f32::from(self.0) / 1000.0
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Pace {
    pub speed: Speed,
    /// How far the world's time has fallen behind a clock at full speed, in the units of a `Stamp`. It
    /// counts from the start of the current period of altered speed, and wraps.
    pub skew: u32,
    /// Flips with each new period of altered speed, so that a client knows that `skew` has restarted.
    pub spell: bool,
    /// The next scheduled change.
    pub next: Option<(Tick, Speed)>,
}

impl Pace {
    pub(super) fn write(&self, out: &mut BitWriter) {
        out.bits(self.speed.0.into(), 16);
        out.bits(self.skew, 32);
        out.flag(self.spell);
        if let (true, Some((tick, speed))) = (out.flag(self.next.is_some()), self.next) {
            out.bits(tick.get(), 32);
            out.bits(speed.0.into(), 16);
        }
    }

    pub(super) fn read(input: &mut BitReader) -> Decoded<Self> {
        let speed = |input: &mut BitReader| Ok(Speed(input.bits(16)? as u16));
        Ok(Self {
            speed: speed(input)?,
            skew: input.bits(32)?,
            spell: input.flag()?,
            next: input.option(|input| Ok((Tick::new(input.bits(32)?), speed(input)?)))?,
        })
    }
}
