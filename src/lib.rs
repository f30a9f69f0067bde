#![doc = include_str!("../docs/guide/start.md")]
#![doc = include_str!("../docs/guide/corrections.md")]
#![doc = include_str!("../docs/guide/frames.md")]
#![doc = include_str!("../docs/guide/characters.md")]
#![doc = include_str!("../docs/guide/interacting.md")]
#![doc = include_str!("../docs/guide/shooting.md")]
#![doc = include_str!("../docs/guide/scale.md")]
#![doc = include_str!("../docs/guide/entities.md")]
#![doc = include_str!("../docs/guide/time.md")]
#![cfg_attr(feature = "recording", doc = include_str!("../docs/guide/recording.md"))]
#![doc = include_str!("../docs/guide/diagnostics.md")]
#![cfg_attr(feature = "debug", doc = include_str!("../docs/guide/debug.md"))]
// Each side uses only its half of the wire format and of the shared helpers.
#![cfg_attr(
    not(all(feature = "client", feature = "server", feature = "recording")),
    allow(dead_code)
)]

// The layers, lowest first. Each imports only those before it: see `docs/architecture.md`.
mod core;

mod wire;

mod physics;

mod actor;

mod simulation;

mod presentation;

mod authority;

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;

#[cfg(feature = "recording")]
pub mod recording;

#[cfg(feature = "debug")]
mod debug;
mod diagnostics;
#[cfg(feature = "testing")]
pub mod testing;

mod app_ext;
#[cfg(all(test, feature = "client", feature = "server"))]
mod delivery_tests;
#[cfg(fuzzing)]
pub mod fuzz;
mod plugins;
mod scenes;

#[doc(inline)]
pub use self::{prelude::*, wire::quantize};

/// Picking up, carrying and throwing. Games often have these names of their own, so they are not in the
/// prelude.
pub mod grab {
    pub use crate::plugins::GrabPlugin;
    pub use crate::simulation::grab::{Grab, GrabInput, Grabbable, Grip};
}

/// Pause and slow motion.
pub mod world_time {
    pub use crate::core::world_time::WorldTime;
}

/// Ray-cast vehicles.
pub mod vehicle {
    pub use crate::presentation::wheels::WheelMesh;
    pub use crate::simulation::vehicle::{Vehicle, VehicleWheel};
}

/// Everything that most games need.
pub mod prelude {
    #[cfg(feature = "client")]
    pub use crate::client::{ActorClientPlugin, on_rep::VelocityReceived, stats::SnapshotStats};
    #[cfg(feature = "debug")]
    pub use crate::debug::{
        ActorDebugPlugin,
        panel::DebugPanel,
        settings::{DebugKeys, DebugSettings},
    };
    pub use crate::{
        actor::{
            attachment::{AttachPose, Attachment, AwaitingParent},
            events::ActorEvent,
            joints::Bones,
            movement::ReplicatedMovement,
            net_actor::{NetActor, NetRole, Relevancy},
            origin::{IgnoreOriginShift, OriginShifted, ShiftOrigin, WorldOrigin},
            predicted_spawn::PredictedSpawn,
            presence::{ActorAbsent, KeepOnClients},
            smoother::DrawnPose,
            target::PhysicsTarget,
        },
        app_ext::ActorAppExt,
        authority::{
            commands::ActorCommandsExt,
            rewind::{query::Rewind, settings::RewindSettings},
        },
        core::{
            clock::{ActorClock, Tick, TickTime},
            correction::{ActorCorrected, Correction, CorrectionReason},
            correction_settings::{
                InterpolateSettings, PredictSettings, ReceiveSettings, SteerSettings,
            },
            input_delay::InputDelay,
            precision::Precision,
            problems::ActorProblems,
            sets::ActorSystems,
            settings::{ActorOverride, Setting, SettingError},
            smoothing::{SmoothingMode, SmoothingSettings},
            state::RigidBodyState,
        },
        diagnostics::{figures::ActorDiagnosticsPlugin, ranking::ActorRanking},
        physics::past::{RewindHit, Rewound},
        plugins::{ActorPlugins, ActorSharedPlugin},
        presentation::{
            ActorSmoothingPlugin,
            meshes::SmoothedMesh,
            time::{ActorAppeared, DrawnTime},
            values::DrawnValue,
        },
        simulation::{
            character::{
                abilities::{CharacterAbilities, CharacterActions},
                acceleration::ReplicatedAcceleration,
                capsule::Character,
                events::{
                    CharacterCrushed, CharacterEvents, CharacterHit, CharacterJumped,
                    CharacterLanded, MovementModeChanged,
                },
                input::CharacterInput,
                motion::{CharacterMotion, MovementMode},
                root_motion::{RootMotion, RootMotionCurve, RootMotionCurves},
                settings::CharacterSettings,
                volumes::{Ladder, Water},
            },
            context::{MoveContext, SurfaceHit},
            control::{ControlledBy, LocallyControlled},
            input::ActorInput,
            loan::{ClientAuthority, ClientStateRefused},
            others::OtherActor,
            rules::{MovementRules, SharedForce},
        },
    };
    #[cfg(feature = "server")]
    pub use crate::{
        diagnostics::server::ConnectedClientDiagnostics,
        server::{
            ActorServerPlugin,
            budget::BudgetSettings,
            settings::{RelevancySettings, SendSettings},
            viewers::Viewer,
        },
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;

#[cfg(doctest)]
#[doc = include_str!("../docs/security.md")]
struct Security;
