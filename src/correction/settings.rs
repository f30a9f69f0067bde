//! The settings of [`Correction::Predict`] and [`Correction::Interpolate`], and those they share.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

#[cfg(doc)]
use crate::Correction;
use crate::settings::{Setting, SettingError, check, seconds, up_to, within};

/// Tunes [`Correction::Predict`], and the prediction of characters.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::settings"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct PredictSettings {
    /// A received state within this many metres of what the client had, counting velocity and
    /// rotation too, is left at that. Zero replays every state. Up to 1.
    pub tolerance: f32,
    /// The most bodies times ticks to replay in a frame. Past it, the smallest errors are added to
    /// the present without regard to contacts. The client's own actors are always replayed.
    pub budget: u32,
}

impl Default for PredictSettings {
    fn default() -> Self {
        Self {
            tolerance: 0.008,
            budget: 3000,
        }
    }
}

impl Setting for PredictSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, tolerance in 0.0..=1.0, budget in 0..=1_000_000)
    }
}

/// Tunes [`Correction::Interpolate`].
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::settings"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct InterpolateSettings {
    /// Added to the delay that the link calls for. Up to 1 s.
    #[serde(with = "seconds")]
    pub extra_delay: Duration,
    /// The tolerance, in metres, that the client asks of the server while this is its default
    /// correction, since it has no physics to fill the gaps. Up to 1.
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

/// What a client asks for, and puts up with, under any correction.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::correction::settings"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct ReceiveSettings {
    /// Asks for a tighter tolerance than the server's own, in metres, at the cost of more bytes.
    pub tolerance: Option<f32>,
    /// How long actors that do not simulate keep to their paths once a snapshot is overdue. Up to 2 s.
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
