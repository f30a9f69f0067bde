//! The joints that can pull a kinematic body, which Rapier's solver never moves.

use bevy::prelude::*;
use bevy_rapier3d::rapier::dynamics::{GenericJoint, JointAxesMask, MotorModel};

use crate::physics::body::{Body, BodyId};
use crate::physics::scene::Scene;

/// One joint, as seen from the body that it pulls.
pub(crate) struct Tether<'a> {
    /// The anchor on the pulled body, in that body's local space.
    pub own_anchor: Vec3,
    pub other: Body<'a>,
    /// The anchor on the other body, in the world.
    pub anchor: Vec3,
    pub pull: Pull,
}

pub(crate) enum Pull {
    /// Keeps the anchors together.
    Pin,
    /// Keeps the anchors within this many metres of each other.
    Rope(f32),
    /// In metres, newtons a metre, and newton seconds a metre.
    Spring {
        rest: f32,
        stiffness: f32,
        damping: f32,
    },
}

impl<'a> Tether<'a> {
    /// A tether from a joint that the pulled body's rules make. The pulled body is the joint's first body.
    pub fn made(
        joint: &bevy_rapier3d::prelude::GenericJoint,
        other: Body<'a>,
        mass: f32,
    ) -> Option<Self> {
        Self::new(&joint.raw, true, other, mass)
    }

    /// `None` unless the joint is a rope, spring or pin. The pulled body has `mass` kilograms.
    fn new(joint: &GenericJoint, is_first: bool, other: Body<'a>, mass: f32) -> Option<Self> {
        let (own, far) = match is_first {
            true => (joint.local_frame1, joint.local_frame2),
            false => (joint.local_frame2, joint.local_frame1),
        };
        Some(Self {
            own_anchor: own.translation,
            other,
            anchor: *other.raw.position() * far.translation,
            pull: pull_of(joint, mass).filter(|_| joint.is_enabled() && other.is_enabled())?,
        })
    }
}

impl<'a> Scene<'a> {
    /// The ropes, springs and pins on a body of `mass` kilograms.
    pub fn tethers(self, id: BodyId, mass: f32) -> impl Iterator<Item = Tether<'a>> {
        self.joints
            .attached_joints(id.0)
            .filter_map(move |(first, second, _, joint)| {
                let other = self.body(BodyId(if first == id.0 { second } else { first }));
                Tether::new(&joint.data, first == id.0, other, mass)
            })
    }
}

fn pull_of(joint: &GenericJoint, mass: f32) -> Option<Pull> {
    let along_line =
        |axes: JointAxesMask| (axes & joint.coupled_axes).contains(JointAxesMask::LIN_X);
    let motor = &joint.motors[0];
    if joint.locked_axes.contains(JointAxesMask::LIN_AXES) {
        Some(Pull::Pin)
    } else if along_line(joint.limit_axes) {
        Some(Pull::Rope(joint.limits[0].max))
    } else {
        let scale = match motor.model {
            MotorModel::ForceBased => 1.0,
            MotorModel::AccelerationBased => mass,
        };
        along_line(joint.motor_axes).then_some(Pull::Spring {
            rest: motor.target_pos,
            stiffness: motor.stiffness * scale,
            damping: motor.damping * scale,
        })
    }
}
