//! An actor's movement as plain data.

pub(crate) mod origin;
pub(crate) mod path;
pub(crate) mod precision;

use bevy::prelude::*;
pub(crate) use bevy_rapier3d::rapier::math::Pose;

use crate::clock::Tick;

/// An actor's movement as the server last stated it.
///
/// The authority fills it in [`PreReplication`](crate::ActorSystems::PreReplication). A client's
/// copy changes when a newer state arrives, which for a body that stays on its implied path may be
/// as seldom as [`SendSettings::refresh`](crate::SendSettings::refresh). Writing it has no effect.
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::movement"]
#[reflect(Component)]
#[non_exhaustive]
pub struct ReplicatedMovement {
    /// In this peer's coordinates, or relative to [`frame`](Self::frame).
    pub location: Vec3,
    /// In the world, or relative to [`frame`](Self::frame).
    pub rotation: Quat,
    /// Metres a second, in the world or relative to [`frame`](Self::frame).
    pub linear_velocity: Vec3,
    /// Radians a second. Zero unless the actor simulates physics.
    pub angular_velocity: Vec3,
    /// How fast the game turns an actor that does not simulate physics, in radians a second.
    pub turn_rate: Vec3,
    /// Whether the actor is a dynamic body on the server.
    pub replicate_physics: bool,
    /// Whether its body sleeps or, for any other actor, whether it stands still.
    pub asleep: bool,
    /// The server's physics tick for this state.
    pub tick: Tick,
    /// The actor that this one is attached to, welded into or riding.
    pub frame: Option<Entity>,
}

impl ReplicatedMovement {
    pub(crate) fn new(
        state: RigidBodyState,
        physics: bool,
        tick: Tick,
        frame: Option<Entity>,
    ) -> Self {
        let spin = |wanted| {
            if wanted {
                state.angular_velocity
            } else {
                Vec3::ZERO
            }
        };
        Self {
            location: state.position,
            rotation: state.rotation,
            linear_velocity: state.linear_velocity,
            angular_velocity: spin(physics),
            turn_rate: spin(!physics),
            replicate_physics: physics,
            asleep: state.asleep,
            tick,
            frame,
        }
    }

    /// The same movement as a body's state.
    pub fn state(&self) -> RigidBodyState {
        RigidBodyState {
            position: self.location,
            rotation: self.rotation,
            linear_velocity: self.linear_velocity,
            angular_velocity: self.angular_velocity + self.turn_rate,
            asleep: self.asleep,
        }
    }
}

/// Where a body is and how it moves.
#[derive(Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::movement"]
#[non_exhaustive]
pub struct RigidBodyState {
    /// Metres.
    pub position: Vec3,
    /// A unit quaternion.
    pub rotation: Quat,
    /// Metres a second.
    pub linear_velocity: Vec3,
    /// Radians a second, about the world's axes.
    pub angular_velocity: Vec3,
    /// Whether it is at rest.
    pub asleep: bool,
}

impl RigidBodyState {
    pub(crate) fn still(pose: Pose) -> Self {
        Self {
            position: pose.translation,
            rotation: pose.rotation,
            asleep: true,
            ..default()
        }
    }

    pub(crate) fn pose(&self) -> Pose {
        Pose::from_parts(self.position, self.rotation)
    }

    /// Onward at the same velocities.
    pub(crate) fn ahead(&self, seconds: f32) -> Self {
        path::Path {
            start: *self,
            ..default()
        }
        .at(seconds)
    }

    /// This state as seen from a moving frame.
    pub(crate) fn within(&self, frame: &Self) -> Self {
        let (arm, back) = (self.position - frame.position, frame.rotation.inverse());
        Self {
            position: back * arm,
            rotation: (back * self.rotation).normalize(),
            linear_velocity: back
                * (self.linear_velocity
                    - frame.linear_velocity
                    - frame.angular_velocity.cross(arm)),
            angular_velocity: back * (self.angular_velocity - frame.angular_velocity),
            asleep: self.asleep && frame.asleep,
        }
    }

    /// Undoes [`within`](Self::within).
    pub(crate) fn out_of(&self, frame: &Self) -> Self {
        let arm = frame.rotation * self.position;
        Self {
            position: frame.position + arm,
            rotation: (frame.rotation * self.rotation).normalize(),
            linear_velocity: frame.rotation * self.linear_velocity
                + frame.linear_velocity
                + frame.angular_velocity.cross(arm),
            angular_velocity: frame.rotation * self.angular_velocity + frame.angular_velocity,
            asleep: self.asleep && frame.asleep,
        }
    }

    /// Whether every value is finite, and the rotation near unit length.
    pub(crate) fn is_sound(&self) -> bool {
        self.position.is_finite()
            && self.linear_velocity.is_finite()
            && self.angular_velocity.is_finite()
            && (self.rotation.length_squared() - 1.0).abs() < 0.1
    }

    /// One figure, in metres, for how differently two states look now and a moment later.
    /// `reach` is how far the body extends from its centre.
    pub(crate) fn error(&self, other: &Self, reach: f32) -> f32 {
        const MOMENT: f32 = 0.1;
        // Most of a body is nearer its centre than its corners are.
        let lever = reach * 0.3;
        self.position.distance(other.position)
            + self.linear_velocity.distance(other.linear_velocity) * MOMENT
            + turn_between(self.rotation, other.rotation).length() * lever
            + self.angular_velocity.distance(other.angular_velocity) * MOMENT * lever
    }
}

/// The shortest rotation from one orientation to another, as a scaled axis in the world.
pub(crate) fn turn_between(from: Quat, to: Quat) -> Vec3 {
    let turn = to * from.inverse();
    let (axis, sine) = (turn.xyz() * turn.w.signum(), turn.xyz().length());
    // For small angles the sine is the angle, and the arc tangent is slow.
    if sine < 0.01 {
        axis * 2.0
    } else {
        axis * (2.0 * sine.atan2(turn.w.abs()) / sine)
    }
}

/// Turns an orientation by a scaled axis in the world.
pub(crate) fn turned(rotation: Quat, turn: Vec3) -> Quat {
    if turn == Vec3::ZERO {
        rotation
    } else {
        (Quat::from_scaled_axis(turn) * rotation).normalize()
    }
}

pub(crate) fn pose_of(transform: &Transform) -> Pose {
    Pose::from_parts(transform.translation, transform.rotation)
}

/// The part of a rotation that is about Y. One that is upright already is returned to the bit.
pub(crate) fn upright(rotation: Quat) -> Quat {
    if (rotation.x, rotation.z) == (0.0, 0.0) {
        return rotation;
    }
    Vec4::new(0.0, rotation.y, 0.0, rotation.w)
        .try_normalize()
        .map_or(Quat::IDENTITY, Quat::from_vec4)
}

pub(crate) fn with_pose(transform: &Transform, pose: Pose) -> Transform {
    transform
        .with_translation(pose.translation)
        .with_rotation(pose.rotation)
}
