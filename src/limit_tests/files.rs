//! Limits of the format of recordings and saved worlds.

use std::io::sink;

use crate::recording::error::{RecordingError, Result};
use crate::recording::format::file::{Kind, write_block};
use crate::recording::format::segment::{Change, Encoded, Segment, What};
use crate::recording::format::state::WorldState;

#[track_caller]
fn assert_limit<T>(limit: usize, attempt: impl Fn(usize) -> Result<T>) {
    assert_eq!(attempt(limit).err().map(|error| error.to_string()), None);
    assert!(matches!(
        attempt(limit + 1),
        Err(RecordingError::TooLarge(_))
    ));
}

fn write(changes: impl IntoIterator<Item = What>) -> Result<Vec<u8>> {
    let change = |what| Change {
        step: 0,
        id: 0,
        what,
    };
    let segment = Segment {
        changes: changes.into_iter().map(change).collect(),
        ..Segment::default()
    };
    segment.to_bytes()
}

fn set(name: &str, bytes: usize) -> What {
    What::Set(name.into(), Encoded::from(vec![0; bytes]))
}

#[test]
fn a_block_holds_32_mib_and_ends_by_step_268435456() {
    assert_limit(32 << 20, |bytes| {
        write_block(&mut sink(), Kind::Saved, [0, 0], &vec![0; bytes])
    });
    assert_limit(1 << 28, |step| {
        write_block(&mut sink(), Kind::Segment, [step as u32; 2], &[])
    });
}

#[test]
fn a_block_is_read_with_2097152_items() {
    let item = write([What::Spawn]).unwrap();
    assert_limit(1 << 21, |items| Segment::read(0, 0, &item.repeat(items)));
}

#[test]
fn a_block_holds_128_mib_of_values_counting_each_use() {
    assert_limit(0, |more| {
        let uses = std::iter::repeat_n(set("a", 1 << 20), 128);
        Segment::read(0, 0, &write(uses.chain([set("a", more)]))?)
    });
}

#[test]
fn a_value_is_read_with_1_mib_and_a_name_with_128_bytes() {
    let is_read = |name: usize, value| {
        let bytes = write([set(&"a".repeat(name), value)]).unwrap();
        Segment::read(0, 0, &bytes).is_ok()
    };
    assert!(is_read(128, 1 << 20));
    assert!(!is_read(129, 1) && !is_read(1, (1 << 20) + 1));
}

#[test]
fn a_state_holds_262144_entities_with_256_values_each() {
    assert_limit(262_144, |count| {
        let mut state = WorldState::default();
        (0..count as u64).try_for_each(|id| state.add(id, []))
    });
    assert_limit(256, |count| {
        WorldState::default().add(0, (0..count).map(|name| set(&name.to_string(), 1)))
    });
}
