//! What makes an entity an actor.

pub(crate) mod commands;
pub(crate) mod moved;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::{DrawnPose, Precision, ReplicatedMovement, gather::Gathered, smoothing::Smoother};

/// Replicates an entity's movement. Insert it on the server; clients receive it.
///
/// An actor with a dynamic `RigidBody` replicates as physics. Any other is *plain*, and replicates
/// its `Transform`. Both fields can change at any time.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq)]
#[reflect(Component)]
#[require(
    Replicated,
    Transform,
    NetRole,
    ReplicatedMovement,
    DrawnPose,
    Gathered,
    Smoother
)]
pub struct NetActor {
    /// How finely its movement is sent.
    pub precision: Precision,
    /// When false, clients are told where it starts and are then left to move it themselves.
    /// An attachment replicates regardless.
    pub replicate_movement: bool,
}

impl Default for NetActor {
    fn default() -> Self {
        Self {
            precision: Precision::DEFAULT,
            replicate_movement: true,
        }
    }
}

/// This peer's part in moving an actor. The crate keeps it current.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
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
