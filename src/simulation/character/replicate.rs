//! Sends a character's motion among the extra values of its record.

use bevy::prelude::*;

use smallvec::SmallVec;

use super::motion::{CharacterMotion, MovementMode};
use super::settings::CharacterSettings;
use super::{acceleration::ReplicatedAcceleration, capsule::Character, memory::Memory};
use crate::actor::replication::extra_values::{KeyOf, MOTION_KEY, Received};
use crate::actor::{dirty::DirtyActors, gathered::Gathered};
use crate::wire::quantize::{pack_fine_angle, unpack_fine_angle};
use crate::wire::{codec, extra_values::ExtraValues, extra_values::Key};

/// A mode is sent as its index here, and `MovementMode::Custom` as the index after the last.
const MODES: [MovementMode; 6] = [
    MovementMode::Walking,
    MovementMode::Falling,
    MovementMode::Flying,
    MovementMode::Swimming,
    MovementMode::Climbing,
    MovementMode::Ragdoll,
];

/// Writes each character's mode, view angles, memory and acceleration for sending.
pub(crate) fn pack(
    mut commands: Commands,
    mut dirty: ResMut<DirtyActors>,
    mut characters: Query<(
        Entity,
        Ref<Character>,
        Ref<CharacterMotion>,
        &mut Gathered,
        Option<&mut ReplicatedAcceleration>,
    )>,
    settings: Res<CharacterSettings>,
) {
    for (actor, character, motion, mut gathered, current) in &mut characters {
        let is_packed = gathered.extra.get(MOTION_KEY).is_some();
        if is_packed && !motion.is_changed() && !character.is_changed() && !settings.is_changed() {
            continue;
        }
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

/// Applies received motion to characters that are not predicted. Predicted characters get it through a replay.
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
    fn to_bytes(self) -> SmallVec<[u8; 16]> {
        let known = MODES.iter().position(|&mode| mode == self.mode);
        let (mode, custom) = match self.mode {
            MovementMode::Custom(custom) => (MODES.len(), custom),
            _ => (known.unwrap_or_default(), 0),
        };
        let ([a, b], [c, d]) = (pack_fine_angle(self.yaw), pack_fine_angle(self.pitch));
        [mode as u8, custom, a, b, c, d]
            .into_iter()
            .chain(self.memory.to_bytes())
            .collect()
    }

    /// Sets the yaw and pitch by interpolating a `share` of the way between two records' extra values.
    pub(crate) fn look_between(&mut self, records: [&ExtraValues; 2], share: f32) {
        let [from, to] = records.map(|values| self.with_mode_and_view(values));
        let Self { yaw, pitch, .. } = from.blend(&to, share);
        (self.yaw, self.pitch) = (yaw, pitch);
    }

    fn with_mode_and_view(mut self, values: &ExtraValues) -> Self {
        if let Some((&[mode, custom, a, b, c, d], memory)) =
            values.get(MOTION_KEY).and_then(<[u8]>::split_first_chunk)
        {
            self.memory = Memory::from_bytes(memory);
            self.mode = MODES
                .get(usize::from(mode))
                .copied()
                .unwrap_or(MovementMode::Custom(custom));
            (self.yaw, self.pitch) = (unpack_fine_angle([a, b]), unpack_fine_angle([c, d]));
        }
        self
    }

    /// This motion, updated from a record's extra values. The velocity is sent with the pose.
    pub(crate) fn with_extras(
        mut self,
        values: &ExtraValues,
        acceleration_key: Key,
        character: &Character,
    ) -> Self {
        self = self.with_mode_and_view(values);
        let packed = values
            .get(acceleration_key)
            .and_then(codec::decode::<ReplicatedAcceleration>);
        self.acceleration = packed.unwrap_or_default().unpack(character.acceleration);
        self.coasts = packed.is_none();
        self
    }
}
