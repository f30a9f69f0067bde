//! Keeps a client's jointed meshes together.
//!
//! Each body is extrapolated and smoothed separately, which would draw gaps at its joints.

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::ties::joints::AllJoints;
use crate::core::hierarchy::MAX_LEVELS;
use crate::physics::joints::joint_data::pivot_of;
use crate::simulation::rules::links::Links;

/// The gap that is left alone, in metres, so that rounding does not add up along a chain.
const SLACK: f32 = 0.01;

/// The point at which a joint ties an actor to its parent body.
pub(crate) struct Pivot {
    pub parent: Entity,
    /// The joint's local anchors: on the parent, and on the actor.
    pub anchors: [Vec3; 2],
}

impl Pivot {
    /// Where to draw the actor so that its anchor stays on its parent's.
    pub fn hold(&self, parent: Isometry3d, own: Isometry3d) -> Vec3A {
        let gap = parent.transform_point(self.anchors[0]) - own.transform_point(self.anchors[1]);
        own.translation + (gap - gap.clamp_length_max(SLACK))
    }
}

/// At most one pivot for each actor, and never in a cycle.
#[derive(Default, Deref)]
pub(crate) struct Pivots(EntityHashMap<Pivot>);

impl Pivots {
    pub fn refresh(
        &mut self,
        joints: &AllJoints,
        links: &Links,
        is_proxy: impl Fn(Entity) -> bool,
    ) {
        self.0.clear();
        let lasting = joints
            .iter()
            .filter_map(|(_, parent, actor, joint)| Some((parent, actor, pivot_of(joint)?)));
        let made = links
            .pins
            .iter()
            .map(|&(actor, parent, [own, far])| (parent, actor, [far, own]));
        for (parent, actor, anchors) in lasting.chain(made) {
            if is_proxy(actor)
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
        .take(MAX_LEVELS + 1)
    }
}
