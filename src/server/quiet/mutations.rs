//! Reads which entities one of replicon's mutate messages holds.
//!
//! Replicon repeats a mutation on each tick until the client acknowledges it, and keeps those acknowledgements private.
//! So its messages are the only sign that an entity still needs its loop.

use bevy::prelude::*;
use bevy_replicon::postcard_utils::{entity_from_buf, from_buf};
use bevy_replicon::prelude::RepliconTick;

/// Bits of replicon's private `MutateFlags`.
const HAS_USERDATA: u8 = 1;
const HAS_COUNT: u8 = 2;

pub(super) fn mutated_in(message: &[u8]) -> impl Iterator<Item = Entity> {
    let mut body = skip_header(message).unwrap_or_default();
    std::iter::from_fn(move || {
        let entity = entity_from_buf(&mut body).ok()?;
        body = skip_sized(body)?;
        Some(entity)
    })
}

fn skip_header(mut message: &[u8]) -> Option<&[u8]> {
    // The flags, the message's index, the tick of the last update, and this tick.
    let (flags, ..): (u8, [u8; 2], RepliconTick, RepliconTick) = from_buf(&mut message).ok()?;
    if flags & HAS_USERDATA != 0 {
        message = skip_sized(message)?;
    }
    if flags & HAS_COUNT != 0 {
        from_buf::<usize, _>(&mut message).ok()?;
    }
    Some(message)
}

/// Skips a length, and that many bytes.
fn skip_sized(mut bytes: &[u8]) -> Option<&[u8]> {
    let length: usize = from_buf(&mut bytes).ok()?;
    bytes.get(length..)
}
