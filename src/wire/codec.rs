//! Encodes a game's own serde types as bytes. Only this module uses bincode.

use bincode::config;
use serde::{Serialize, de::DeserializeOwned};
use smallvec::SmallVec;

use super::scan;

/// The most bytes that one input, or one value in a record, may take.
pub(crate) const MAX_VALUE: usize = 64;
/// The limit for decoding. bincode counts the memory that decoding allocates, which is more than the bytes it reads.
const MAX_CLAIM: usize = MAX_VALUE * 64;

pub(crate) type Value = SmallVec<[u8; MAX_VALUE]>;

/// `None` if the value is too large, or holds a map or list of unknown length.
pub(crate) fn encode<T: Serialize>(value: &T) -> Option<Value> {
    let mut bytes = Value::from_buf([0; MAX_VALUE]);
    let len = bincode::serde::encode_into_slice(value, &mut bytes, config::standard()).ok()?;
    bytes.truncate(len);
    Some(bytes)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (value, used) = decode_start(bytes)?;
    (used == bytes.len() && used <= MAX_VALUE).then_some(value)
}

/// Decodes a value from the start of `bytes`, and returns it with the number of bytes read.
pub(crate) fn decode_start<T: DeserializeOwned>(bytes: &[u8]) -> Option<(T, usize)> {
    bincode::serde::decode_from_slice(bytes, config::standard().with_limit::<MAX_CLAIM>()).ok()
}

/// Whether [`encode`] refuses the value for its size, and not for a map or list of unknown length.
pub(crate) fn is_too_large<T: Serialize>(value: &T) -> bool {
    let result = bincode::serde::encode_into_slice(value, &mut [0; MAX_VALUE], config::standard());
    matches!(result, Err(bincode::error::EncodeError::UnexpectedEnd))
}

/// Copies a value whatever its size and serde attributes. This is slow, so use it only for values that cannot be sent.
pub(crate) fn copy<T: Serialize + DeserializeOwned>(value: &T) -> Option<T> {
    ciborium::Value::serialized(value).ok()?.deserialized().ok()
}

/// Decodes the `bytes` that `value` was encoded to. `None` if another peer could not read them.
pub(crate) fn read_back<T: Serialize + DeserializeOwned>(value: &T, bytes: &[u8]) -> Option<T> {
    // With a field left out, the bytes may well decode, but to another value.
    scan::is_complete(value).then(|| decode(bytes))?
}
