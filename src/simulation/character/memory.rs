//! The private state that the character controller keeps between steps.
//!
//! Every field is a whole number or a flag, so a replay starts from exactly what the server had. While all are zero,
//! the state takes no bytes on the wire.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use super::root_motion::RootMotion;
use crate::wire::codec::{self, MAX_VALUE};
use crate::wire::quantize::Thousandths;

/// The fields are in order of how often they are used, since trailing zeros are not sent.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Memory {
    /// The horizontal velocity of the ground that the character last left. Air control steers relative to it.
    pub drift: Thousandths,
    /// Whether the character's rules act on another actor, and so must run on a client even while it rests.
    pub reaches: bool,
    /// How much crouching has reduced the capsule's height, in millimetres.
    pub lowered: u32,
    pub crouching: bool,
    /// Whether the capsule is part of the way through crouching or standing up.
    pub resizing: bool,
    pub sprinting: bool,
    /// Whether the character is rising from a jump that releasing the key would cut short.
    pub rising: bool,
    /// For how many more steps the character can jump as if from the ground.
    pub coyote_steps: u16,
    /// For how many more steps a press of jump is remembered.
    pub buffer_steps: u16,
    pub air_jumps_used: u8,
    pub crushed: bool,
    /// The capsule's radius and height as `walk_with` overrode them, in millimetres.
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

    /// Whether both states lead to the same movement. `drift` is left out, since it is a measurement and any difference
    /// in it shows in the velocity.
    pub fn agrees_with(self, other: Self) -> bool {
        let steps = |memory: Self| Self {
            drift: default(),
            root_motion: memory.root_motion.map(RootMotion::without_vector),
            ..memory
        };
        steps(self) == steps(other)
    }
}
