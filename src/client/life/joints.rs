//! Rebuilds the server's joints on a client.

use bevy::ecs::{entity::EntityHashSet, entity_disabling::Disabled, system::SystemParam};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::ties::joints::{
    AllJoints, Anchor, Ground, Joints, MAX_JOINTS, StandInFor, StandIns, scenery_key,
};
use crate::actor::{net_actor::NetActor, origin::WorldOrigin, ties::hierarchy::Transforms};
use crate::client::proxies::Proxies;
use crate::core::motion::pose::turn_between;
use crate::physics::sync::AnyJoint;
use crate::wire::id::ActorId;

/// A body of this peer's scenery is the server's if their poses are within this many metres and radians.
const SAME_POSE: f32 = 0.02;

/// The joints that were built for an actor.
#[derive(Component, Default)]
pub(crate) struct Built(Vec<BuiltJoint>);

struct BuiltJoint {
    holder: Entity,
    anchor: Anchor,
    /// The body at the other end. `None` if that is a stand-in.
    other: Option<Entity>,
    first: Entity,
}

type IsScenery = (Without<NetActor>, Without<StandInFor>);

/// Finds this peer's copy of the scenery that a joint is fixed to.
#[derive(SystemParam)]
pub(crate) struct Scenery<'w, 's> {
    bodies: Query<'w, 's, (Entity, &'static RigidBody), IsScenery>,
    added: Query<'w, 's, (), (Added<RigidBody>, IsScenery)>,
    parts: Query<'w, 's, (Option<&'static Collider>, Option<&'static Children>), Allow<Disabled>>,
    transforms: Transforms<'w, 's>,
    origin: Res<'w, WorldOrigin>,
}

impl Scenery<'_, '_> {
    /// The joint must be on that very body, or it could not switch the contacts between the two off.
    fn find(&self, ground: &Ground, joints: &AllJoints) -> Option<Entity> {
        let at = self.origin.to_local(ground.at);
        let is_there = |&(entity, &body): &(Entity, &RigidBody)| {
            let pose = joints.hierarchy.world_pose(entity, &self.transforms);
            let gap = at.distance(pose.translation.into())
                + turn_between(pose.rotation, ground.rotation).length();
            body != RigidBody::Dynamic && gap < SAME_POSE
        };
        let mut there = self
            .bodies
            .iter()
            .filter(is_there)
            .map(|(entity, _)| entity);
        there.find(|&entity| scenery_key(entity, &self.parts) == ground.key)
    }
}

/// Builds, updates and removes joints to match each actor's replicated `Joints`. Multibody joints
/// become impulse joints, since only those allow a body's pose to be set by a correction.
pub(crate) fn rebuild(
    mut commands: Commands,
    actors: Query<
        (Entity, Option<Ref<Joints>>, Option<&Built>),
        (With<Remote>, Or<(With<Joints>, With<Built>)>),
    >,
    (existing, scenery): (AllJoints, Scenery),
    mut proxies: ResMut<Proxies>,
) {
    let mut came_or_went = std::mem::take(&mut proxies.came_or_went);
    came_or_went.sort_unstable();
    let has_new_scenery = !actors.is_empty() && !scenery.added.is_empty();
    let has_come_or_gone = |(anchor, _): &(Anchor, _)| match *anchor {
        Anchor::Actor(id) => came_or_went.binary_search(&ActorId(id)).is_ok(),
        Anchor::Ground(..) => false,
    };
    let has_other_scenery = |joint: &BuiltJoint| match (joint.anchor, joint.other) {
        (Anchor::Actor(_), _) => false,
        (_, Some(body)) => !scenery.bodies.contains(body),
        (_, None) => has_new_scenery,
    };
    let is_affected = |joints: &Joints, built: &Built| {
        !came_or_went.is_empty() && joints.list.iter().take(MAX_JOINTS).any(has_come_or_gone)
            || built.0.iter().any(has_other_scenery)
    };
    let mut replaced = EntityHashSet::new();
    let mut to_build = Vec::new();
    for (actor, joints, built) in &actors {
        if let (Some(joints), Some(built)) = (&joints, built)
            && !joints.is_changed()
            && !is_affected(joints, built)
        {
            continue;
        }
        let listed = joints
            .iter()
            .flat_map(|joints| joints.list.iter().take(MAX_JOINTS));
        let wanted = Vec::from_iter(listed.filter_map(|&(anchor, ref data)| {
            let found_before = (built.iter().flat_map(|built| &built.0))
                .find(|had| had.anchor == anchor && !has_other_scenery(had));
            let other = match (&anchor, found_before) {
                (&Anchor::Actor(id), _) => {
                    Some(proxies.get(ActorId(id)).filter(|&own| own != actor)?)
                }
                (_, Some(had)) => had.other,
                (Anchor::Ground(ground), None) => scenery.find(ground, &existing),
            };
            Some((anchor, other, data.joint()))
        }));
        let same_bodies = |built: &&Built| {
            let had = built.0.iter().map(|had| (had.anchor, had.other));
            had.eq(wanted.iter().map(|&(anchor, other, _)| (anchor, other)))
        };
        match (built.filter(same_bodies), &joints) {
            (Some(built), Some(joints)) if joints.is_changed() => {
                for (had, &(.., data)) in built.0.iter().zip(&wanted) {
                    (commands.entity(had.holder)).try_insert(ImpulseJoint::new(had.first, data));
                }
            }
            (Some(_), Some(_)) => {}
            _ => {
                replaced.insert(actor);
                let name = joints.map(|joints| joints.name.clone());
                to_build.push((actor, name, built, wanted));
            }
        }
    }
    if replaced.is_empty() {
        return;
    }

    // Remove the old joints, including any from this peer's own level. Otherwise they would hold
    // together what the server has broken.
    let on_actors = existing.iter().map(|(holder, _, actor, _)| (holder, actor));
    let is_loose = |body| {
        scenery
            .bodies
            .get(body)
            .is_ok_and(|(_, &own)| own == RigidBody::Dynamic)
    };
    let on_scenery = existing
        .iter_on_scenery()
        .filter(|joint| !is_loose(joint.second));
    for (holder, actor) in on_actors.chain(on_scenery.map(|joint| (joint.holder, joint.first))) {
        if replaced.contains(&actor) {
            commands.entity(holder).remove::<AnyJoint>();
        }
    }
    for (actor, name, built, wanted) in to_build {
        commands
            .entity(actor)
            .despawn_related::<StandIns>()
            .remove::<Built>();
        for had in built.iter().flat_map(|built| &built.0) {
            commands.entity(had.holder).try_despawn();
        }
        let Some(name) = name else { continue };
        let mut built = Built::default();
        for (anchor, other, data) in wanted {
            let ends = match (anchor, other) {
                (Anchor::Ground(ground), _) => {
                    let body = other.unwrap_or_else(|| {
                        let transform =
                            Transform::from_translation(scenery.origin.to_local(ground.at))
                                .with_rotation(ground.rotation);
                        commands
                            .spawn((RigidBody::Fixed, transform, StandInFor(actor)))
                            .id()
                    });
                    if ground.is_second {
                        [actor, body]
                    } else {
                        [body, actor]
                    }
                }
                (Anchor::Actor(_), other) => [other.unwrap_or(actor), actor],
            };
            let mut holder = commands.spawn((ImpulseJoint::new(ends[0], data), ChildOf(ends[1])));
            // A joint on the scenery must not outlive the actor.
            holder.insert_if(StandInFor(actor), || ends[1] != actor);
            built.0.push(BuiltJoint {
                holder: holder.id(),
                anchor,
                other,
                first: ends[0],
            });
        }
        commands.entity(actor).insert(built);
        if let Some(name) = name {
            commands.entity(actor).insert_if_new(Name::new(name));
        }
    }
}
