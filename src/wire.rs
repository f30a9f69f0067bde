//! Bits in, bits out. Nothing here knows the ECS or reads a clock.

pub(crate) mod ack;
pub(crate) mod bits;
pub(crate) mod codec;
pub(crate) mod inputs;
pub(crate) mod quantize;
pub(crate) mod record;
pub(crate) mod slots;
pub(crate) mod snapshot;
pub(crate) mod state;
pub(crate) mod view;

/// Part of replicon's protocol hash, so that peers which would misread each other never connect.
pub(crate) const VERSION: u32 = 1;

/// A message that ends early, or holds what no encoder writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed actor message")]
pub(crate) struct Malformed;

pub(crate) type Decoded<T> = Result<T, Malformed>;

/// The small number by which records name an actor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ActorId(pub u32);

impl ActorId {
    /// How many ids there are.
    pub const LIMIT: u32 = 1 << 20;

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn write(self, out: &mut bits::BitWriter) {
        out.number(self.0, 7);
    }

    pub fn read(input: &mut bits::BitReader) -> Decoded<Self> {
        input.number_to(7, Self::LIMIT - 1).map(Self)
    }
}

/// A reading of a client's own clock, in quarters of a millisecond. It wraps every 16 seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Stamp(pub u16);

impl Stamp {
    pub const UNIT: std::time::Duration = std::time::Duration::from_micros(250);

    /// A duration in whole units, wrapping.
    pub fn units(time: std::time::Duration) -> u32 {
        ((time + Self::UNIT / 2).as_micros() / Self::UNIT.as_micros()) as u32
    }

    pub fn at(time: std::time::Duration) -> Self {
        Self(Self::units(time) as u16)
    }

    pub fn after(self, delay: std::time::Duration) -> Self {
        Self(self.0.wrapping_add(Self::at(delay).0))
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> std::time::Duration {
        Self::UNIT * (self.0.wrapping_sub(earlier.0) as i16).max(0) as u32
    }
}

#[cfg(test)]
mod tests;
