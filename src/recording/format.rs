//! The file format of recordings and saved worlds. See `docs/file-format.md`.

pub(crate) mod cbor;
pub(crate) mod file;
pub(crate) mod own_value;
pub(crate) mod segment;
pub(crate) mod state;
pub(crate) mod track;
pub(crate) mod types;
pub(crate) mod values;
