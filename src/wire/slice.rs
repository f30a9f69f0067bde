//! Replicon's update messages as one stream of bytes, which is sent in numbered slices.
//!
//! Each update follows its length. A slice is a sequence number and the stream's next bytes, so a large update spans
//! many slices and small ones share one.

use super::bits::{BitWriter, Decoded, Malformed};
use super::{ack::Window, snapshot::Sequence};

/// The bytes of a slice's sequence number.
pub(crate) const HEADER_BYTES: usize = 2;
/// The most bytes of updates that may wait for one client, and so the most in one update.
pub(crate) const MAX_BACKLOG: usize = 32 << 20;
/// The most bytes that an update's length takes.
const LENGTH_BYTES: usize = 5;

pub(crate) fn write(sequence: Sequence, bytes: impl Iterator<Item = u8>) -> Vec<u8> {
    sequence.0.to_le_bytes().into_iter().chain(bytes).collect()
}

pub(crate) fn read(slice: &[u8]) -> Decoded<(Sequence, &[u8])> {
    let (&sequence, bytes) = slice.split_first_chunk().ok_or(Malformed)?;
    Ok((Sequence(u16::from_le_bytes(sequence)), bytes))
}

/// The bytes that go before an update of this length.
pub(crate) fn write_length(length: usize) -> Vec<u8> {
    let mut buffer = [0; LENGTH_BYTES];
    postcard::to_slice(&(length as u32), &mut buffer).map_or(Vec::new(), |bytes| bytes.to_vec())
}

/// Splits the first update off a stream, once all of it is there.
pub(crate) fn read_update(stream: &[u8]) -> Decoded<Option<(&[u8], &[u8])>> {
    match postcard::take_from_bytes::<u32>(stream) {
        Ok((length, rest)) if length as usize <= MAX_BACKLOG => {
            Ok(rest.split_at_checked(length as usize))
        }
        Err(postcard::Error::DeserializeUnexpectedEnd) => Ok(None),
        _ => Err(Malformed),
    }
}

/// A client's message that tells which slices it has.
pub(crate) fn write_receipt(window: &Window) -> Vec<u8> {
    let mut out = BitWriter::default();
    out.flag(false);
    out.flag(true);
    out.flag(false);
    window.write(&mut out);
    out.to_bytes()
}
