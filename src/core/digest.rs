//! A hash that is the same on every platform and in every version, so peers and files can share it.

/// The 64-bit FNV-1a hash of the bytes, mixed so that any of its bits can serve as a shorter hash.
pub(crate) fn digest(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step);
    hash ^ hash >> 32
}

/// The [`digest`] of lengths in metres, each rounded to a centimetre.
pub(crate) fn digest_lengths(metres: impl IntoIterator<Item = f32>) -> u64 {
    // Round sizes would otherwise lie on the boundaries, where peers' rounding errors matter.
    let centimetres = |length: f32| (length * 100.0 + 0.137).round() as i32;
    digest((metres.into_iter()).flat_map(|length| centimetres(length).to_le_bytes()))
}
