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
    /// As `Predict` for actors that the player could soon touch, and for fast, steady actors with rules. The others
    /// are drawn slightly in the past, at or near the newest received time, so they need little extrapolation. Actors
    /// that touch are drawn at the same time.
    #[default]
    Auto,
}

impl Setting for Correction {
    fn validate(&self) -> Result<(), SettingError> {
        Ok(())
    }
}

/// A client corrected an actor. Read it with a `MessageReader`, after [`Smooth`](crate::ActorSystems::Smooth). An
/// actor's corrections within one frame are merged into one message.
#[derive(Message, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct ActorCorrected {
    /// The actor.
    pub entity: Entity,
    /// The reason for the correction.
    pub reason: CorrectionReason,
    /// How far the actor was moved, in metres. For a steered body, its distance from its target.
    pub distance: f32,
    /// How far the actor was turned, in radians. For a steered body, its angle from its target.
    pub angle: f32,
    /// Whether the correction was a hard snap of [`Steer`](crate::Correction::Steer), a teleport, or too far to smooth.
    pub snapped: bool,
}

/// Why an actor was corrected.
#[derive(Reflect, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CorrectionReason {
    /// The server disagreed with the prediction.
    Mispredicted,
    /// The server disagreed with the prediction, but the replay budget was spent, so contacts were ignored.
    OverBudget,
    /// The body is being steered towards a newly received state.
    Steered,
    /// The body was further from its target than `snap_distance`.
    TooFar,
    /// Steering made no progress for `stuck_seconds`.
    Stuck,
    /// `always_snap` is set.
    AlwaysSnap,
    /// The body is jointed to another that snapped.
    Jointed,
    /// The actor is at rest on the server, and was moved back to the server's pose.
    Rest,
    /// An actor that does not simulate had left its extrapolated path.
    NewPath,
    /// The actor's reference frame, such as the platform that it rides, was corrected.
    Carried,
    /// The actor is new, or the client changed how it simulates the actor.
    Restarted,
    /// The server teleported the actor.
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
