//! The stages of a fixed step.

use bevy::prelude::*;

/// The stages of [`ActorSystems::Correct`](crate::ActorSystems::Correct).
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum StepSystems {
    /// This step's input is sampled.
    Sample,
    /// A client corrects the previous step's state to match the server's.
    Reconcile,
    /// The rules run.
    Drive,
}

/// Writes a remote player's input into its component.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ApplyArrived;

/// Detects presses that were made in this frame, and wait for the next step.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct NotePresses;
