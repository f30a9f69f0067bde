//! The markers, the depth limit and the error type that the CBOR writer and reader share.

use std::fmt::Display;

// Each of these is a whole CBOR header of one byte.
/// `null`.
pub(super) const NONE: u8 = 0xf6;
/// `undefined`.
pub(super) const UNIT: u8 = 0xf7;
/// Tag 6, before the item that it holds.
pub(super) const SOME: u8 = 0xc6;
/// Tag 7, likewise.
pub(super) const NEWTYPE: u8 = 0xc7;
/// A map of one entry, from a variant's name to its fields.
pub(super) const VARIANT: u8 = 0xa1;
/// Ends an array or a map whose length was not known.
pub(super) const BREAK: u8 = 0xff;

/// The tag before the number of a `Tick`.
pub(super) const TICK_TAG: u64 = 8;

/// The most levels in a value. Serde takes some stack for each.
const MAX_DEPTH: u32 = 2048;

/// Why a value could not be written or read.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Fault(pub Box<str>);

impl Fault {
    pub fn new(message: impl Display) -> Self {
        Self(message.to_string().into())
    }
}

impl serde::ser::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Fault {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

/// Counts one more level of nesting.
pub(super) fn descend(depth: &mut u32) -> Result<(), Fault> {
    *depth += 1;
    match *depth {
        ..=MAX_DEPTH => Ok(()),
        _ => Err(Fault::new(
            "it is nested more than 2,048 levels deep. Keep its parts in a `Vec`",
        )),
    }
}
