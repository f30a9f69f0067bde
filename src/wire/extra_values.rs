//! A small map of encoded values, each under the key that its type was registered with.

use smallvec::SmallVec;

use super::bits::{BitReader, BitWriter, Decoded};

/// Names a type among extra values and inputs. It has nine bits.
pub(crate) type Key = u16;
pub(crate) const LAST_KEY: Key = 511;
/// A value's length has seven bits.
const MAX_LENGTH: u8 = 127;

/// Each value as the low byte of its key, a byte with its length and the key's top bit, and its bytes, sorted by key.
/// Malformed bytes are safe to read.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct ExtraValues(pub SmallVec<[u8; 16]>);

impl ExtraValues {
    pub const MAX_BYTES: usize = 255;

    pub fn iter(&self) -> impl Iterator<Item = (Key, &[u8])> {
        let mut rest = &self.0[..];
        std::iter::from_fn(move || {
            let (&[low, len], tail) = rest.split_first_chunk()?;
            let (value, tail) = tail.split_at_checked((len & MAX_LENGTH).into())?;
            rest = tail;
            Some((Key::from_le_bytes([low, len >> 7]), value))
        })
    }

    pub fn get(&self, key: Key) -> Option<&[u8]> {
        self.iter()
            .find(|&(own, _)| own == key)
            .map(|(_, value)| value)
    }

    /// Returns false, and changes nothing, if the value would not fit.
    pub fn set(&mut self, key: Key, value: Option<&[u8]>) -> bool {
        if self.get(key) == value {
            return true;
        }
        if key > LAST_KEY || value.is_some_and(|value| value.len() > MAX_LENGTH.into()) {
            return false;
        }
        let mut bytes = SmallVec::new();
        let (before, after) = (
            self.iter().filter(|&(own, _)| own < key),
            self.iter().filter(|&(own, _)| own > key),
        );
        for (key, value) in before.chain(value.map(|value| (key, value))).chain(after) {
            let [low, high] = key.to_le_bytes();
            bytes.extend([low, value.len() as u8 | high << 7]);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_of_nine_bits_and_a_length_of_seven_share_two_bytes() {
        let mut values = ExtraValues::default();
        let all = [(0, &[1][..]), (255, &[]), (256, &[2; 127]), (511, &[3])];
        for (key, value) in all.into_iter().rev() {
            assert!(values.set(key, Some(value)));
        }
        assert!(!values.set(512, Some(&[4])) && !values.set(1, Some(&[5; 128])));

        assert!(values.iter().eq(all));
        assert_eq!(values.0.len(), 4 * 2 + 129);
    }
}
