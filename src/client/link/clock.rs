//! Synchronises a client's tick with the server's: `estimate` finds the offset, `pace` has the
//! speed, and `slew` follows both.

pub(crate) mod estimate;
pub(crate) mod pace;
pub(crate) mod slew;
