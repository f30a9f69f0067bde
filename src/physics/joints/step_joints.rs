//! Joints that rules make or change, for one step.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::{DefaultRapierContext, GenericJoint, RapierContextJoints};
use bevy_rapier3d::rapier::dynamics::{
    GenericJoint as RawJoint, ImpulseJointHandle, ImpulseJointSet,
};

use crate::physics::body::{Body, BodyId};
use crate::physics::scene::Scene;

/// Names a joint within one physics world.
#[derive(Debug, Clone, Copy)]
pub(crate) struct JointId(ImpulseJointHandle);

/// The joints made or changed for the current step, each with its previous settings, or `None` if it is new.
#[derive(Resource, Default)]
pub(crate) struct StepJoints(Vec<(ImpulseJointHandle, Option<RawJoint>)>);

impl StepJoints {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// The joints of one physics world, for changing. Call [`undo`](Self::undo) after the step.
pub(crate) struct JointSet<'a>(
    pub(crate) &'a mut ImpulseJointSet,
    pub(crate) &'a mut StepJoints,
);

impl JointSet<'_> {
    pub fn make(&mut self, [first, second]: [BodyId; 2], joint: &GenericJoint) {
        self.1
            .0
            .push((self.0.insert(first.0, second.0, joint.raw, false), None));
    }

    pub fn change(&mut self, JointId(handle): JointId, to: &GenericJoint) {
        if let Some(joint) = self.0.get_mut(handle, false) {
            self.1
                .0
                .push((handle, Some(std::mem::replace(&mut joint.data, to.raw))));
        }
    }

    pub fn undo(&mut self) {
        for (handle, before) in self.1.0.drain(..).rev() {
            match before {
                None => drop(self.0.remove(handle, false)),
                Some(before) => self
                    .0
                    .get_mut(handle, false)
                    .into_iter()
                    .for_each(|joint| joint.data = before),
            }
        }
    }
}

#[derive(SystemParam)]
pub(crate) struct LiveJoints<'w, 's> {
    context: Single<'w, 's, &'static mut RapierContextJoints, With<DefaultRapierContext>>,
    step: ResMut<'w, StepJoints>,
}

impl LiveJoints<'_, '_> {
    pub fn set(&mut self) -> JointSet<'_> {
        JointSet(&mut self.context.impulse_joints, &mut self.step)
    }
}

impl<'a> Scene<'a> {
    /// Each joint on a body, with the body at its other end.
    pub fn joints_of(self, id: BodyId) -> impl Iterator<Item = (JointId, Body<'a>, GenericJoint)> {
        self.joints
            .attached_joints(id.0)
            .map(move |(first, second, handle, joint)| {
                let other = self.body(BodyId(if first == id.0 { second } else { first }));
                (JointId(handle), other, GenericJoint { raw: joint.data })
            })
    }
}

/// Whether a change of motors would move bodies that are at rest.
pub(crate) fn is_driven(usual: &GenericJoint, joint: &GenericJoint) -> bool {
    let mut motors = usual.raw.motors.iter().zip(&joint.raw.motors);
    motors.any(|(usual, motor)| motor.target_vel != 0.0 || motor.target_pos != usual.target_pos)
}

/// Whether Rapier can solve the joint.
pub(crate) fn is_sound(joint: &GenericJoint) -> bool {
    let RawJoint {
        local_frame1,
        local_frame2,
        motors,
        limits,
        ..
    } = &joint.raw;
    local_frame1.is_finite()
        && local_frame2.is_finite()
        && motors.iter().all(|own| {
            (own.target_vel + own.target_pos + own.stiffness + own.damping).is_finite()
                && own.max_force >= 0.0
        })
        && limits.iter().all(|own| own.min <= own.max)
}
