//! Keeps a client's jointed meshes together.
//!
//! Each body is extrapolated and smoothed by itself, which would draw its joints torn.

use bevy::{ecs::entity::EntityHashMap, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::{
    actor::joints::AllJoints,
    core::{hierarchy::MAX_DEPTH, pose::Pose},
};

/// The gap that is left alone, in metres, so that rounding does not add up along a chain.
const SLACK: f32 = 0.01;

/// A point that an actor shares with the body that it hangs from.
pub(crate) struct Pin {
    pub leader: Entity,
    /// On the leader, and on the actor.
    anchors: [Vec3; 2],
}

impl Pin {
    /// Where to draw the actor so that it stays on its leader.
    pub fn hold(&self, leader: Pose, own: Pose) -> Vec3 {
        let gap = leader.transform_point(self.anchors[0]) - own.transform_point(self.anchors[1]);
        own.translation + (gap - gap.clamp_length_max(SLACK))
    }
}

/// At most one pin for each actor, and never in a loop.
#[derive(Default, Deref)]
pub(crate) struct Pins(EntityHashMap<Pin>);

impl Pins {
    pub fn refresh(&mut self, joints: &AllJoints, is_proxy: impl Fn(Entity) -> bool) {
        self.0.clear();
        for (_, leader, actor, joint) in joints.iter() {
            let joint: &GenericJoint = joint.as_ref();
            if is_proxy(actor)
                && joint.raw.is_enabled()
                && joint.locked_axes().contains(JointAxesMask::LIN_AXES)
                && joints.hierarchy.carrier(actor).is_none()
                && !self.lineage(leader, joints).any(|above| above == actor)
            {
                let anchors = [joint.local_anchor1(), joint.local_anchor2()];
                self.0.entry(actor).or_insert(Pin { leader, anchors });
            }
        }
    }

    /// The entity, and all that its drawn pose depends on.
    pub fn lineage(&self, entity: Entity, joints: &AllJoints) -> impl Iterator<Item = Entity> {
        std::iter::successors(Some(entity), |entity| match self.0.get(entity) {
            Some(pin) => Some(pin.leader),
            None => joints.hierarchy.parent(*entity),
        })
        .take(MAX_DEPTH)
    }
}
