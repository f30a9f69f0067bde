//! Synchronises a client's tick with the server's: `estimate` finds the offset, and `slew` closes
//! it.

pub(crate) mod estimate;
pub(crate) mod slew;
