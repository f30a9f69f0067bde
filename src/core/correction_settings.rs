//! The settings of each correction, and those that they share.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::settings::{Setting, SettingError, check, seconds, up_to, within};

/// Tunes [`Correction::Predict`](crate::Correction::Predict), and the prediction of characters.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::settings"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct PredictSettings {
    /// A received state within this many metres of the prediction, counting velocity and rotation
    /// too, causes no replay. Zero replays every state. Up to 1.
    pub tolerance: f32,
    /// The most body-ticks (bodies times ticks) to replay in a frame. Over budget, the smallest errors
    /// are added to the present state without a replay, ignoring contacts. Jointed bodies are replayed
    /// together or not at all. The client's own actors are always replayed. An actor with an override
    /// is replayed until the frame has used the override's budget.
    pub budget: u32,
}

impl Default for PredictSettings {
    fn default() -> Self {
        Self {
            tolerance: 0.008,
            budget: 800,
        }
    }
}

impl Setting for PredictSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, tolerance in 0.0..=1.0, budget in 0..=1_000_000)
    }
}

/// Tunes [`Correction::Interpolate`](crate::Correction::Interpolate).
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::settings"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct InterpolateSettings {
    /// Added to the interpolation delay that the connection needs. Up to 1 s.
    #[serde(with = "seconds")]
    pub extra_delay: Duration,
    /// The tolerance, in metres, that the client asks of the server while `Interpolate` is its default
    /// correction, since no physics then fills the gaps between updates. Up to 1.
    pub tolerance: f32,
}

impl Default for InterpolateSettings {
    fn default() -> Self {
        Self {
            extra_delay: Duration::ZERO,
            tolerance: 0.008,
        }
    }
}

impl Setting for InterpolateSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, extra_delay in up_to(1), tolerance in 0.0..=1.0)
    }
}

/// A client's tolerance and extrapolation limit, under any correction.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::settings"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct ReceiveSettings {
    /// Asks for a tighter tolerance than the server's own, in metres, at the cost of more bytes.
    pub tolerance: Option<f32>,
    /// How long actors that do not simulate are extrapolated once a snapshot is overdue. Up to 2 s.
    #[serde(with = "seconds")]
    pub max_extrapolation: Duration,
}

impl Default for ReceiveSettings {
    fn default() -> Self {
        Self {
            tolerance: None,
            max_extrapolation: Duration::from_millis(200),
        }
    }
}

impl Setting for ReceiveSettings {
    fn validate(&self) -> Result<(), SettingError> {
        within("tolerance", self.tolerance.unwrap_or(0.0), 0.0..=1.0)?;
        check!(self, max_extrapolation in up_to(2))
    }
}

/// Tunes [`Correction::Steer`](crate::Correction::Steer). The defaults are Unreal's, in metres.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::steer"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct SteerSettings {
    /// A body is steered towards its *aim*: the received state, extrapolated by this share of the
    /// one-way delay. Up to 2.
    pub ping_extrapolation: f32,
    /// The longest one-way delay that `ping_extrapolation` is applied to. Up to 2 s.
    #[serde(with = "seconds")]
    pub ping_limit: Duration,
    /// The error that each metre from the aim counts for.
    pub error_per_metre: f32,
    /// The error that each radian from the aim counts for.
    pub error_per_radian: f32,
    /// Below this error the body is left alone.
    pub max_restored_error: f32,
    /// Whether to snap rather than ever blend.
    pub always_snap: bool,
    /// A body further from the aim than this many metres snaps.
    pub snap_distance: f32,
    /// A body that has been stuck for longer than this snaps. Up to 60 s.
    #[serde(with = "seconds")]
    pub stuck_seconds: Duration,
    /// A body may be stuck if it moves fewer metres than this towards the aim in a step.
    pub stuck_progress: f32,
    /// A body that gains less than `stuck_progress` is stuck if the dot product of its offsets to the
    /// aim, on this step and the last, exceeds this. In square metres.
    pub stuck_similarity: f32,
    /// The added velocity is the offset to the aim times this, times the step.
    pub linear_gain: f32,
    /// The added angular velocity is the rotation to the aim times this, times the step.
    pub angular_gain: f32,
    /// The share of the distance to the aim that the position closes on each step. Up to 1.
    pub position_lerp: f32,
    /// The share of the angle to the aim that the rotation closes on each step. Up to 1.
    pub angle_lerp: f32,
}

impl Default for SteerSettings {
    fn default() -> Self {
        Self {
            ping_extrapolation: 0.1,
            ping_limit: Duration::from_millis(100),
            error_per_metre: 100.0,
            error_per_radian: 57.3,
            max_restored_error: 1.0,
            always_snap: false,
            snap_distance: 4.0,
            stuck_seconds: Duration::from_millis(500),
            stuck_progress: 0.15,
            stuck_similarity: 0.01,
            linear_gain: 100.0,
            angular_gain: 10.0,
            position_lerp: 0.0,
            angle_lerp: 0.4,
        }
    }
}

impl Setting for SteerSettings {
    fn validate(&self) -> Result<(), SettingError> {
        const ANY: std::ops::RangeInclusive<f32> = 0.0..=100_000.0;
        check!(self, ping_extrapolation in 0.0..=2.0, ping_limit in up_to(2), error_per_metre in ANY,
            error_per_radian in ANY, max_restored_error in ANY, snap_distance in ANY, stuck_seconds in up_to(60),
            stuck_progress in ANY, stuck_similarity in ANY, linear_gain in ANY, angular_gain in ANY,
            position_lerp in 0.0..=1.0, angle_lerp in 0.0..=1.0)
    }
}
