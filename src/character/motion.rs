//! A character's movement, and how it rides in a record.

use bevy::prelude::*;

use super::{Character, CharacterSettings};
use crate::{
    Attachment, ReplicatedAcceleration,
    gather::{Gathered, Stirring},
    payload::{MOTION_SLOT, Received, SlotOf},
    quantize::{pack_fine_angle, unpack_fine_angle},
    wire::{codec, slots::Slots},
};

/// How a character is moving.
#[derive(Reflect, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[type_path = "bevy_replicon_actors::character::motion"]
#[non_exhaustive]
pub enum MovementMode {
    /// On the ground.
    Walking,
    /// In the air, under gravity.
    #[default]
    Falling,
    /// Free in all three axes, with no gravity. Only a game starts or ends it.
    Flying,
    /// One of the game's own. [`walk`](crate::MoveContext::walk) then keeps the velocity as it is,
    /// and only collides.
    Custom(u8),
}

/// A character's movement, on every peer: for animation, and for rules to change.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::character::motion"]
#[reflect(Component)]
#[non_exhaustive]
pub struct CharacterMotion {
    /// Metres a second in the world's axes. While walking, it is relative to the ground.
    pub velocity: Vec3,
    /// What the input asks for: its movement times [`Character::acceleration`].
    pub acceleration: Vec3,
    /// What it is doing.
    pub mode: MovementMode,
    /// The view's turn about Y, in radians.
    pub yaw: f32,
    /// The view's tilt, in radians.
    pub pitch: f32,
    /// The body that it stands on, if that can move.
    pub base: Option<Entity>,
    /// Set on a proxy whose acceleration is unknown.
    pub(crate) coasts: bool,
}

impl CharacterMotion {
    /// The direction of the view.
    pub fn view(&self) -> Vec3 {
        Quat::from_euler(EulerRot::YXZ, self.yaw, self.pitch, 0.0) * Vec3::NEG_Z
    }

    /// Adds a velocity, which lifts the character off the ground if it points upwards. Call it on the
    /// authority, or in rules.
    pub fn launch(&mut self, velocity: Vec3) {
        self.velocity += velocity;
    }

    /// Takes it off its ground, with this velocity in the world.
    pub(crate) fn let_go(&mut self, velocity: Vec3) {
        self.velocity = velocity;
        if self.mode == MovementMode::Walking {
            self.mode = MovementMode::Falling;
        }
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.velocity.is_finite()
            && self.acceleration.is_finite()
            && (self.yaw + self.pitch).is_finite()
    }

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

    /// This motion with all that a record's slots say. The velocity travels with the pose.
    pub(crate) fn with_slots(
        mut self,
        slots: &Slots,
        acceleration_slot: u8,
        character: &Character,
    ) -> Self {
        if let Some(&[mode, custom, a, b, c, d]) = slots.get(MOTION_SLOT) {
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
        let packed = slots
            .get(acceleration_slot)
            .and_then(codec::decode::<ReplicatedAcceleration>);
        self.acceleration = packed.unwrap_or_default().unpack(character.acceleration);
        self.coasts = packed.is_none();
        self
    }
}

/// An attached character runs no rules, so it would otherwise seem to run for ever.
pub(super) fn halt(add: On<Add, Attachment>, mut characters: Query<&mut CharacterMotion>) {
    if let Ok(mut motion) = characters.get_mut(add.entity) {
        (motion.velocity, motion.acceleration, motion.base) = default();
    }
}

pub(super) fn pack(
    mut commands: Commands,
    mut stirring: ResMut<Stirring>,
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
        stirring.set_slot(actor, &mut gathered, MOTION_SLOT, Some(&motion.to_bytes()));
        if motion.is_changed() {
            stirring.add(actor, &mut gathered);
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

/// A character that the client simulates takes its motion in a replay instead.
pub(super) fn unpack(
    mut characters: Query<(&Character, &Received, &mut CharacterMotion), Changed<Received>>,
    slot: Res<SlotOf<ReplicatedAcceleration>>,
) {
    for (character, received, mut motion) in characters
        .iter_mut()
        .filter(|(_, received, _)| !received.predicts)
    {
        *motion = motion.with_slots(&received.slots, slot.0, character);
    }
}
