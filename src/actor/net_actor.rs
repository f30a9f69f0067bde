//! The `NetActor` component, with an actor's relevancy and network role.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::replication::exported::ActorSettings;
use super::smoother::{DrawnPose, Smoother};
use super::{body::Described, gathered::Gathered, movement::ReplicatedMovement};
use crate::core::motion::precision::Precision;
use crate::core::settings::{Setting, SettingError, check, within};

/// Replicates an entity's movement. Insert it on the server; clients receive it.
///
/// An actor with a dynamic `RigidBody` replicates as physics. Any other is *plain*, and replicates
/// its `Transform`. Its fields can change at any time.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::actor::net_actor"]
#[reflect(Component)]
#[require(
    Replicated,
    Transform,
    NetRole,
    ReplicatedMovement,
    DrawnPose,
    Gathered,
    Described,
    Smoother
)]
pub struct NetActor {
    /// How finely the actor's movement is quantized for sending.
    pub precision: Precision,
    /// When false, clients are told where the actor starts and are then left to move it themselves. An
    /// attachment replicates regardless.
    pub replicate_movement: bool,
    /// The actor's weight, from 0.01 to 100, when a client's bandwidth budget cannot carry every update.
    pub priority: f32,
    /// How near a client must be to receive the actor. An attached actor uses its root's relevancy.
    pub relevancy: Relevancy,
}

impl Default for NetActor {
    fn default() -> Self {
        Self {
            precision: Precision::DEFAULT,
            replicate_movement: true,
            priority: 1.0,
            relevancy: Relevancy::Default,
        }
    }
}

impl Setting for NetActor {
    fn validate(&self) -> Result<(), SettingError> {
        self.precision.validate()?;
        if let Relevancy::Range(range) = self.relevancy {
            within("relevancy", range, 0.0..=1e6)?;
        }
        check!(self, priority in 0.01..=100.0)
    }
}

impl NetActor {
    /// The priority, clamped to its valid range.
    pub(crate) fn weight(&self) -> f32 {
        if self.priority.is_nan() {
            1.0
        } else {
            self.priority.clamp(0.01, 100.0)
        }
    }

    pub(crate) fn to_settings(self) -> ActorSettings {
        let Self {
            precision,
            replicate_movement,
            priority,
            relevancy,
        } = self;
        let range = match relevancy {
            Relevancy::Default => None,
            Relevancy::Range(range) => Some(range),
            Relevancy::Always => Some(f32::MAX),
        };
        ActorSettings {
            precision,
            replicate_movement,
            priority,
            range,
        }
    }

    /// The actor's settings, or `None` if they are the defaults.
    pub(crate) fn unusual_settings(self) -> Option<ActorSettings> {
        (self != Self::default()).then(|| self.to_settings())
    }

    pub(crate) fn from_settings(
        ActorSettings {
            precision,
            replicate_movement,
            priority,
            range,
        }: ActorSettings,
    ) -> Self {
        let relevancy = match range {
            None => Relevancy::Default,
            Some(f32::MAX) => Relevancy::Always,
            Some(range) => Relevancy::Range(range),
        };
        Self {
            precision,
            replicate_movement,
            priority,
            relevancy,
        }
    }
}

/// Which clients have an actor, by its distance from their viewers.
#[derive(Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub enum Relevancy {
    /// Clients within the server's default range.
    #[default]
    Default,
    /// Clients within this many metres.
    Range(f32),
    /// Every client.
    Always,
}

/// This peer's part in moving an actor. The crate keeps it current.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[type_path = "bevy_replicon_actors::actor"]
#[reflect(Component)]
#[non_exhaustive]
pub enum NetRole {
    /// This peer decides: it is the server, or offline.
    #[default]
    Authority,
    /// This client controls the actor, and predicts it from its own input.
    AutonomousProxy,
    /// This client follows the server.
    SimulatedProxy,
}
