//! How characters are sent, simulated and smoothed.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::settings::{Setting, SettingError, check, seconds, up_to};
use crate::core::smoothing::{SmoothingMode, SmoothingSettings};

/// How characters are sent, simulated and smoothed. The smoothing defaults are Unreal's.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::character"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct CharacterSettings {
    /// Whether the server sends [`ReplicatedAcceleration`](crate::ReplicatedAcceleration). Without
    /// it, proxies keep their velocity, and no character's input is relayed.
    pub replicate_acceleration: bool,
    /// Whether a client simulates each received state forward to its own current tick. Unreal does
    /// not, and so shows other players late.
    pub simulate_to_present: bool,
    /// How long a simulated proxy keeps moving with no update. Up to 2 s.
    #[serde(with = "seconds")]
    pub max_extrapolation: Duration,
    /// How a mesh catches up after its character was corrected.
    pub smoothing: SmoothingMode,
    /// The time constant for smoothing the mesh's location. Up to 2 s, as are the next three.
    #[serde(with = "seconds")]
    pub location_time: Duration,
    /// The time constant for smoothing the mesh's rotation.
    #[serde(with = "seconds")]
    pub rotation_time: Duration,
    /// The time constant of a remote player's location on a listen server.
    #[serde(with = "seconds")]
    pub listen_location_time: Duration,
    /// The time constant of a remote player's rotation on a listen server.
    #[serde(with = "seconds")]
    pub listen_rotation_time: Duration,
    /// The furthest that a mesh trails its character, in metres.
    pub max_offset: f32,
    /// A correction of more metres than this is not smoothed at all, unless it is a
    /// [knock-back](crate::SmoothingSettings::snap_distance).
    pub snap_distance: f32,
}

impl Default for CharacterSettings {
    fn default() -> Self {
        Self {
            replicate_acceleration: true,
            simulate_to_present: true,
            max_extrapolation: Duration::from_millis(250),
            smoothing: SmoothingMode::Exponential,
            location_time: Duration::from_millis(100),
            rotation_time: Duration::from_millis(50),
            listen_location_time: Duration::from_millis(40),
            listen_rotation_time: Duration::from_millis(33),
            max_offset: 2.56,
            snap_distance: 3.84,
        }
    }
}

impl Setting for CharacterSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, max_extrapolation in up_to(2), location_time in up_to(2), rotation_time in up_to(2),
            listen_location_time in up_to(2), listen_rotation_time in up_to(2),
            max_offset in 0.0..=1000.0, snap_distance in 0.0..=1000.0)
    }
}

impl CharacterSettings {
    pub(crate) fn smoothing(&self, enabled: bool, on_authority: bool) -> SmoothingSettings {
        SmoothingSettings {
            enabled,
            mode: self.smoothing,
            location_time: if on_authority {
                self.listen_location_time
            } else {
                self.location_time
            },
            rotation_time: if on_authority {
                self.listen_rotation_time
            } else {
                self.rotation_time
            },
            max_offset: self.max_offset,
            snap_distance: self.snap_distance,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::actor::smoother::mesh::MeshSmoothing;

    /// A character's offset after a jump of `metres`, on each of three frames of 20 ms.
    fn offsets(mode: SmoothingMode, on_authority: bool, metres: f32) -> [f32; 3] {
        let settings = CharacterSettings {
            smoothing: mode,
            ..default()
        }
        .smoothing(true, on_authority);
        let mut smoother = MeshSmoothing::default();
        smoother.record_step(Isometry3d::from_xyz(metres, 0.0, 0.0), 1);
        smoother.jump_to(Isometry3d::IDENTITY);
        [(); 3].map(|()| {
            smoother.fade(
                &settings,
                Duration::from_millis(20),
                Duration::from_millis(50),
            );
            (smoother.drawn(1, 1.0).translation.x * 1000.0).round() / 1000.0
        })
    }

    #[test]
    fn each_mode_fades_as_worked_out_by_hand() {
        assert_eq!(offsets(SmoothingMode::Disabled, false, 1.0), [0.0; 3]);
        assert_eq!(offsets(SmoothingMode::Linear, false, 1.0), [0.6, 0.2, 0.0]);
        assert_eq!(
            offsets(SmoothingMode::Exponential, false, 1.0),
            [0.819, 0.67, 0.549]
        );
        assert_eq!(
            offsets(SmoothingMode::Exponential, true, 1.0),
            [0.607, 0.368, 0.223]
        );
    }

    #[test]
    fn a_long_offset_is_shortened_and_a_longer_one_dropped() {
        assert_eq!(offsets(SmoothingMode::Linear, false, 3.8)[0], 1.536);
        assert_eq!(offsets(SmoothingMode::Linear, false, 3.9)[0], 0.0);
    }
}
