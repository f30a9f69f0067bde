#![doc = include_str!("../docs/guide/start.md")]
#![cfg_attr(feature = "renet", doc = include_str!("../docs/guide/sessions.md"))]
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

mod smoothing;

mod authority;

#[cfg(feature = "client")]
mod client;
#[cfg(feature = "server")]
mod server;

#[cfg(feature = "recording")]
pub mod recording;

#[cfg(feature = "renet")]
mod session;

mod gameplay;

#[cfg(feature = "debug")]
mod debug;
mod diagnostics;
#[cfg(feature = "testing")]
pub mod testing;
#[cfg(any(feature = "renet", feature = "testing"))]
mod transport;

mod app_ext;
#[cfg(all(test, feature = "client", feature = "server"))]
mod delivery_tests;
#[cfg(fuzzing)]
pub mod fuzz;
#[cfg(all(test, feature = "testing", feature = "recording"))]
mod limit_tests;
mod plugins;
mod scenes;
#[cfg(all(test, feature = "client", feature = "server"))]
mod slice_tests;

#[doc(inline)]
pub use self::{prelude::*, wire::quantize};

/// Picking up, carrying and throwing. Games often have these names of their own, so they are not in the
/// prelude.
pub mod grab {
    pub use crate::gameplay::GrabPlugin;
    pub use crate::gameplay::grab::{Grab, GrabInput, Grabbable, Grip};
}

/// Pause and slow motion.
pub mod world_time {
    pub use crate::core::time::world_time::WorldTime;
}

/// Ray-cast vehicles.
pub mod vehicle {
    pub use crate::gameplay::vehicle::{Vehicle, VehicleWheel};
    pub use crate::gameplay::wheels::WheelMesh;
}

/// Everything that most games need.
pub mod prelude {
    #[cfg(feature = "client")]
    pub use crate::client::{
        ActorClientPlugin, link::stats::SnapshotStats, receive::route::VelocityReceived,
    };
    #[cfg(feature = "debug")]
    pub use crate::debug::{
        ActorDebugPlugin,
        panel::DebugPanel,
        settings::{DebugKeys, DebugSettings},
    };
    #[cfg(feature = "renet")]
    pub use crate::session::{
        commands::{JoinTarget, SessionCommandsExt},
        error::{SessionError, SessionFailed},
        settings::SessionSettings,
        state::{Session, SessionStatus},
        tokens::{Admit, JoinToken, TokenKey},
    };
    pub use crate::{
        actor::{
            body::LocalBody,
            movement::ReplicatedMovement,
            net_actor::{NetActor, NetRole, Relevancy},
            origin::{IgnoreOriginShift, OriginShifted, ShiftOrigin, WorldOrigin},
            predicted_spawn::PredictedSpawn,
            presence::{ActorAbsent, KeepOnClients},
            replication::{events::ActorEvent, quiet::QuietActor},
            smoother::DrawnPose,
            target::PhysicsTarget,
            ties::{
                attachment::{AttachPose, Attachment, AwaitingParent},
                joints::Bones,
            },
        },
        app_ext::ActorAppExt,
        authority::{
            commands::ActorCommandsExt,
            rewind::{query::Rewind, settings::RewindSettings},
        },
        core::{
            correction::{ActorCorrected, Correction, CorrectionReason},
            correction_settings::{
                InterpolateSettings, PredictSettings, ReceiveSettings, SteerSettings,
            },
            input_delay::InputDelay,
            motion::{precision::Precision, state::RigidBodyState},
            problems::ActorProblems,
            sets::ActorSystems,
            settings::{ActorOverride, Setting, SettingError},
            smoothing::{SmoothingMode, SmoothingSettings},
            time::clock::{ActorClock, Tick, TickTime},
        },
        diagnostics::{figures::ActorDiagnosticsPlugin, ranking::ActorRanking},
        physics::queries::rewound::{RewindHit, Rewound},
        plugins::ActorPlugins,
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
            control::{ControlledBy, LocallyControlled},
            input::components::ActorInput,
            loan::{ClientAuthority, ClientStateRefused},
            rules::{
                context::{MoveContext, SurfaceHit},
                others::OtherActor,
                registry::{MovementRules, SharedForce},
            },
        },
        smoothing::{
            ActorSmoothingPlugin,
            meshes::SmoothedMesh,
            time::{ActorAppeared, DrawnTime},
            values::DrawnValue,
        },
    };
    #[cfg(feature = "server")]
    pub use crate::{
        diagnostics::server::ConnectedClientDiagnostics,
        server::{
            ActorServerPlugin,
            interest::viewers::Viewer,
            link::budget::BudgetSettings,
            settings::{LargeServerSettings, RelevancySettings, SendSettings},
        },
    };
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
