//! Replicates Rapier's `RigidBodyDisabled` and `ColliderDisabled`, on the same tick as the pose.

use bevy::ecs::{entity::EntityIndexSet, entity_disabling::Disabled};
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

use super::extra_values::{self, Unpack};
use crate::actor::ties::{apply_attachment::apply_attachments, attachment::Attachment};
use crate::actor::{dirty::FindMoved, net_actor::NetActor, set_pose::PoseWriter};
use crate::core::hierarchy::{descendants, lineage};
use crate::core::{param::with_param, problems, remote::Remote, stages::Stage};

/// How many of an actor's colliders have a bit in `SwitchedOff`.
const MAX_COLLIDERS: usize = 63;

/// A bit mask of the parts that the server has disabled: the body in the lowest bit, and then each of [`colliders`].
///
/// An actor gains this component when a part is first disabled, and keeps it, so that a client that
/// joins later also learns which parts were enabled again.
#[derive(Component, Serialize, Deserialize, PartialEq)]
pub(crate) struct SwitchedOff(pub u64);

/// The actors whose [`SwitchedOff`] may be out of date. Reading one visits all its parts, so that waits until it is sent.
#[derive(Resource, Default)]
struct Unread(EntityIndexSet);

pub(crate) fn plugin(app: &mut App) {
    extra_values::carry::<SwitchedOff, false>(app);
    for stage in [Stage::AfterStep, Stage::AfterFrame] {
        app.add_systems(stage, read_all.after(apply_attachments).before(FindMoved));
    }
    app.init_resource::<Unread>()
        .add_observer(queue_read::<Insert, (RigidBodyDisabled, ColliderDisabled)>)
        .add_observer(queue_read::<Remove, (RigidBodyDisabled, ColliderDisabled)>)
        .add_observer(queue_read::<Add, NetActor>)
        .add_systems(
            Stage::OnRep,
            mirror
                .after(Unpack)
                .run_if(any_with_component::<SwitchedOff>),
        );
}

/// The actor itself, and then its descendants that have a collider, in the order of the hierarchy.
fn colliders(world: &World, actor: Entity) -> impl Iterator<Item = Entity> + use<> {
    let mut parts = descendants(world, actor, |child| world.get::<NetActor>(child).is_some());
    parts.retain(|&part| world.get::<Collider>(part).is_some());
    std::iter::once(actor).chain(parts)
}

fn is_off_by_attachment(world: &World, actor: Entity) -> bool {
    (world.get::<Attachment>(actor)).is_some_and(|attachment| attachment.disabled)
}

fn queue_read<E: EntityEvent, B: Bundle>(event: On<E, B>, mut commands: Commands) {
    let part = event.event_target();
    commands.queue(move |world: &mut World| {
        let actor = lineage(world, part).find(|&above| world.get::<NetActor>(above).is_some());
        world.resource_mut::<Unread>().0.extend(actor);
    });
}

fn read_all(world: &mut World) {
    for actor in std::mem::take(&mut world.resource_mut::<Unread>().0) {
        if world.get::<NetActor>(actor).is_some() && world.get::<Remote>(actor).is_none() {
            read(world, actor);
        }
    }
}

/// The actor's disabled body and colliders on this peer, as the bits of a [`SwitchedOff`].
pub(crate) fn bits_of(world: &World, actor: Entity) -> u64 {
    let body =
        world.get::<RigidBodyDisabled>(actor).is_some() && !is_off_by_attachment(world, actor);
    let parts = colliders(world, actor).take(MAX_COLLIDERS).enumerate();
    let off = parts.filter(|&(_, part)| world.get::<ColliderDisabled>(part).is_some());
    off.fold(body.into(), |bits, (index, _)| bits | 2 << index)
}

/// Brings an actor's [`SwitchedOff`] up to date on the authority.
fn read(world: &mut World, actor: Entity) {
    let mut beyond = colliders(world, actor).skip(MAX_COLLIDERS);
    if let Some(part) = beyond.find(|&part| world.get::<ColliderDisabled>(part).is_some()) {
        problems::report(
            world,
            "too many colliders",
            format!(
                "`ColliderDisabled` on {part} does not replicate, since it is not among the first {MAX_COLLIDERS} \
                 colliders of {actor}. Make that part an actor of its own."
            ),
        );
    }
    let bits = bits_of(world, actor);
    if world.get(actor).unwrap_or(&SwitchedOff(0)) != &SwitchedOff(bits) {
        world.entity_mut(actor).insert(SwitchedOff(bits));
    }
}

/// Gives proxies the server's `RigidBodyDisabled` and `ColliderDisabled`. Set bits are applied again on
/// every frame, since a collider may load at any time.
fn mirror(
    mut commands: Commands,
    actors: Query<(Entity, Ref<SwitchedOff>), (With<Remote>, Allow<Disabled>)>,
) {
    for (actor, switches) in &actors {
        let (bits, has_changed) = (switches.0, switches.is_changed());
        if bits != 0 || has_changed {
            commands.queue(move |world: &mut World| apply(world, actor, bits, has_changed));
        }
    }
}

/// Disables the actor's parts whose `bits` are set. With `has_changed`, also enables the other parts.
pub(crate) fn apply(world: &mut World, actor: Entity, bits: u64, has_changed: bool) {
    let Ok(entity) = world.get_entity(actor) else {
        return;
    };
    match (bits & 1 != 0, entity.contains::<RigidBodyDisabled>()) {
        (true, false) => _ = world.entity_mut(actor).insert(RigidBodyDisabled),
        (false, true) if has_changed && !is_off_by_attachment(world, actor) => {
            world.entity_mut(actor).remove::<RigidBodyDisabled>();
            // Rapier did not move the body with its `Transform` while it was disabled.
            with_param::<PoseWriter, _>(world, |mut poses| poses.sync_body(actor));
        }
        _ => {}
    }
    if bits > 1 || has_changed {
        for (index, part) in colliders(world, actor).take(MAX_COLLIDERS).enumerate() {
            match (
                bits & (2 << index) != 0,
                world.get::<ColliderDisabled>(part),
            ) {
                (true, None) => _ = world.entity_mut(part).insert(ColliderDisabled),
                (false, Some(_)) if has_changed => {
                    _ = world.entity_mut(part).remove::<ColliderDisabled>()
                }
                _ => {}
            }
        }
    }
}
