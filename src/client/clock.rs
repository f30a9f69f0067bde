//! Keeps a client's tick in time with the server's.

pub(crate) mod estimate;
pub(crate) mod slew;
