//! `CharacterInput`, and its encoding.

use std::f32::consts::FRAC_PI_2;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::simulation::input::components::ActorInput;
use crate::wire::codec;
use crate::wire::quantize::{pack_fine_angle, pack_signed, unpack_fine_angle, unpack_signed};

/// What a [`Character`](crate::Character) is told to do. It travels in eight bytes.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::character::input"]
#[reflect(Component)]
#[serde(from = "Packed", into = "Packed")]
pub struct CharacterInput {
    /// Which way to go, in the world's axes. A length of 1 is full speed. Up counts only in flight,
    /// in water and on a ladder.
    pub movement: Vec3,
    /// The view's turn about Y, in radians. Zero looks along −Z.
    pub yaw: f32,
    /// The view's tilt, in radians. Up is positive.
    pub pitch: f32,
    /// A press: set it to true, and leave it to the crate to clear.
    pub jump: bool,
}

impl ActorInput for CharacterInput {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.jump]
    }

    fn validate(&mut self) -> bool {
        self.movement = self.movement.clamp_length_max(1.01);
        self.pitch = self.pitch.clamp(-FRAC_PI_2, FRAC_PI_2);
        true
    }

    fn release(&mut self) {
        (self.movement, self.jump) = (Vec3::ZERO, false);
    }
}

/// A larger change of `movement` in one step comes from a key, not from the mouse or a slowly moved stick.
const ABRUPT: f32 = 0.2;

/// Whether two encoded inputs differ by more than a turn of the view would explain.
pub(crate) fn is_abrupt(before: &[u8], now: &[u8]) -> bool {
    let [before, now] =
        [before, now].map(|bytes| codec::decode::<CharacterInput>(bytes).unwrap_or_default());
    before.movement.distance(now.movement) > ABRUPT || now.jump
}

#[derive(Serialize, Deserialize)]
struct Packed([i8; 3], [u8; 2], [u8; 2], bool);

impl From<CharacterInput> for Packed {
    fn from(input: CharacterInput) -> Self {
        let movement = input.movement.to_array().map(|part| pack_signed(part, 1.0));
        Self(
            movement,
            pack_fine_angle(input.yaw),
            pack_fine_angle(input.pitch),
            input.jump,
        )
    }
}

impl From<Packed> for CharacterInput {
    fn from(Packed(movement, yaw, pitch, jump): Packed) -> Self {
        let movement = Vec3::from_array(movement.map(|part| unpack_signed(part, 1.0)));
        Self {
            movement,
            yaw: unpack_fine_angle(yaw),
            pitch: unpack_fine_angle(pitch),
            jump,
        }
    }
}
