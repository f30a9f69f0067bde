//! Delaying a player's own input.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::settings::{Setting, SettingError, seconds, up_to, within};

/// How long a client holds its player's input before acting on it.
///
/// The client then runs that much less far ahead of the server, and predicts the actors near the player
/// for that much less time. Rules get the delayed input; the input components are not delayed.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq)]
#[type_path = "bevy_replicon_actors::core::input_delay"]
#[reflect(Resource)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum InputDelay {
    /// Input acts on the next step.
    #[default]
    None,
    /// This long, to the nearest step. Up to 1 s.
    Fixed(#[serde(with = "seconds")] Duration),
    /// Half the round trip, but at most this long. Up to 1 s.
    UpTo(#[serde(with = "seconds")] Duration),
}

impl InputDelay {
    pub(crate) fn at(self, round_trip: Duration) -> Duration {
        match self {
            Self::None => Duration::ZERO,
            Self::Fixed(delay) => delay,
            Self::UpTo(most) => most.min(round_trip / 2),
        }
    }
}

impl Setting for InputDelay {
    fn validate(&self) -> Result<(), SettingError> {
        within("delay", self.at(Duration::MAX), up_to(1))
    }
}
