//! A joint's settings in serializable form, with only the axes in use.

use bevy::prelude::*;
use bevy_rapier3d::{
    prelude::*,
    rapier::{
        dynamics::{GenericJoint as RawJoint, JointEnabled, JointLimits, JointMotor},
        math::Pose,
    },
};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) struct JointData {
    /// The joint's anchor and basis on each of its two bodies.
    frames: [(Vec3, Quat); 2],
    /// The locked, limited, driven and coupled axes.
    masks: [u8; 4],
    limits: Vec<[f32; 2]>,
    /// Each motor's parameters, and whether its model is force-based.
    motors: Vec<([f32; 5], bool)>,
    softness: [f32; 2],
    contacts: bool,
    enabled: bool,
}

fn axes(mask: u8) -> impl Iterator<Item = usize> {
    (0..6).filter(move |axis| mask & 1 << axis != 0)
}

impl JointData {
    pub fn new(joint: &TypedJoint) -> Self {
        let raw = &joint.as_ref().raw;
        let motor = |axis: usize| {
            let JointMotor {
                target_vel,
                target_pos,
                stiffness,
                damping,
                max_force,
                model,
                impulse: _,
            } = raw.motors[axis];
            (
                [target_vel, target_pos, stiffness, damping, max_force],
                model == MotorModel::ForceBased,
            )
        };
        Self {
            frames: [raw.local_frame1, raw.local_frame2]
                .map(|frame| (frame.translation, frame.rotation)),
            masks: [
                raw.locked_axes,
                raw.limit_axes,
                raw.motor_axes,
                raw.coupled_axes,
            ]
            .map(|mask| mask.bits()),
            limits: axes(raw.limit_axes.bits())
                .map(|axis| [raw.limits[axis].min, raw.limits[axis].max])
                .collect(),
            motors: axes(raw.motor_axes.bits()).map(motor).collect(),
            softness: [raw.softness.natural_frequency, raw.softness.damping_ratio],
            contacts: raw.contacts_enabled,
            enabled: raw.enabled != JointEnabled::Disabled,
        }
    }

    /// Whether the anchors are finite, the bases near unit length and nothing is NaN. Limits and forces
    /// may be infinite.
    pub fn is_valid(&self) -> bool {
        let motors = self.motors.iter().flat_map(|(numbers, _)| numbers);
        let mut numbers = self
            .limits
            .iter()
            .flatten()
            .chain(motors)
            .chain(&self.softness);
        self.frames
            .iter()
            .all(|(anchor, basis)| anchor.is_finite() && (basis.length() - 1.0).abs() < 0.1)
            && numbers.all(|number| !number.is_nan())
    }

    pub fn joint(&self) -> TypedJoint {
        let mut raw = RawJoint::default();
        [raw.local_frame1, raw.local_frame2] = self
            .frames
            .map(|(anchor, basis)| Pose::from_parts(anchor, basis));
        [
            raw.locked_axes,
            raw.limit_axes,
            raw.motor_axes,
            raw.coupled_axes,
        ] = self.masks.map(JointAxesMask::from_bits_truncate);
        for (axis, &limits) in axes(self.masks[1]).zip(&self.limits) {
            raw.limits[axis] = JointLimits::from(limits);
        }
        for (axis, &([target_vel, target_pos, stiffness, damping, max_force], by_force)) in
            axes(self.masks[2]).zip(&self.motors)
        {
            let model = if by_force {
                MotorModel::ForceBased
            } else {
                MotorModel::AccelerationBased
            };
            raw.motors[axis] = JointMotor {
                target_vel,
                target_pos,
                stiffness,
                damping,
                max_force,
                model,
                impulse: 0.0,
            };
        }
        [raw.softness.natural_frequency, raw.softness.damping_ratio] = self.softness;
        raw.contacts_enabled = self.contacts;
        raw.set_enabled(self.enabled);
        TypedJoint::GenericJoint(GenericJoint { raw })
    }
}

/// A joint's local anchor on each body, if it is enabled and locks all three linear axes.
pub(crate) fn pivot_of(joint: &TypedJoint) -> Option<[Vec3; 2]> {
    let joint: &GenericJoint = joint.as_ref();
    let holds = joint.raw.is_enabled() && joint.locked_axes().contains(JointAxesMask::LIN_AXES);
    holds.then(|| [joint.local_anchor1(), joint.local_anchor2()])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_motors_and_anchors_survive() {
        let hinge = RevoluteJointBuilder::new(Vec3::Z)
            .local_anchor1(Vec3::X)
            .limits([-1.0, 2.0])
            .motor_velocity(3.0, 4.0);
        for joint in [
            TypedJoint::from(hinge),
            SpringJointBuilder::new(2.0, 50.0, 1.0).into(),
            RopeJointBuilder::new(3.0).into(),
        ] {
            assert_eq!(JointData::new(&joint).joint().as_ref(), joint.as_ref());
        }
    }
}
