//! Mirrors the server's joints for replicon, and groups the bodies that they link.

use bevy::{
    ecs::entity::{EntityHashMap, EntityHashSet},
    platform::collections::HashMap,
    prelude::*,
};
use bevy_rapier3d::prelude::*;

use super::registry::ActorRegistry;
use crate::actor::ties::joints::{
    AllJoints, Anchor, FoundJoint, Ground, Joints, MAX_JOINTS, scenery_key,
};
use crate::actor::{life::Pooled, origin::WorldOrigin, ties::hierarchy::Transforms};
use crate::core::problems::ActorProblems;
use crate::physics::joints::joint_data::JointData;
use crate::wire::id::ActorId;
use bevy::ecs::entity_disabling::Disabled;

/// Copies each joint into its second body's replicated `Joints`, and rebuilds the joint groups.
pub(crate) fn mirror_joints(
    mut commands: Commands,
    mut registry: ResMut<ActorRegistry>,
    mut jointed: Local<EntityHashSet>,
    edited: Query<(), Or<(Changed<ImpulseJoint>, Changed<MultibodyJoint>)>>,
    mut broken: (
        RemovedComponents<ImpulseJoint>,
        RemovedComponents<MultibodyJoint>,
    ),
    joints: AllJoints,
    transforms: Transforms,
    bodies: Query<(&RigidBody, Option<&Name>)>,
    parts: Query<(Option<&Collider>, Option<&Children>), Allow<Disabled>>,
    pooled: Query<(), (With<Pooled>, Allow<Disabled>)>,
    mut mirrors: Query<(Entity, &mut Joints)>,
    (origin, problems): (Res<WorldOrigin>, Res<ActorProblems>),
) {
    let any_broken = broken.0.read().count() + broken.1.read().count() > 0;
    let any_id_changed = std::mem::take(&mut registry.came_or_went)
        .into_iter()
        .any(|actor| jointed.contains(&actor));
    if !any_id_changed && !any_broken && edited.is_empty() {
        return;
    }

    // The joints of a pooled actor are not listed, but they must be mirrored again when it returns.
    jointed.retain(|&actor| pooled.contains(actor));
    let mut wanted = EntityHashMap::<Joints>::new();
    let mut links = Vec::new();
    // A loose body that only hangs from an actor is this peer's own ornament.
    let holds = |joint: &FoundJoint| {
        bodies
            .get(joint.second)
            .is_ok_and(|(&body, _)| body != RigidBody::Dynamic)
    };
    let on_scenery = joints.iter_on_scenery().filter(holds);
    let on_actors = (joints.iter()).map(|(_, first, second, data)| (second, first, false, data));
    for (actor, other, is_second, data) in
        on_actors.chain(on_scenery.map(|own| (own.first, own.second, true, own.data)))
    {
        jointed.extend([actor, other]);
        let (Ok((&other_body, _)), Ok((&own_body, name))) = (bodies.get(other), bodies.get(actor))
        else {
            continue;
        };
        let anchor = match registry.id_of(other) {
            Some(id) => {
                let both_simulate =
                    other_body == RigidBody::Dynamic && own_body == RigidBody::Dynamic;
                links.extend(
                    registry
                        .id_of(actor)
                        .filter(|_| both_simulate)
                        .map(|own| (id, own)),
                );
                Anchor::Actor(id.0)
            }
            None => {
                let pose = joints.hierarchy.world_pose(other, &transforms);
                Anchor::Ground(Ground {
                    at: origin.to_shared(pose.translation.into()),
                    rotation: pose.rotation,
                    key: scenery_key(other, &parts),
                    is_second,
                })
            }
        };
        let mirror = wanted.entry(actor).or_insert_with(|| Joints {
            name: name.map(Into::into),
            list: Vec::new(),
        });
        if mirror.list.len() < MAX_JOINTS {
            mirror.list.push((anchor, JointData::new(data)));
        } else {
            problems.report("too many joints", || {
                format!("{actor} is the second body of more than {MAX_JOINTS} joints, counting those to the scenery, and the rest do not replicate. Make it the `parent` of joints on other actors instead.")
            });
        }
    }
    for (actor, mut mirror) in &mut mirrors {
        match wanted.remove(&actor) {
            Some(joints) => drop(mirror.set_if_neq(joints)),
            None => drop(commands.entity(actor).remove::<Joints>()),
        }
    }
    commands.try_insert_batch(wanted.into_iter().collect::<Vec<_>>());
    registry.regroup(connected(&links));
}

/// The connected components of these links, each sorted by id.
fn connected(links: &[(ActorId, ActorId)]) -> Vec<Vec<ActorId>> {
    let mut neighbours = HashMap::<_, Vec<_>>::new();
    for &(a, b) in links {
        neighbours.entry(a).or_default().push(b);
        neighbours.entry(b).or_default().push(a);
    }
    let mut groups = Vec::new();
    for &(start, _) in links {
        let (mut group, mut open) = (Vec::new(), vec![start]);
        while let Some(id) = open.pop() {
            if let Some(next) = neighbours.remove(&id) {
                group.push(id);
                open.extend(next);
            }
        }
        group.sort_unstable();
        groups.extend((!group.is_empty()).then_some(group));
    }
    groups
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chains_and_loops_each_make_one_group() {
        let links = [(4, 2), (7, 8), (2, 1), (1, 4)].map(|(a, b)| (ActorId(a), ActorId(b)));
        assert_eq!(
            connected(&links),
            [
                vec![ActorId(1), ActorId(2), ActorId(4)],
                vec![ActorId(7), ActorId(8)]
            ]
        );
    }
}
