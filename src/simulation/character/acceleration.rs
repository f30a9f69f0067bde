//! A character's acceleration in three bytes.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::wire::quantize::{
    pack_angle, pack_signed, pack_unsigned, unpack_angle, unpack_signed, unpack_unsigned,
};

/// A character's acceleration in three bytes, relative to a maximum that both peers know.
///
/// The crate packs and unpacks it. Read the result in [`CharacterMotion`](crate::CharacterMotion).
#[derive(
    Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq,
)]
#[type_path = "bevy_replicon_actors::character::acceleration"]
#[reflect(Component)]
pub struct ReplicatedAcceleration {
    direction: u8,
    magnitude: u8,
    vertical: i8,
}

impl ReplicatedAcceleration {
    /// Rounds to nearest. The horizontal and vertical parts are each clamped to `max`.
    pub fn pack(acceleration: Vec3, max: f32) -> Self {
        let magnitude = pack_unsigned(acceleration.xz().length(), max);
        Self {
            direction: if magnitude == 0 {
                0
            } else {
                pack_angle(acceleration.xz().to_angle())
            },
            magnitude,
            vertical: pack_signed(acceleration.y, max),
        }
    }

    /// The acceleration, to within 0.71° and 0.4% of `max`.
    pub fn unpack(self, max: f32) -> Vec3 {
        let flat =
            Vec2::from_angle(unpack_angle(self.direction)) * unpack_unsigned(self.magnitude, max);
        Vec3::new(flat.x, unpack_signed(self.vertical, max), flat.y)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::codec;

    fn round_trip(acceleration: Vec3, max: f32) -> Vec3 {
        let bytes = codec::encode(&ReplicatedAcceleration::pack(acceleration, max)).unwrap();
        assert_eq!(bytes.len(), 3);
        codec::decode::<ReplicatedAcceleration>(&bytes)
            .unwrap()
            .unpack(max)
    }

    #[test]
    fn every_direction_comes_back_within_half_a_step() {
        for tenth in -3600..3600 {
            let sent = Quat::from_rotation_y((tenth as f32 / 10.0).to_radians())
                * Vec3::new(13.0, -7.0, 0.0);
            let back = round_trip(sent, 20.0);
            assert!(sent.xz().angle_to(back.xz()).abs() <= 0.71f32.to_radians());
            assert!((back.xz().length() - 13.0).abs() <= 20.0 / 510.0);
            assert!((back.y + 7.0).abs() <= 20.0 / 254.0);
        }
    }

    #[test]
    fn zero_and_the_maximum_are_exact_and_more_is_clamped() {
        assert_eq!(round_trip(Vec3::ZERO, 20.0), Vec3::ZERO);
        assert_eq!(
            round_trip(Vec3::new(20.0, -20.0, 0.0), 20.0),
            Vec3::new(20.0, -20.0, 0.0)
        );
        assert_eq!(
            round_trip(Vec3::new(500.0, 500.0, 0.0), 20.0),
            Vec3::new(20.0, 20.0, 0.0)
        );
        assert_eq!(round_trip(Vec3::ONE, 0.0), Vec3::ZERO);
        assert_eq!(round_trip(Vec3::NAN, 20.0), Vec3::ZERO);
    }
}
