//! What a character's rules remember between steps, beyond its public motion.
//!
//! It is all whole numbers, so a replay starts from exactly what the server had. While it is all
//! zero it takes no bytes.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::root_motion::RootMotion;
use crate::wire::{
    codec::{self, MAX_VALUE},
    quantize::Thousandths,
};

/// The fields are in order of how often they are used, since trailing zeros are not sent.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Memory {
    /// The level velocity of the ground that it left, which steering in the air adds to.
    pub drift: Thousandths,
    /// Whether its rules act on another actor, and so must run on a client even while it rests.
    pub reaches: bool,
    /// How far crouching has lowered its crown, in millimetres.
    pub lowered: u32,
    pub crouching: bool,
    /// Whether its height is changing.
    pub resizing: bool,
    pub sprinting: bool,
    /// Whether it is rising from a jump that letting go would cut short.
    pub rising: bool,
    /// For how many more steps it can jump as if from the ground.
    pub coyote_steps: u16,
    /// For how many more steps a press of jump is remembered.
    pub buffer_steps: u16,
    pub air_jumps_used: u8,
    pub crushed: bool,
    /// The radius and height that rules gave it, in millimetres.
    pub size: Option<[u32; 2]>,
    pub root_motion: Option<RootMotion>,
}

impl Memory {
    pub fn to_bytes(self) -> codec::Value {
        let mut bytes = match self == default() {
            true => default(),
            false => codec::encode(&self).unwrap_or_default(),
        };
        bytes.truncate(
            bytes
                .iter()
                .rposition(|&byte| byte != 0)
                .map_or(0, |last| last + 1),
        );
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        let mut padded = [0; MAX_VALUE];
        padded
            .iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = *from);
        codec::decode_start(&padded).map_or_else(default, |(memory, _)| memory)
    }

    /// Whether both lead to the same movement. The drift is left out: it is measured, and shows in
    /// the velocity.
    pub fn agrees_with(self, other: Self) -> bool {
        let steps = |memory: Self| Self {
            drift: default(),
            root_motion: memory.root_motion.map(RootMotion::without_vector),
            ..memory
        };
        steps(self) == steps(other)
    }
}
