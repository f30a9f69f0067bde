//! The system sets that a game orders its own systems by.

use bevy::prelude::*;

/// The stages of an actor's movement, for ordering a game's systems.
#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ActorSystems {
    /// Gathers each actor into its [`ReplicatedMovement`](crate::ReplicatedMovement), on the
    /// authority. Runs in `FixedPostUpdate`, and for new actors in `PostUpdate`, before replicon
    /// sends.
    PreReplication,
    /// Writes the gathered movement into each client's snapshots, on a server. Runs after
    /// [`PreReplication`](Self::PreReplication): in `FixedPostUpdate`, and in `PostUpdate` while time is slow or paused.
    Send,
    /// Routes what a client received to the `Transform` or a [`PhysicsTarget`](crate::PhysicsTarget).
    /// Runs in `PreUpdate`, after replicon receives.
    OnRep,
    /// Brings a client's bodies to their targets. Runs in `FixedUpdate`, just before Rapier steps.
    Correct,
    /// Offsets each [`SmoothedMesh`](crate::SmoothedMesh). Runs in `PostUpdate`, before transforms
    /// propagate.
    Smooth,
}
