//! Timestamps for measuring round trips.

use std::time::Duration;

/// A reading of a client's own clock, in quarters of a millisecond. It wraps every 16 seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp(pub u16);

impl Stamp {
    pub const UNIT: Duration = Duration::from_micros(250);

    /// A duration in whole units, wrapping.
    pub fn units(time: Duration) -> u32 {
        ((time + Self::UNIT / 2).as_micros() / Self::UNIT.as_micros()) as u32
    }

    pub fn at(time: Duration) -> Self {
        Self(Self::units(time) as u16)
    }

    pub fn after(self, delay: Duration) -> Self {
        Self(self.0.wrapping_add(Self::at(delay).0))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Self::UNIT * (self.0.wrapping_sub(earlier.0) as i16).max(0) as u32
    }
}
