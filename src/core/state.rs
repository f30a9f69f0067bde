//! The pose and velocities of a body, as plain data.

use bevy::prelude::*;

use super::pose::turn_between;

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
    pub(crate) fn still(pose: Isometry3d) -> Self {
        Self {
            position: pose.translation.into(),
            rotation: pose.rotation,
            asleep: true,
            ..default()
        }
    }

    pub(crate) fn pose(&self) -> Isometry3d {
        Isometry3d::new(self.position, self.rotation)
    }

    /// This state relative to a moving reference frame.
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
    pub(crate) fn is_valid(&self) -> bool {
        self.position.is_finite()
            && self.linear_velocity.is_finite()
            && self.angular_velocity.is_finite()
            && (self.rotation.length_squared() - 1.0).abs() < 0.1
    }

    /// The difference between two states as one distance in metres, counting rotation and the drift
    /// that their velocities cause in 0.1 s. `reach` is how far the body extends from its centre.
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
