//! How a character is moving.

use bevy::prelude::*;

use crate::actor::attachment::Attachment;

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
    /// The acceleration that the input asks for: its movement times
    /// [`Character::acceleration`](crate::Character::acceleration).
    pub acceleration: Vec3,
    /// What it is doing.
    pub mode: MovementMode,
    /// The view's turn about Y, in radians.
    pub yaw: f32,
    /// The view's tilt, in radians.
    pub pitch: f32,
    /// The body that it stands on, if that can move.
    pub base: Option<Entity>,
    /// Set on a proxy whose acceleration is not replicated, so that it keeps its velocity.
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
}

/// Zeroes a character's motion when it is attached. It runs no rules then, so it would otherwise
/// keep its last velocity and seem to run on the spot.
pub(crate) fn halt(add: On<Add, Attachment>, mut characters: Query<&mut CharacterMotion>) {
    if let Ok(mut motion) = characters.get_mut(add.entity) {
        (motion.velocity, motion.acceleration, motion.base) = default();
    }
}
