//! Keeps a client's jointed meshes together.
//!
//! Each body is extrapolated and smoothed by itself, which would draw its joints torn.

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::joints::AllJoints;
use crate::core::hierarchy::MAX_DEPTH;
use crate::physics::joint_data::pivot_of;

/// The gap that is left alone, in metres, so that rounding does not add up along a chain.
const SLACK: f32 = 0.01;

/// A point that an actor shares with the body that it hangs from.
pub(crate) struct Pivot {
    pub parent: Entity,
    /// On the leader, and on the actor.
    pub anchors: [Vec3; 2],
}

impl Pivot {
    /// Where to draw the actor so that it stays on its leader.
    pub fn hold(&self, parent: Isometry3d, own: Isometry3d) -> Vec3A {
        let gap = parent.transform_point(self.anchors[0]) - own.transform_point(self.anchors[1]);
        own.translation + (gap - gap.clamp_length_max(SLACK))
    }
}

/// At most one pin for each actor, and never in a loop.
#[derive(Default, Deref)]
pub(crate) struct Pivots(EntityHashMap<Pivot>);

impl Pivots {
    pub fn refresh(&mut self, joints: &AllJoints, is_proxy: impl Fn(Entity) -> bool) {
        self.0.clear();
        for (_, parent, actor, joint) in joints.iter() {
            if is_proxy(actor)
                && let Some(anchors) = pivot_of(joint)
                && joints.hierarchy.carrier(actor).is_none()
                && !self.lineage(parent, joints).any(|above| above == actor)
            {
                self.0.entry(actor).or_insert(Pivot { parent, anchors });
            }
        }
    }

    /// The entity, and all that its drawn pose depends on.
    pub fn lineage(&self, entity: Entity, joints: &AllJoints) -> impl Iterator<Item = Entity> {
        std::iter::successors(Some(entity), |entity| match self.0.get(entity) {
            Some(pivot) => Some(pivot.parent),
            None => joints.hierarchy.parent(*entity),
        })
        .take(MAX_DEPTH)
    }
}
