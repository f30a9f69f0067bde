//! Reads the joints of actors into values, and builds them again.

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::{ecs::system::SystemParam, math::DVec3, prelude::*};
use bevy_rapier3d::prelude::{ImpulseJoint, MultibodyJoint, RigidBody};
use serde::{Deserialize, Serialize};

use super::cbor::OwnValue;
use super::segment::Id;
use crate::actor::joints::{AllJoints, MAX_JOINTS, StandInFor, StandIns};
use crate::actor::{hierarchy::Transforms, net_actor::NetActor, origin::WorldOrigin};
use crate::core::param::with_param;
use crate::physics::{joint_data::JointData, sync::AnyJoint};

/// The joints whose second body is one actor.
#[derive(Serialize, Deserialize, Debug, Clone, Default, PartialEq)]
pub(super) struct StoredJoints {
    /// The actor's `Name`, by which it is found as a bone.
    name: Option<String>,
    list: Vec<StoredJoint>,
}

impl OwnValue for StoredJoints {
    const NAME: &str = "actors/joints";
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
struct StoredJoint {
    first: First,
    data: JointData,
    multibody: bool,
    /// Whether the component is on the actor itself, rather than on a child.
    on_actor: bool,
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
enum First {
    Actor(Id),
    /// A body that is no actor, at this pose from the shared zero.
    Ground(DVec3, Quat),
}

#[derive(SystemParam)]
pub(super) struct JointReader<'w, 's> {
    joints: AllJoints<'w, 's>,
    transforms: Transforms<'w, 's>,
    kinds: Query<'w, 's, (Has<NetActor>, Has<MultibodyJoint>, Option<&'static Name>)>,
    origin: Res<'w, WorldOrigin>,
}

impl JointReader<'_, '_> {
    pub fn read(&self) -> EntityHashMap<StoredJoints> {
        let mut all = EntityHashMap::<StoredJoints>::new();
        for (holder, first, second, data) in self.joints.iter() {
            let Ok([(_, multibody, _), (is_actor, ..), (.., name)]) =
                self.kinds.get_many([holder, first, second])
            else {
                continue;
            };
            let pose = || self.joints.hierarchy.world_pose(first, &self.transforms);
            let first = match is_actor {
                true => First::Actor(first.to_bits()),
                false => First::Ground(
                    self.origin.to_shared(pose().translation.into()),
                    pose().rotation,
                ),
            };
            let own = all.entry(second).or_insert_with(|| StoredJoints {
                name: name.map(Into::into),
                list: Vec::new(),
            });
            if own.list.len() < MAX_JOINTS {
                own.list.push(StoredJoint {
                    first,
                    data: JointData::new(data),
                    multibody,
                    on_actor: holder == second,
                });
            }
        }
        all
    }
}

/// Marks a child that was spawned only to hold a joint.
#[derive(Component)]
struct Holder;

/// Gives these actors exactly these joints. With `as_they_were`, each is of its own kind and on its
/// own entity, and otherwise it only serves to find bones.
pub(super) fn build(
    world: &mut World,
    actors: Vec<(Entity, StoredJoints)>,
    mut find: impl FnMut(Entity, Id) -> Option<Entity>,
    as_they_were: bool,
) {
    let replaced: EntityHashSet = actors.iter().map(|&(actor, _)| actor).collect();
    let mut old: EntityHashSet = with_param::<AllJoints, _>(world, |joints| {
        joints
            .iter()
            .filter(|joint| replaced.contains(&joint.2))
            .map(|joint| joint.0)
            .collect()
    });
    for (actor, StoredJoints { name, list }) in actors {
        let Ok(mut entity) = world.get_entity_mut(actor) else {
            continue;
        };
        entity.despawn_related::<StandIns>();
        if let Some(name) = name {
            entity.insert_if_new(Name::new(name));
        }
        for joint in list
            .into_iter()
            .take(MAX_JOINTS)
            .filter(|joint| joint.data.is_valid())
        {
            let first = match joint.first {
                First::Actor(id) => find(actor, id).filter(|&first| first != actor),
                First::Ground(at, rotation) => {
                    let at = world.resource::<WorldOrigin>().to_local(at);
                    let transform =
                        Transform::from_translation(at).with_rotation(rotation.normalize());
                    transform.is_finite().then(|| {
                        world
                            .spawn((RigidBody::Fixed, transform, StandInFor(actor)))
                            .id()
                    })
                }
            };
            let (Some(first), Ok(_)) = (first, world.get_entity(actor)) else {
                continue;
            };
            let mut holder = match as_they_were && joint.on_actor {
                true => world.entity_mut(actor),
                false => world.spawn((Holder, ChildOf(actor))),
            };
            if holder.is_despawned() {
                continue;
            }
            old.remove(&holder.id());
            match as_they_were && joint.multibody {
                true => holder.insert(MultibodyJoint::new(first, joint.data.joint())),
                false => holder.insert(ImpulseJoint::new(first, joint.data.joint())),
            };
        }
    }
    for holder in old {
        match world.get_entity_mut(holder) {
            Ok(holder) if holder.contains::<Holder>() => holder.despawn(),
            Ok(mut holder) => _ = holder.remove::<AnyJoint>(),
            Err(_) => {}
        }
    }
}
