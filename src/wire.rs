//! The wire format: encoding and decoding of messages. Nothing here uses the ECS or reads a clock.

pub(crate) mod ack;
pub(crate) mod bits;
pub(crate) mod bodies;
pub(crate) mod codec;
pub(crate) mod extra_values;
pub(crate) mod id;
pub(crate) mod inputs;
pub(crate) mod inquiry;
pub(crate) mod loan;
pub(crate) mod pace;
pub mod quantize;
pub(crate) mod record;
pub(crate) mod relay;
pub(crate) mod rounding;
pub(crate) mod scan;
pub(crate) mod slice;
pub(crate) mod snapshot;
pub(crate) mod stamp;
pub(crate) mod state;
#[cfg(test)]
mod tests;
pub(crate) mod view;

/// Part of replicon's protocol hash, so that peers which would misread each other never connect.
pub(crate) const VERSION: u32 = 9;
