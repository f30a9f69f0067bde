//! The encoding of values in a file: CBOR, with the names of fields and variants.
//!
//! Serde's usual CBOR writes `None`, `Some(None)` and `()` alike, and a newtype like what it holds.
//! This one tells them apart, so that every value comes back as it was and a type can gain fields.
//! It still reads the usual form, which version 1 of the format has.

mod items;
pub(crate) mod read;
pub(crate) mod write;
