#![doc = include_str!("../docs/guide/start.md")]
#![doc = include_str!("../docs/guide/corrections.md")]
#![doc = include_str!("../docs/guide/frames.md")]
#![doc = include_str!("../docs/guide/characters.md")]
#![doc = include_str!("../docs/guide/shooting.md")]
#![doc = include_str!("../docs/guide/scale.md")]
#![doc = include_str!("../docs/guide/diagnostics.md")]
#![cfg_attr(feature = "debug", doc = include_str!("../docs/guide/debug.md"))]
// Each side uses only its half of the wire format and of the shared helpers.
#![cfg_attr(not(all(feature = "client", feature = "server")), allow(dead_code))]

mod actor;
mod app_ext;
mod character;
#[cfg(feature = "client")]
mod client;
mod clock;
mod control;
mod correction;
#[cfg(feature = "debug")]
mod debug;
mod diagnostics;
mod drawn;
mod frames;
#[cfg(fuzzing)]
pub mod fuzz;
mod gather;
mod hierarchy;
mod joints;
mod movement;
mod payload;
mod physics;
mod placer;
mod plugins;
mod predicted_spawn;
mod problems;
mod protocol;
pub mod quantize;
mod rewind;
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
    #[cfg(feature = "debug")]
    pub use crate::debug::{ActorDebugPlugin, DebugKeys, DebugPanel, DebugSettings};
    #[cfg(feature = "server")]
    pub use crate::diagnostics::server::ConnectedClientDiagnostics;
    #[cfg(feature = "server")]
    pub use crate::server::{
        ActorServerPlugin, SendSettings,
        budget::BudgetSettings,
        relevancy::{RelevancySettings, Viewer},
    };
    pub use crate::{
        actor::{NetActor, NetRole, Relevancy, commands::ActorCommandsExt},
        app_ext::ActorAppExt,
        character::{
            Character, CharacterSettings,
            acceleration::ReplicatedAcceleration,
            input::CharacterInput,
            motion::{CharacterMotion, MovementMode},
        },
        clock::{ActorClock, Tick},
        control::{
            ControlledBy, LocallyControlled,
            context::{MoveContext, SurfaceHit},
            input::ActorInput,
            rules::{MovementRules, SharedForce},
        },
        correction::{
            Correction, PhysicsTarget,
            settings::{InterpolateSettings, PredictSettings, ReceiveSettings},
            steer::SteerSettings,
        },
        diagnostics::{
            ActorDiagnosticsPlugin,
            corrections::{ActorCorrected, CorrectionReason},
            costs::ActorRanking,
        },
        drawn::{ActorAppeared, DrawnTime, TickTime, events::ActorEvent},
        frames::{AttachPose, Attachment, AwaitingParent},
        joints::Bones,
        movement::{
            ReplicatedMovement, RigidBodyState,
            origin::{IgnoreOriginShift, OriginShifted, ShiftOrigin, WorldOrigin},
            precision::Precision,
        },
        plugins::{ActorPlugins, ActorSharedPlugin, ActorSystems},
        predicted_spawn::PredictedSpawn,
        problems::ActorProblems,
        rewind::{Rewind, RewindHit, RewindSettings, Rewound},
        settings::{ActorOverride, Setting, SettingError},
        smoothing::{
            ActorSmoothingPlugin, DrawnPose, SmoothedMesh, SmoothingMode, SmoothingSettings,
        },
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/security.md")]
struct Security;
