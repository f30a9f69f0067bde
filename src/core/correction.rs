//! The ways in which a client can follow the server, and the report of each correction.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::settings::{Setting, SettingError};

/// How a client follows the server's actors. Override it for one actor with
/// [`ActorOverride`](crate::ActorOverride).
#[derive(
    Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq, Hash,
)]
#[type_path = "bevy_replicon_actors::correction"]
#[reflect(Resource)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Correction {
    /// Unreal's default: a corrective velocity, and a hard snap when stuck. Actors are about half a
    /// round trip behind. Tune it with [`SteerSettings`](crate::SteerSettings).
    Steer,
    /// A kinematic body on a curve between received states, behind by a delay that adapts to the
    /// link. For scenery that must never be mispredicted.
    Interpolate,
    /// Each received state is replayed through Rapier to the client's present, and drawn there.
    /// Tune it with [`PredictSettings`](crate::PredictSettings).
    Predict,
    /// As `Predict` for whatever the player could soon touch. The rest is drawn at the latest time
    /// that the client knows, rather than guesses. Things that touch are drawn at one time.
    #[default]
    Auto,
}

impl Setting for Correction {
    fn validate(&self) -> Result<(), SettingError> {
        Ok(())
    }
}

/// A client corrected an actor. Read it with a `MessageReader`, after
/// [`Smooth`](crate::ActorSystems::Smooth). An actor's corrections within one frame come as one.
#[derive(Message, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ActorCorrected {
    /// The actor.
    pub entity: Entity,
    /// The reason for the correction.
    pub reason: CorrectionReason,
    /// How far it was moved or, when steered, was from its aim, in metres.
    pub distance: f32,
    /// The same for its rotation, in radians.
    pub angle: f32,
    /// Whether it was a hard snap of [`Steer`](crate::Correction::Steer), a teleport, or too far to
    /// smooth.
    pub snapped: bool,
}

/// Why an actor was corrected.
#[derive(Reflect, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CorrectionReason {
    /// The server disagreed with the prediction.
    Mispredicted,
    /// The same, but the replay budget was spent, so contacts were ignored.
    OverBudget,
    /// A new target is being steered to.
    Steered,
    /// It was further from its target than `snap_distance`.
    TooFar,
    /// Steering made no progress for `stuck_seconds`.
    Stuck,
    /// `always_snap` is set.
    AlwaysSnap,
    /// A body that it is jointed to snapped.
    Jointed,
    /// It sleeps on the server, and was put back.
    Rest,
    /// An actor that does not simulate had left its extrapolated path.
    NewPath,
    /// Its reference frame, the actor that it rides on, was corrected.
    Carried,
    /// It is new, or the way in which it is followed has changed.
    Restarted,
    /// The server teleported it.
    Teleported,
}

impl CorrectionReason {
    pub(crate) fn is_snap(self) -> bool {
        matches!(
            self,
            Self::TooFar | Self::Stuck | Self::AlwaysSnap | Self::Jointed | Self::Teleported
        )
    }
}
