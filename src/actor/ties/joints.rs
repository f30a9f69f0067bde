//! Joints between actors: the component that replicates them, and queries over them.

use bevy::ecs::{entity_disabling::Disabled, query::QueryFilter, system::SystemParam};
use bevy::{math::DVec3, prelude::*};
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::{hierarchy::Hierarchy, joint_index::JointIndex};
use crate::actor::net_actor::NetActor;
use crate::core::hierarchy::below;
use crate::physics::description::shape::shape_key;
use crate::physics::joints::joint_data::JointData;

/// The most joints that one actor may be the second body of.
pub(crate) const MAX_JOINTS: usize = 32;
/// The most bones that are found in one ragdoll.
const MAX_BONES: usize = 256;

/// The joints whose second body is this actor, and those that join it to a second body in the scenery.
#[derive(Component, Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub(crate) struct Joints {
    /// The actor's `Name`, by which it is found as a bone.
    pub name: Option<String>,
    pub list: Vec<(Anchor, JointData)>,
}

/// The body at a joint's other end.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Anchor {
    /// An actor, by its `ActorId`. Unlike a client's entity, the id survives the actor being hidden and shown again.
    Actor(u32),
    /// A body that does not replicate, and is assumed to be static.
    Ground(Ground),
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct Ground {
    /// In shared coordinates.
    pub at: DVec3,
    pub rotation: Quat,
    /// The body's [`scenery_key`].
    pub key: u16,
    /// Whether this is the joint's second body, and the actor its first.
    pub is_second: bool,
}

/// A hash of a body's colliders, which tells it from other scenery at the same pose.
pub(crate) fn scenery_key(
    body: Entity,
    parts: &Query<(Option<&Collider>, Option<&Children>), Allow<Disabled>>,
) -> u16 {
    let below = below(body, |parent| parts.get(parent).ok()?.1, |_| false);
    let colliders = parts.iter_many(below.into_iter().chain([body]));
    (colliders.filter_map(|(collider, _)| collider.map(shape_key))).fold(0, u16::wrapping_add)
}

/// Every impulse and multibody joint in the world. The query filter `F` can admit `Disabled` entities.
#[derive(SystemParam)]
pub(crate) struct AllJoints<'w, 's, F: QueryFilter + 'static = ()> {
    impulse: Query<'w, 's, (Entity, &'static ImpulseJoint), F>,
    multibody: Query<'w, 's, (Entity, &'static MultibodyJoint), F>,
    bodies: Query<'w, 's, Has<NetActor>, (With<RigidBody>, F)>,
    children: Query<'w, 's, &'static Children, Allow<Disabled>>,
    index: Res<'w, JointIndex>,
    pub hierarchy: Hierarchy<'w, 's>,
}

pub(crate) struct FoundJoint<'a> {
    /// The entity that has the joint component.
    pub holder: Entity,
    pub first: Entity,
    /// The nearest body at or above the holder, to which Rapier gives the joint, or else the holder.
    pub second: Entity,
    pub data: &'a TypedJoint,
    pub is_multibody: bool,
    is_on_actor: bool,
}

impl<F: QueryFilter + 'static> AllJoints<'_, '_, F> {
    /// Each joint on an actor: the entity that holds it, its first body, the actor, and its data.
    pub fn iter(&self) -> impl Iterator<Item = (Entity, Entity, Entity, &TypedJoint)> {
        let on_actors = self.iter_any().filter(|joint| joint.is_on_actor);
        on_actors.map(|joint| (joint.holder, joint.first, joint.second, joint.data))
    }

    /// Each joint whose first body is an actor, and whose second is a body that is none.
    pub fn iter_on_scenery(&self) -> impl Iterator<Item = FoundJoint<'_>> {
        self.iter_any().filter(|joint| {
            (self.bodies.get(joint.first), self.bodies.get(joint.second)) == (Ok(true), Ok(false))
        })
    }

    pub fn iter_any(&self) -> impl Iterator<Item = FoundJoint<'_>> {
        self.resolve(self.impulse.iter(), self.multibody.iter())
    }

    /// Whether the entity is either body of a joint on an actor.
    pub fn has_any(&self, body: Entity) -> bool {
        let children = |parent| self.children.get(parent).ok();
        let mut parts = below(body, children, |child| self.bodies.contains(child));
        parts.push(body);
        let mut own = parts.into_iter().flat_map(|part| self.held_by(part));
        own.any(|joint| joint.is_on_actor && joint.second == body)
            || self.hanging_from(body).next().is_some()
    }

    /// The actors that have a joint whose first body is `first`.
    fn hanging_from(&self, first: Entity) -> impl Iterator<Item = Entity> {
        (self.index.holders(first))
            .flat_map(|holder| self.held_by(holder))
            .filter(move |joint| joint.is_on_actor && joint.first == first)
            .map(|joint| joint.second)
    }

    fn held_by(&self, holder: Entity) -> impl Iterator<Item = FoundJoint<'_>> {
        let (impulse, multibody) = (self.impulse.get(holder), self.multibody.get(holder));
        self.resolve(impulse.into_iter(), multibody.into_iter())
    }

    /// Finds the second body of each of these joints.
    fn resolve<'a>(
        &'a self,
        impulse: impl Iterator<Item = (Entity, &'a ImpulseJoint)>,
        multibody: impl Iterator<Item = (Entity, &'a MultibodyJoint)>,
    ) -> impl Iterator<Item = FoundJoint<'a>> {
        let impulse = impulse.map(|(holder, joint)| (holder, joint.parent, &joint.data, false));
        let multibody = multibody.map(|(holder, joint)| (holder, joint.parent, &joint.data, true));
        impulse
            .chain(multibody)
            .map(|(holder, first, data, is_multibody)| {
                let mut lineage = std::iter::once(holder).chain(self.hierarchy.ancestors(holder));
                let body = lineage.find_map(|entity| Some((entity, self.bodies.get(entity).ok()?)));
                let (second, is_on_actor) = body.unwrap_or((holder, false));
                FoundJoint {
                    holder,
                    first,
                    second,
                    data,
                    is_multibody,
                    is_on_actor,
                }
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
        let (mut bones, mut next) = (vec![root], 0);
        while let Some(&bone) = bones.get(next) {
            for child in self.joints.hanging_from(bone) {
                if !bones.contains(&child) && bones.len() < MAX_BONES {
                    bones.push(child);
                }
            }
            next += 1;
        }
        bones.into_iter()
    }

    /// The bone with this name.
    pub fn find(&self, root: Entity, name: &str) -> Option<Entity> {
        self.iter(root)
            .find(|&bone| self.names.get(bone).is_ok_and(|own| own.as_str() == name))
    }
}

/// Marks what was spawned for one of an actor's joints, and goes with the actor: a fixed body in place of one that this
/// peer lacks, or the entity that holds the joint on such a body or on the scenery.
#[derive(Component)]
#[relationship(relationship_target = StandIns)]
pub(crate) struct StandInFor(pub Entity);

#[derive(Component)]
#[relationship_target(relationship = StandInFor, linked_spawn)]
pub(crate) struct StandIns(Vec<Entity>);
