//! Packs real numbers into bytes, for values that are sent in an actor's record.
//!
//! Each function rounds to nearest, keeps zero exact, and clamps values that are out of range. NaN packs as zero.

use std::f32::consts::TAU;

use bevy::math::{IVec3, Vec3};
use serde::{Deserialize, Serialize};

/// A vector, rounded to thousandths.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Thousandths([i32; 3]);

impl Thousandths {
    pub fn new(vector: Vec3) -> Self {
        Self((vector * 1000.0).round().as_ivec3().to_array())
    }

    pub fn get(self) -> Vec3 {
        IVec3::from_array(self.0).as_vec3() / 1000.0
    }
}

/// From 0 to `max`, as 0 to 255.
pub fn pack_unsigned(value: f32, max: f32) -> u8 {
    if max > 0.0 {
        (value / max * 255.0).round() as u8
    } else {
        0
    }
}

/// Undoes [`pack_unsigned`], to within a 510th of `max`.
pub fn unpack_unsigned(packed: u8, max: f32) -> f32 {
    f32::from(packed) / 255.0 * max
}

/// From `-max` to `max`, as −127 to 127.
pub fn pack_signed(value: f32, max: f32) -> i8 {
    if max > 0.0 {
        ((value / max).clamp(-1.0, 1.0) * 127.0).round() as i8
    } else {
        0
    }
}

/// Undoes [`pack_signed`], to within a 254th of `max`.
pub fn unpack_signed(packed: i8, max: f32) -> f32 {
    f32::from(packed.max(-127)) / 127.0 * max
}

/// Any angle in radians, as 0 to 255 for 0 to 2π.
pub fn pack_angle(angle: f32) -> u8 {
    pack_unsigned(angle.rem_euclid(TAU), TAU)
}

/// Undoes [`pack_angle`], to within 0.71°.
pub fn unpack_angle(packed: u8) -> f32 {
    unpack_unsigned(packed, TAU)
}

/// Any angle in radians, in two bytes: fine enough to aim with.
pub fn pack_fine_angle(angle: f32) -> [u8; 2] {
    ((angle.rem_euclid(TAU) / TAU * 65_536.0).round() as u32 as u16).to_le_bytes()
}

/// Undoes [`pack_fine_angle`], to within 0.003°, giving −π to π.
pub fn unpack_fine_angle(packed: [u8; 2]) -> f32 {
    f32::from(i16::from_le_bytes(packed)) / 65_536.0 * TAU
}
