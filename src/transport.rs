//! What the crate does about the transport under replicon.

pub(crate) mod pacer;
#[cfg(all(feature = "renet", any(feature = "client", feature = "server")))]
pub(crate) mod renet;
