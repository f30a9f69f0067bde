//! Rebuilds the server's joints on a client.

use bevy::{ecs::entity::EntityHashSet, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::origin::WorldOrigin;
use crate::actor::ties::joints::{AllJoints, Anchor, Joints, MAX_JOINTS, StandInFor, StandIns};
use crate::client::proxies::Proxies;
use crate::physics::sync::AnyJoint;
use crate::wire::id::ActorId;

/// The joints that were built for an actor: each joint's entity, anchor and first body.
#[derive(Component, Default)]
pub(crate) struct Built(Vec<(Entity, Anchor, Entity)>);

/// Builds, updates and removes joints to match each actor's replicated `Joints`. Multibody joints
/// become impulse joints, since only those allow a body's pose to be set by a correction.
pub(crate) fn rebuild(
    mut commands: Commands,
    actors: Query<
        (Entity, Option<Ref<Joints>>, Option<&Built>),
        (With<Remote>, Or<(With<Joints>, With<Built>)>),
    >,
    existing: AllJoints,
    (mut proxies, origin): (ResMut<Proxies>, Res<WorldOrigin>),
) {
    let mut came_or_went = std::mem::take(&mut proxies.came_or_went);
    came_or_went.sort_unstable();
    let has_come_or_gone = |anchor: &Anchor| match *anchor {
        Anchor::Actor(id) => came_or_went.binary_search(&ActorId(id)).is_ok(),
        Anchor::Ground(..) => false,
    };
    let is_affected = |joints: &Joints| {
        !came_or_went.is_empty()
            && joints
                .list
                .iter()
                .take(MAX_JOINTS)
                .any(|(anchor, _)| has_come_or_gone(anchor))
    };
    let mut replaced = EntityHashSet::new();
    let mut to_build = Vec::new();
    for (actor, joints, built) in &actors {
        if joints
            .as_ref()
            .is_some_and(|joints| !joints.is_changed() && built.is_some() && !is_affected(joints))
        {
            continue;
        }
        let wanted: Vec<_> = (joints
            .iter()
            .flat_map(|joints| joints.list.iter().take(MAX_JOINTS)))
        .filter_map(|(anchor, data)| match *anchor {
            Anchor::Actor(id) => Some((
                *anchor,
                Some(proxies.get(ActorId(id)).filter(|&first| first != actor)?),
                data.joint(),
            )),
            Anchor::Ground(..) => Some((*anchor, None, data.joint())),
        })
        .collect();
        let same_bodies = |built: &&Built| {
            built.0.len() == wanted.len()
                && built.0.iter().zip(&wanted).all(|(had, wants)| {
                    had.1 == wants.0 && wants.1.is_none_or(|first| first == had.2)
                })
        };
        match (built.filter(same_bodies), &joints) {
            (Some(built), Some(joints)) if joints.is_changed() => {
                for (&(holder, _, first), &(.., data)) in built.0.iter().zip(&wanted) {
                    commands
                        .entity(holder)
                        .try_insert(ImpulseJoint::new(first, data));
                }
            }
            (Some(_), Some(_)) => {}
            _ => {
                replaced.insert(actor);
                to_build.push((
                    actor,
                    joints.map(|joints| joints.name.clone()),
                    built,
                    wanted,
                ));
            }
        }
    }
    if replaced.is_empty() {
        return;
    }

    // Remove the old joints, including any from this peer's own level. Otherwise they would hold
    // together what the server has broken.
    for (holder, ..) in existing
        .iter()
        .filter(|(_, _, actor, _)| replaced.contains(actor))
    {
        commands.entity(holder).remove::<AnyJoint>();
    }
    for (actor, name, built, wanted) in to_build {
        commands
            .entity(actor)
            .despawn_related::<StandIns>()
            .remove::<Built>();
        for &(holder, ..) in built.iter().flat_map(|built| &built.0) {
            commands.entity(holder).try_despawn();
        }
        let Some(name) = name else { continue };
        let mut built = Built::default();
        for (anchor, first, data) in wanted {
            let first = first.unwrap_or_else(|| {
                let Anchor::Ground(at, rotation) = anchor else {
                    return actor;
                };
                let transform =
                    Transform::from_translation(origin.to_local(at)).with_rotation(rotation);
                commands
                    .spawn((RigidBody::Fixed, transform, StandInFor(actor)))
                    .id()
            });
            built.0.push((
                commands
                    .spawn((ImpulseJoint::new(first, data), ChildOf(actor)))
                    .id(),
                anchor,
                first,
            ));
        }
        commands.entity(actor).insert(built);
        if let Some(name) = name {
            commands.entity(actor).insert_if_new(Name::new(name));
        }
    }
}
