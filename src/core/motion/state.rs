//! The pose and velocities of a body, as plain data.

use bevy::prelude::*;

use super::pose::{arm, turn_between};

/// Where a body is and how it moves.
#[derive(Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[non_exhaustive]
pub struct RigidBodyState {
    /// Metres.
    pub position: Vec3,
    /// A unit quaternion.
    pub rotation: Quat,
    /// The velocity of the centre of mass, as in Rapier. Metres a second.
    pub linear_velocity: Vec3,
    /// Radians a second, about the world's axes.
    pub angular_velocity: Vec3,
    /// Whether the body is at rest.
    pub asleep: bool,
    /// The centre of mass, relative to the body. The body turns about it, not about `position`.
    #[reflect(ignore)]
    pub(crate) centre: Vec3,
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

    /// This state with zero velocities, and asleep.
    pub(crate) fn stopped(&self) -> Self {
        Self {
            centre: self.centre,
            ..Self::still(self.pose())
        }
    }

    pub(crate) fn centre_of_mass(&self) -> Vec3 {
        self.position + arm(self.rotation, self.centre)
    }

    /// This state with `position` moved to the body's local `centre` of mass, whose path does not depend on spin.
    pub(crate) fn centred(&self, centre: Vec3) -> Self {
        Self {
            position: self.position + arm(self.rotation, centre),
            centre: Vec3::ZERO,
            ..*self
        }
    }

    /// Undoes [`centred`](Self::centred).
    pub(crate) fn uncentred(&self, centre: Vec3) -> Self {
        Self {
            position: self.position - arm(self.rotation, centre),
            centre,
            ..*self
        }
    }

    /// Interpolates the pose a `share` of the way to `next`, about the centre of mass.
    pub(crate) fn towards(&self, next: &Self, share: f32) -> Self {
        let position = self
            .centre_of_mass()
            .lerp(next.centred(self.centre).position, share);
        Self {
            position,
            rotation: self.rotation.lerp(next.rotation, share),
            ..*self
        }
        .uncentred(self.centre)
    }

    /// This state relative to a moving reference frame.
    pub(crate) fn within(&self, frame: &Self) -> Self {
        let (offset, back) = (self.position - frame.position, frame.rotation.inverse());
        let lever = self.centre_of_mass() - frame.centre_of_mass();
        Self {
            position: back * offset,
            rotation: (back * self.rotation).normalize(),
            linear_velocity: back
                * (self.linear_velocity
                    - frame.linear_velocity
                    - frame.angular_velocity.cross(lever)),
            angular_velocity: back * (self.angular_velocity - frame.angular_velocity),
            asleep: self.asleep && frame.asleep,
            centre: self.centre,
        }
    }

    /// Undoes [`within`](Self::within).
    pub(crate) fn out_of(&self, frame: &Self) -> Self {
        let lever = frame.rotation * (self.centre_of_mass() - frame.centre);
        Self {
            position: frame.position + frame.rotation * self.position,
            rotation: (frame.rotation * self.rotation).normalize(),
            linear_velocity: frame.rotation * self.linear_velocity
                + frame.linear_velocity
                + frame.angular_velocity.cross(lever),
            angular_velocity: frame.rotation * self.angular_velocity + frame.angular_velocity,
            asleep: self.asleep && frame.asleep,
            centre: self.centre,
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
        (self.centre_of_mass()).distance(other.centred(self.centre).position)
            + self.linear_velocity.distance(other.linear_velocity) * MOMENT
            + turn_between(self.rotation, other.rotation).length() * lever
            + self.angular_velocity.distance(other.angular_velocity) * MOMENT * lever
    }
}
