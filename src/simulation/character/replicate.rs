//! Sends a character's motion among the extra values of its record.

use bevy::prelude::*;

use super::motion::{CharacterMotion, MovementMode};
use super::{
    acceleration::ReplicatedAcceleration, capsule::Character, settings::CharacterSettings,
};
use crate::actor::extra_values::{KeyOf, MOTION_KEY, Received};
use crate::actor::{dirty::DirtyActors, gathered::Gathered};
use crate::wire::quantize::{pack_fine_angle, unpack_fine_angle};
use crate::wire::{codec, extra_values::ExtraValues};

/// Writes each character's mode, view angles and acceleration for sending.
pub(crate) fn pack(
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    mut characters: Query<(
        Entity,
        &Character,
        Ref<CharacterMotion>,
        &mut Gathered,
        Option<&mut ReplicatedAcceleration>,
    )>,
    settings: Res<CharacterSettings>,
) {
    for (actor, character, motion, mut gathered, current) in &mut characters {
        dirty.set_value(actor, &mut gathered, MOTION_KEY, Some(&motion.to_bytes()));
        if motion.is_changed() {
            dirty.add(actor, &mut gathered);
        }
        let packed = ReplicatedAcceleration::pack(motion.acceleration, character.acceleration);
        match (current, settings.replicate_acceleration) {
            (Some(mut current), true) => drop(current.set_if_neq(packed)),
            (None, true) => drop(commands.entity(actor).insert(packed)),
            (Some(_), false) => drop(commands.entity(actor).remove::<ReplicatedAcceleration>()),
            (None, false) => {}
        }
    }
}

/// Applies received motion to characters that are not predicted. The others get it in a replay.
pub(crate) fn unpack(
    mut characters: Query<(&Character, &Received, &mut CharacterMotion), Changed<Received>>,
    key: Res<KeyOf<ReplicatedAcceleration>>,
) {
    for (character, received, mut motion) in characters
        .iter_mut()
        .filter(|(_, received, _)| !received.predicts)
    {
        *motion = motion.with_extras(&received.values, key.0, character);
    }
}

impl CharacterMotion {
    fn to_bytes(self) -> [u8; 6] {
        let (mode, custom) = match self.mode {
            MovementMode::Walking => (0, 0),
            MovementMode::Falling => (1, 0),
            MovementMode::Flying => (2, 0),
            MovementMode::Custom(custom) => (3, custom),
        };
        let ([a, b], [c, d]) = (pack_fine_angle(self.yaw), pack_fine_angle(self.pitch));
        [mode, custom, a, b, c, d]
    }

    /// This motion, updated from a record's extra values. The velocity is sent with the pose.
    pub(crate) fn with_extras(
        mut self,
        values: &ExtraValues,
        acceleration_key: u8,
        character: &Character,
    ) -> Self {
        if let Some(&[mode, custom, a, b, c, d]) = values.get(MOTION_KEY) {
            let known = [
                MovementMode::Walking,
                MovementMode::Falling,
                MovementMode::Flying,
            ];
            self.mode = known
                .get(usize::from(mode))
                .copied()
                .unwrap_or(MovementMode::Custom(custom));
            (self.yaw, self.pitch) = (unpack_fine_angle([a, b]), unpack_fine_angle([c, d]));
        }
        let packed = values
            .get(acceleration_key)
            .and_then(codec::decode::<ReplicatedAcceleration>);
        self.acceleration = packed.unwrap_or_default().unpack(character.acceleration);
        self.coasts = packed.is_none();
        self
    }
}
