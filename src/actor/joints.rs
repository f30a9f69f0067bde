//! Joints between actors: the component that replicates them, and queries over them.

use bevy::{ecs::system::SystemParam, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::{hierarchy::Hierarchy, net_actor::NetActor};
use crate::core::hierarchy::MAX_DEPTH;
use crate::physics::joint_data::JointData;

/// The most joints that one actor may be the second body of.
pub(crate) const MAX_JOINTS: usize = 32;

/// The joints whose second body is this actor.
#[derive(Component, Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub(crate) struct Joints {
    /// The actor's `Name`, by which it is found as a bone.
    pub name: Option<String>,
    pub list: Vec<(Anchor, JointData)>,
}

/// A joint's first body.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Anchor {
    /// An actor, by its id. Unlike an entity, that survives being hidden and shown again.
    Actor(u32),
    /// A body that does not replicate, assumed to be static at this pose in shared coordinates.
    Ground(DVec3, Quat),
}

/// Every joint in the world, of either kind.
#[derive(SystemParam)]
pub(crate) struct AllJoints<'w, 's> {
    impulse: Query<'w, 's, (Entity, &'static ImpulseJoint)>,
    multibody: Query<'w, 's, (Entity, &'static MultibodyJoint)>,
    bodies: Query<'w, 's, Has<NetActor>, With<RigidBody>>,
    pub hierarchy: Hierarchy<'w, 's>,
}

impl AllJoints<'_, '_> {
    /// Each joint on an actor: the entity that holds it, its first body, the actor, and its data.
    pub fn iter(&self) -> impl Iterator<Item = (Entity, Entity, Entity, &TypedJoint)> {
        let impulse = self
            .impulse
            .iter()
            .map(|(holder, joint)| (holder, joint.parent, &joint.data));
        let multibody = self
            .multibody
            .iter()
            .map(|(holder, joint)| (holder, joint.parent, &joint.data));
        impulse
            .chain(multibody)
            .filter_map(|(holder, first, data)| {
                // Rapier gives a joint to the nearest body at or above its holder.
                let mut lineage = std::iter::once(holder).chain(self.hierarchy.ancestors(holder));
                let (second, is_actor) =
                    lineage.find_map(|entity| Some((entity, self.bodies.get(entity).ok()?)))?;
                is_actor.then_some((holder, first, second, data))
            })
    }
}

/// Finds the bones of a ragdoll, on any peer.
///
/// A bone is an actor with a `Name` and a joint whose `parent` is nearer the root. Its name
/// replicates with its joint.
#[derive(SystemParam)]
pub struct Bones<'w, 's> {
    joints: AllJoints<'w, 's>,
    names: Query<'w, 's, &'static Name>,
}

impl Bones<'_, '_> {
    /// The root, and the bones that hang from it, nearest first. At most 256.
    pub fn iter(&self, root: Entity) -> impl Iterator<Item = Entity> + use<> {
        let links: Vec<_> = self
            .joints
            .iter()
            .map(|(_, first, second, _)| (first, second))
            .collect();
        let (mut bones, mut next) = (vec![root], 0);
        while let Some(&bone) = bones.get(next) {
            for &(_, child) in links.iter().filter(|&&(parent, _)| parent == bone) {
                if !bones.contains(&child) && bones.len() < MAX_DEPTH {
                    bones.push(child);
                }
            }
            next += 1;
        }
        bones.into_iter()
    }

    /// The bone with this name. It searches every joint, so keep the answer.
    pub fn find(&self, root: Entity, name: &str) -> Option<Entity> {
        self.iter(root)
            .find(|&bone| self.names.get(bone).is_ok_and(|own| own.as_str() == name))
    }
}

/// Marks a fixed body that replaces a joint's first body when this peer does not have that body.
#[derive(Component)]
#[relationship(relationship_target = StandIns)]
pub(crate) struct StandInFor(pub Entity);

#[derive(Component)]
#[relationship_target(relationship = StandInFor, linked_spawn)]
pub(crate) struct StandIns(Vec<Entity>);
