//! Guesses which entities a serialized message or component refers to, since replicon does not expose that.

use bevy::prelude::*;
use bevy_replicon::postcard_utils;

/// Each entity that serde may have written in these bytes. An ordinary number can have the same bytes,
/// so the server must never decide what a client may see from this alone.
///
/// An entity is a varint whose low 32 bits are its index inverted. Below two million entities, its
/// fourth byte and half of its fifth are all ones.
pub(crate) fn entities_in(bytes: &[u8]) -> impl Iterator<Item = Entity> {
    let is_likely = |window: &[u8]| window[3] == 0xff && window[4] & 0x0f == 0x0f;
    let starts = bytes
        .windows(5)
        .enumerate()
        .filter(move |(_, window)| is_likely(window));
    starts.filter_map(|(start, _)| {
        Entity::try_from_bits(postcard_utils::from_buf(&mut &bytes[start..]).ok()?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entities_are_found_among_other_bytes_whatever_their_index_and_generation() {
        for (index, generation) in [(0, 0), (127, 1), (128, 9), (20_000, 70_000), (2_000_000, 3)] {
            let entity = Entity::from_bits(u64::from(u32::MAX - index) | generation << 32);
            let mut bytes = Vec::new();
            postcard_utils::to_extend_mut(&(u64::MAX, entity, -1.5f32), &mut bytes).unwrap();
            assert_eq!(entity.index_u32(), index);
            assert!(entities_in(&bytes).any(|found| found == entity));
        }
    }
}
