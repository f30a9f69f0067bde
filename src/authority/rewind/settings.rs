//! How far back the server rewinds.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::settings::{Setting, SettingError, check, seconds, up_to};

/// How far the server rewinds for a client.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::rewind"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct RewindSettings {
    /// The length of the history, and so the furthest back that a client may claim to have seen.
    /// It needs to cover a round trip plus the interpolation delay. Up to 2 s.
    #[serde(with = "seconds")]
    pub max_rewind: Duration,
}

impl Default for RewindSettings {
    fn default() -> Self {
        Self {
            max_rewind: Duration::from_millis(600),
        }
    }
}

impl Setting for RewindSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, max_rewind in up_to(2))
    }
}
