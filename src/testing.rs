//! Bad networks on demand, for this crate's tests and for a game's own.
//!
//! [`TestNet`] runs a server and its clients in one process, in virtual time, over seeded
//! [`Link`]s, so a run repeats exactly and takes only as long as its computation.
//! [`ConditionerPlugin`] puts the same link in front of a real backend.
//! [The guide](crate#testing-a-game) has an example.

pub(crate) mod conditioner;
mod connection;
pub(crate) mod link;
pub(crate) mod machine;
pub(crate) mod net;
mod path;
#[cfg(feature = "renet")]
mod sockets;
mod tamper;
mod wire;

pub use conditioner::{Conditioner, ConditionerPlugin};
pub use link::{Bottleneck, Direction, Link, Traffic};
pub use machine::{STEP, offline_app};
pub use net::{Peer, TestNet};
