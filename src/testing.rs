//! Bad networks on demand, for this crate's tests and for a game's own.
//!
//! [`TestNet`] runs a server and its clients in one process, in virtual time, over seeded
//! [`Link`]s, so a run repeats exactly and takes only as long as its computation.
//! [`ConditionerPlugin`] puts the same link in front of a real backend.
//!
//! ```
//! use std::time::Duration;
//!
//! use bevy::prelude::*;
//! use bevy_rapier3d::prelude::*;
//! use bevy_replicon::prelude::*;
//! use bevy_replicon_actors::{
//!     prelude::*,
//!     testing::{Link, TestNet},
//! };
//!
//! let mut net = TestNet::new(Link::BAD, 7, |app, _peer| {
//!     app.add_plugins((
//!         RepliconPlugins,
//!         RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule(),
//!         ActorPlugins,
//!     ));
//! });
//! let client = net.add_client();
//! let actor = net.server().world_mut().spawn(NetActor::default()).id();
//!
//! net.run_for(Duration::from_secs(2));
//!
//! assert!(net.on_client(client, actor).is_some());
//! ```

mod conditioner;
mod link;
mod machine;
mod net;
mod pipe;

pub use conditioner::{Conditioner, ConditionerPlugin};
pub use link::{Link, Traffic};
pub use machine::{STEP, offline_app};
pub use net::{Direction, Peer, TestNet};
