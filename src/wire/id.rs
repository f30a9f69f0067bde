//! The number by which the wire names an actor.

use super::bits::{BitReader, BitWriter, Decoded};

/// The small number by which records name an actor.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ActorId(pub u32);

impl ActorId {
    /// How many ids there are.
    pub const LIMIT: u32 = 1 << 20;

    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn write(self, out: &mut BitWriter) {
        out.number(self.0, 7);
    }

    pub fn read(input: &mut BitReader) -> Decoded<Self> {
        input.number_to(7, Self::LIMIT - 1).map(Self)
    }
}
