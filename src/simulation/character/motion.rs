//! How a character is moving.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBodyDisabled;

use serde::{Deserialize, Serialize};

use super::{memory::Memory, root_motion::RootMotion};
use crate::actor::ties::attachment::Attachment;
use crate::core::motion::pose::wrapped;

/// How a character is moving.
#[derive(Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum MovementMode {
    /// On the ground.
    Walking,
    /// In the air, under gravity.
    #[default]
    Falling,
    /// Free in all three axes, with no gravity. A game starts and ends it, or gives a
    /// [`fly_speed`](crate::CharacterAbilities::fly_speed).
    Flying,
    /// One of the game's own. [`walk`](crate::MoveContext::walk) then keeps the velocity as it is,
    /// and only collides.
    Custom(u8),
    /// In [`Water`](crate::Water).
    Swimming,
    /// On a [`Ladder`](crate::Ladder).
    Climbing,
    /// The character's `RigidBody` is dynamic, so Rapier moves it.
    Ragdoll,
}

/// A character's movement, on every peer: for animation, and for rules to change.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::character::motion"]
#[reflect(Component, Clone)]
#[non_exhaustive]
pub struct CharacterMotion {
    /// Metres a second in the world's axes. While walking or climbing, it is relative to the base.
    pub velocity: Vec3,
    /// The acceleration that the input asks for: its movement times
    /// [`Character::acceleration`](crate::Character::acceleration).
    pub acceleration: Vec3,
    /// The movement mode, such as walking or falling.
    pub mode: MovementMode,
    /// The view's turn about Y, in radians.
    pub yaw: f32,
    /// The view's tilt, in radians.
    pub pitch: f32,
    /// The body that the character stands on or climbs, if that body can move.
    pub base: Option<Entity>,
    /// Set on a proxy whose acceleration is not replicated, so that it keeps its velocity.
    pub(crate) coasts: bool,
    /// Whether the last step moved the character relative to a moving floor. A wall or a conveyor
    /// can do that while `velocity` is zero.
    #[reflect(ignore)]
    pub(crate) slid: bool,
    #[reflect(ignore)]
    pub(crate) memory: Memory,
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

    /// Whether the character is crouched, or on its way down.
    pub fn is_crouching(&self) -> bool {
        self.memory.crouching
    }

    /// Whether the character may move at its sprinting speed.
    pub fn is_sprinting(&self) -> bool {
        self.memory.sprinting
    }

    /// Whether the character is caught with no free place to go to.
    pub fn is_crushed(&self) -> bool {
        self.memory.crushed
    }

    /// Starts root motion, in place of any other. Call it in rules, so that the owner sees it at
    /// once, or on the authority.
    pub fn play(&mut self, motion: RootMotion) {
        self.memory.root_motion = Some(motion);
    }

    /// Cancels root motion. The character keeps its velocity.
    pub fn stop_root_motion(&mut self) {
        self.memory.root_motion = None;
    }

    /// The root motion that is playing.
    pub fn root_motion(&self) -> Option<RootMotion> {
        self.memory.root_motion
    }

    /// Interpolates a `share` of the way to `next`. Discrete fields, such as the mode, change halfway.
    pub(crate) fn blend(&self, next: &Self, share: f32) -> Self {
        let turn = wrapped(next.yaw - self.yaw);
        let nearer = if share < 0.5 { self } else { next };
        Self {
            velocity: self.velocity.lerp(next.velocity, share),
            acceleration: self.acceleration.lerp(next.acceleration, share),
            yaw: nearer.yaw + turn * (share - share.round()),
            pitch: self.pitch.lerp(next.pitch, share),
            ..*nearer
        }
    }

    /// Whether the character will stay as it is until something moves it.
    pub(crate) fn is_at_rest(&self) -> bool {
        self.velocity == Vec3::ZERO
            && self.acceleration == Vec3::ZERO
            && !self.slid
            && !self.memory.resizing
            && self.memory.root_motion.is_none()
    }

    /// Takes the character off its ground or ladder, with this velocity in world space.
    pub(crate) fn let_go(&mut self, velocity: Vec3) {
        self.velocity = velocity;
        if matches!(self.mode, MovementMode::Walking | MovementMode::Climbing) {
            self.mode = MovementMode::Falling;
        }
    }

    pub(crate) fn is_finite(&self) -> bool {
        self.velocity.is_finite()
            && self.acceleration.is_finite()
            && (self.yaw + self.pitch).is_finite()
    }
}

/// Takes a character off its base when its body is disabled, since nothing carries it then.
pub(crate) fn leave_base(
    add: On<Add, RigidBodyDisabled>,
    mut characters: Query<&mut CharacterMotion>,
) {
    if let Ok(mut motion) = characters.get_mut(add.entity) {
        motion.base = None;
    }
}

/// Zeroes a character's motion when it is attached. It runs no rules then, so it would otherwise
/// keep its last velocity and seem to run on the spot.
pub(crate) fn halt(add: On<Add, Attachment>, mut characters: Query<&mut CharacterMotion>) {
    if let Ok(mut motion) = characters.get_mut(add.entity) {
        (
            motion.velocity,
            motion.acceleration,
            motion.base,
            motion.slid,
        ) = default();
        (motion.memory.root_motion, motion.memory.drift) = default();
    }
}
