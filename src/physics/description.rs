//! A body as plain data: what Rapier reads on one entity, in a form that can be sent, stored and checked.
//!
//! The names of the serialized fields and variants are in saved worlds and recordings.

pub(crate) mod piece;
pub(crate) mod properties;
pub(crate) mod shape;
#[cfg(test)]
mod tests;
