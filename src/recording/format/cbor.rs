//! The encoding of values in a file: CBOR, with the names of fields and variants.
//!
//! Serde's usual CBOR writes `None`, `Some(None)` and `()` alike, and a newtype like its inner value. This encoding
//! tells them apart, so that every value round-trips and a type can gain fields. The reader also accepts the usual
//! form, which version 1 of the format has.

mod items;
pub(crate) mod read;
pub(crate) mod write;
