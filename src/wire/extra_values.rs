//! A small map of encoded values, each under the key that its type was registered with.

use smallvec::SmallVec;

use super::bits::{BitReader, BitWriter, Decoded};

/// Each value as its key, its length and its bytes, sorted by key. Malformed bytes are safe to
/// read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ExtraValues(pub SmallVec<[u8; 16]>);

impl ExtraValues {
    pub const MAX_BYTES: usize = 255;

    pub fn iter(&self) -> impl Iterator<Item = (u8, &[u8])> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (&[key, len], tail) = rest.split_first_chunk()?;
            let (value, tail) = tail.split_at_checked(len.into())?;
            rest = tail;
            Some((key, value))
        })
    }

    pub fn get(&self, key: u8) -> Option<&[u8]> {
        self.iter()
            .find(|&(own, _)| own == key)
            .map(|(_, value)| value)
    }

    /// Returns false, and changes nothing, if the value would not fit.
    pub fn set(&mut self, key: u8, value: Option<&[u8]>) -> bool {
        if self.get(key) == value {
            return true;
        }
        let mut bytes = SmallVec::new();
        let (before, after) = (
            self.iter().filter(|&(own, _)| own < key),
            self.iter().filter(|&(own, _)| own > key),
        );
        for (key, value) in before.chain(value.map(|value| (key, value))).chain(after) {
            bytes.extend([key, value.len() as u8]);
            bytes.extend_from_slice(value);
        }
        let fits = bytes.len() <= Self::MAX_BYTES;
        if fits {
            self.0 = bytes;
        }
        fits
    }

    /// Writes one bit for each byte, and the bytes that differ from the baseline's.
    pub fn write_changes(&self, out: &mut BitWriter, baseline: &Self) {
        out.number(self.0.len() as u32, 3);
        for (i, &byte) in self.0.iter().enumerate() {
            if out.flag(byte != baseline.byte(i)) {
                out.bits(byte.into(), 8);
            }
        }
    }

    fn byte(&self, index: usize) -> u8 {
        self.0.get(index).copied().unwrap_or(0)
    }
}

/// A parsed delta of [`ExtraValues`]: `None` for each byte that is the same as the baseline's.
#[derive(Debug)]
pub(crate) struct ValueChanges(SmallVec<[Option<u8>; 16]>);

impl ValueChanges {
    pub fn read(input: &mut BitReader, most: usize) -> Decoded<Self> {
        let len = input.number_to(3, most as u32)?;
        let byte = |_| input.option(|input| Ok(input.bits(8)? as u8));
        (0..len).map(byte).collect::<Decoded<_>>().map(Self)
    }

    pub fn applied_to(&self, baseline: &ExtraValues) -> ExtraValues {
        ExtraValues(
            self.0
                .iter()
                .enumerate()
                .map(|(i, byte)| byte.unwrap_or(baseline.byte(i)))
                .collect(),
        )
    }
}
