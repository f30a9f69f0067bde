//! How corrections are smoothed.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::settings::{Setting, SettingError, check, seconds, up_to};

/// How the offset that hides a correction fades.
#[derive(Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SmoothingMode {
    /// Corrections are not smoothed. Meshes are still interpolated between fixed steps.
    Disabled,
    /// The offset fades at a steady rate, over the time between updates.
    Linear,
    /// The offset decays with the time constants in `SmoothingSettings`.
    #[default]
    Exponential,
}

/// How a mesh catches up after its actor was corrected.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct SmoothingSettings {
    /// When false, meshes sit on their actors, and show every step and correction.
    pub enabled: bool,
    /// How an offset fades.
    pub mode: SmoothingMode,
    /// The time constant of the location. Shorter is more accurate, longer is smoother. Up to 2 s.
    #[serde(with = "seconds")]
    pub location_time: Duration,
    /// The time constant of the rotation. Up to 2 s.
    #[serde(with = "seconds")]
    pub rotation_time: Duration,
    /// The furthest that a mesh trails its actor, in metres.
    pub max_offset: f32,
    /// A jump of more metres than this is not smoothed at all. A jump that a change of velocity explains, as after a
    /// knock-back, may raise this limit and `max_offset` to five times their values.
    pub snap_distance: f32,
}

impl Default for SmoothingSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            mode: SmoothingMode::Exponential,
            location_time: Duration::from_millis(60),
            rotation_time: Duration::from_millis(60),
            max_offset: 8.0,
            snap_distance: 16.0,
        }
    }
}

impl Setting for SmoothingSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, location_time in up_to(2), rotation_time in up_to(2),
            max_offset in 0.0..=1000.0, snap_distance in 0.0..=1000.0)
    }
}
