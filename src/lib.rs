#![doc = include_str!("../docs/guide/start.md")]
#![doc = include_str!("../docs/guide/frames.md")]
// Each side uses only its half of the wire format and of the shared helpers.
#![cfg_attr(not(all(feature = "client", feature = "server")), allow(dead_code))]

mod actor;
#[cfg(feature = "client")]
mod client;
mod clock;
mod correction;
mod frames;
mod gather;
mod hierarchy;
mod joints;
mod movement;
mod physics;
mod placer;
mod plugins;
mod problems;
mod protocol;
#[cfg(feature = "server")]
mod server;
mod settings;
mod setup;
mod smoothing;
#[cfg(feature = "testing")]
pub mod testing;
mod wire;

#[doc(inline)]
pub use prelude::*;

/// Everything that a game needs.
pub mod prelude {
    #[cfg(feature = "client")]
    pub use crate::client::{ActorClientPlugin, on_rep::VelocityReceived, receive::SnapshotStats};
    #[cfg(feature = "server")]
    pub use crate::server::{ActorServerPlugin, SendSettings};
    pub use crate::{
        actor::{NetActor, NetRole, commands::ActorCommandsExt},
        clock::{ActorClock, Tick},
        correction::{Correction, PhysicsTarget, steer::SteerSettings},
        frames::{AttachPose, Attachment, AwaitingParent},
        joints::Bones,
        movement::{
            ReplicatedMovement, RigidBodyState,
            origin::{IgnoreOriginShift, OriginShifted, ShiftOrigin, WorldOrigin},
            precision::Precision,
        },
        plugins::{ActorAppExt, ActorPlugins, ActorSharedPlugin, ActorSystems},
        problems::ActorProblems,
        settings::{ActorOverride, Setting, SettingError},
        smoothing::{ActorSmoothingPlugin, DrawnPose, SmoothedMesh, SmoothingSettings},
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
