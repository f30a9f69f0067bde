//! Keeps a client's jointed meshes together.
//!
//! Each body is extrapolated and smoothed separately, which would draw gaps at its joints.

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::ties::joints::AllJoints;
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

/// At most one pivot for each actor.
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
            if is_proxy(actor) && joints.hierarchy.carrier(actor).is_none() {
                self.0.entry(actor).or_insert(Pivot { parent, anchors });
            }
        }
    }

    /// Sorts `actors` so that each comes after all that its drawn pose depends on: its pivot's parent, or else its
    /// `parent`. A ring of joints loses one pivot.
    pub fn sort(&mut self, actors: &mut [Entity], parent: impl Fn(Entity) -> Option<Entity>) {
        // `None` while the entity is on `way`.
        let mut depths = EntityHashMap::<Option<usize>>::new();
        let mut way = Vec::new();
        actors.sort_by_cached_key(|&actor| {
            let mut entity = actor;
            let mut depth = loop {
                let pivot = self.0.get(&entity);
                let Some(above) = pivot.map(|pivot| pivot.parent).or_else(|| parent(entity)) else {
                    break 0;
                };
                match depths.get(&entity) {
                    Some(&Some(depth)) => break depth,
                    Some(None) => {
                        way.iter().rev().find_map(|last| self.0.remove(last));
                        break 0;
                    }
                    None => _ = depths.insert(entity, None),
                }
                way.push(std::mem::replace(&mut entity, above));
            };
            for entity in way.drain(..).rev() {
                depth += 1;
                depths.insert(entity, Some(depth));
            }
            (depth, actor.index_u32())
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_chain_is_sorted_from_its_root_and_a_ring_is_opened_once() {
        let link = |index: u32| Entity::from_raw_u32(index).unwrap();
        let hanging = |index, from| {
            let (parent, anchors) = (link(from), default());
            (link(index), Pivot { parent, anchors })
        };
        let mut pivots = Pivots((0..999).map(|index| hanging(index, index + 1)).collect());
        let mut actors = Vec::from_iter((0..1000).map(link));
        pivots.sort(&mut actors, |_| None);
        assert!(actors.iter().copied().eq((0..1000).rev().map(link)));

        pivots.0.extend([hanging(999, 0)]);
        pivots.sort(&mut actors, |_| None);
        assert_eq!(pivots.len(), 999);
        assert!((actors.windows(2)).all(|pair| pivots[&pair[1]].parent == pair[0]));
    }
}
