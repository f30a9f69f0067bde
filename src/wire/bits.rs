//! A bit writer and reader with variable-length codes, lowest bit first.

use bevy::math::IVec3;
use smallvec::SmallVec;

#[derive(Debug, Default, Clone)]
pub(crate) struct BitWriter {
    /// Most records fit without allocating.
    words: SmallVec<[u64; 4]>,
    len: usize,
}

impl BitWriter {
    /// The length in bits.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn clear(&mut self) {
        self.words.clear();
        self.len = 0;
    }

    /// Writes the lowest `count` bits, at most 32.
    pub fn bits(&mut self, value: u32, count: u32) {
        let value = u64::from(value) & ((1 << count) - 1);
        let used = self.len as u32 % 64;
        self.len += count as usize;
        match self.words.last_mut().filter(|_| used > 0) {
            Some(last) => *last |= value << used,
            None if count > 0 => self.words.push(value),
            None => {}
        }
        if used + count > 64 {
            self.words.push(value >> (64 - used));
        }
    }

    /// Writes one bit and returns it, so that an `if` can guard the optional field that follows.
    pub fn flag(&mut self, flag: bool) -> bool {
        self.bits(flag.into(), 1);
        flag
    }

    /// An exponential Golomb code: numbers under `2^order` take `order + 1` bits.
    pub fn number(&mut self, value: u32, order: u32) {
        let shifted = u64::from(value) + (1 << order);
        let width = shifted.ilog2();
        self.bits(0, width - order);
        self.flag(true);
        self.bits(shifted as u32, width);
    }

    /// Writes three signed numbers with one shared bit width.
    pub fn vector(&mut self, vector: IVec3) {
        let parts = vector.to_array().map(zigzag);
        let width = u32::BITS - (parts[0] | parts[1] | parts[2]).leading_zeros();
        if self.flag(width > 0) {
            self.number(width - 1, 3);
            parts.into_iter().for_each(|part| self.bits(part, width));
        }
    }

    pub fn blob(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u32, 2);
        bytes.iter().for_each(|&byte| self.bits(byte.into(), 8));
    }

    /// Appends a range of another writer's bits.
    pub fn copy(&mut self, from: &Self, range: std::ops::Range<usize>) {
        for at in range.clone().step_by(32) {
            let next = from.words.get(at / 64 + 1).copied().unwrap_or(0);
            let window = u128::from(next) << 64 | u128::from(from.words[at / 64]);
            self.bits(
                (window >> (at % 64)) as u32,
                (range.end - at).min(32) as u32,
            );
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes: Vec<_> = self.words.iter().flat_map(|w| w.to_le_bytes()).collect();
        bytes.truncate(self.len.div_ceil(8));
        bytes
    }
}

/// How many bits [`BitWriter::number`] takes.
pub(crate) fn number_len(value: u32, order: u32) -> usize {
    (2 * (u64::from(value) + (1 << order)).ilog2() - order + 1) as usize
}

fn zigzag(value: i32) -> u32 {
    (value << 1 ^ value >> 31) as u32
}

fn unzigzag(value: u32) -> i32 {
    (value >> 1) as i32 ^ -((value & 1) as i32)
}

pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl<'a> BitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0 }
    }

    pub fn bits(&mut self, count: u32) -> Decoded<u32> {
        let end = self.at + count as usize;
        let span = self.bytes.get(self.at / 8..end.div_ceil(8));
        let bytes = span.ok_or(Malformed)?.iter().rev();
        let window = bytes.fold(0u64, |all, &byte| all << 8 | u64::from(byte));
        let value = (window >> (self.at % 8)) & ((1 << count) - 1);
        self.at = end;
        Ok(value as u32)
    }

    pub fn flag(&mut self) -> Decoded<bool> {
        Ok(self.bits(1)? == 1)
    }

    /// Reads a flag and, if it is set, the optional field that follows.
    pub fn option<T>(&mut self, read: impl FnOnce(&mut Self) -> Decoded<T>) -> Decoded<Option<T>> {
        self.flag()?.then(|| read(self)).transpose()
    }

    pub fn number(&mut self, order: u32) -> Decoded<u32> {
        let mut width = order;
        while !self.flag()? {
            width += 1;
            if width > u32::BITS {
                return Err(Malformed);
            }
        }
        let shifted = 1 << width | u64::from(self.bits(width)?);
        u32::try_from(shifted - (1 << order)).map_err(|_| Malformed)
    }

    /// Reads a number, and refuses one above `most`.
    pub fn number_to(&mut self, order: u32, most: u32) -> Decoded<u32> {
        Some(self.number(order)?)
            .filter(|&n| n <= most)
            .ok_or(Malformed)
    }

    pub fn vector(&mut self) -> Decoded<IVec3> {
        if !self.flag()? {
            return Ok(IVec3::ZERO);
        }
        let width = self.number_to(3, u32::BITS - 1)? + 1;
        let mut part = || self.bits(width).map(unzigzag);
        Ok(IVec3::new(part()?, part()?, part()?))
    }

    pub fn blob<B: FromIterator<u8>>(&mut self, most: usize) -> Decoded<B> {
        let len = self.number_to(2, most as u32)?;
        (0..len).map(|_| Ok(self.bits(8)? as u8)).collect()
    }

    pub fn bits_read(&self) -> usize {
        self.at
    }

    /// How many whole or partial bytes have been read.
    pub fn bytes_read(&self) -> usize {
        self.at.div_ceil(8)
    }

    /// Refuses trailing bytes.
    pub fn finish(self) -> Decoded<()> {
        (self.bytes_read() == self.bytes.len())
            .then_some(())
            .ok_or(Malformed)
    }
}

/// The error for a message that ends early, or holds a value that no encoder writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("malformed actor message")]
pub(crate) struct Malformed;

pub(crate) type Decoded<T> = Result<T, Malformed>;
