//! How finely movement is rounded for sending.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::settings::{Setting, SettingError, check};

/// How finely an actor's movement is rounded for sending. Choose the coarsest that looks right.
///
/// Steps run from 0.0001 to 0.5, and are rounded down to 1, 2 or 5 times a power of ten. A value
/// arrives within half a step on each axis.
#[derive(Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[serde(default, deny_unknown_fields)]
pub struct Precision {
    /// The step of the location, in metres.
    pub location: f32,
    /// Bits for each of three components, from 5 to 20. A rotation arrives within
    /// `5.5 / 2^bits` radians: 0.3° at 10 bits.
    pub rotation_bits: u8,
    /// The step of the velocity, in metres a second.
    pub linear_velocity: f32,
    /// The step of the angular velocity, in radians a second.
    pub angular_velocity: f32,
}

impl Precision {
    /// For debris and distant things.
    pub const COARSE: Self = Self::new(0.01, 8, 0.05, 0.1);
    /// For things up to a few metres across.
    pub const DEFAULT: Self = Self::new(0.002, 10, 0.02, 0.05);
    /// For ships, platforms and anything else on which a small turn moves the edge far.
    pub const FINE: Self = Self::new(0.0001, 16, 0.001, 0.0005);

    pub(crate) const ROTATION_BITS: std::ops::RangeInclusive<u8> = 5..=20;

    pub(crate) const fn new(location: f32, rotation_bits: u8, linear: f32, angular: f32) -> Self {
        Self {
            location,
            rotation_bits,
            linear_velocity: linear,
            angular_velocity: angular,
        }
    }
}

impl Default for Precision {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Setting for Precision {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, location in 0.0001..=0.5, rotation_bits in Precision::ROTATION_BITS,
            linear_velocity in 0.0001..=0.5, angular_velocity in 0.0001..=0.5)
    }
}
