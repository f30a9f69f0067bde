//! Records a running game.

pub(crate) mod capture;
pub(crate) mod encoder;
pub(crate) mod left_out;
#[cfg(feature = "client")]
pub(crate) mod received;
pub(crate) mod recorder;
pub(crate) mod sample;
