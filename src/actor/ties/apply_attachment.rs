//! Brings the hierarchy and the bodies in line with each [`Attachment`].

use std::sync::Arc;

use bevy::ecs::{entity::EntityIndexSet, entity_disabling::Disabled};
use bevy::{ecs::relationship::RelationshipTarget, prelude::*};
use bevy_rapier3d::prelude::*;

use super::attachment::{Attachment, MISSING_TIMEOUT};
use super::hierarchy::{is_too_deep, too_deep_message, with_hierarchy};
use super::siblings::slot_of;
use super::sockets::{Sockets, find_socket, is_named};
use crate::actor::net_actor::NetRole;
use crate::actor::set_pose::PoseWriter;
use crate::core::hierarchy::lineage;
use crate::core::param::with_param;
use crate::core::problems::{self, ActorProblems};
use crate::physics::{body::Body, mass::fold_mass_into_collider, sync::remake_colliders};

/// The dynamic bodies that have gained or lost an actor's colliders, and whose contacts Rapier must recompute.
#[derive(Resource, Default)]
pub(crate) struct Rewelded(EntityIndexSet);

/// Attaches the actor, leaving its `Transform` as it is. Returns false if that would be a cycle, or too deep.
pub(crate) fn set_attachment(
    world: &mut World,
    actor: Entity,
    parent: Entity,
    socket: Option<Arc<str>>,
    welded: bool,
) -> bool {
    if lineage(world, parent).any(|ancestor| ancestor == actor) {
        problems::report(
            world,
            "cycle",
            format!(
                "{actor} was not attached to {parent}, which is itself or is carried by it. Detach {parent} first."
            ),
        );
        return false;
    }
    if is_too_deep(world, actor, parent) {
        problems::report(world, "too deep", too_deep_message(actor, parent));
        return false;
    }
    release(world, actor);
    let attachment = Attachment {
        parent,
        socket,
        welded,
        mount: None,
        slot: 0,
        is_landing: false,
        waited: default(),
        own_body: None,
        own_mass: None,
        disabled: false,
    };
    world.entity_mut(actor).insert(attachment);
    apply(world, actor);
    true
}

/// Detaches the actor where it stands in the world, and gives it its own body back.
pub(crate) fn clear_attachment(world: &mut World, actor: Entity) {
    let transform = with_hierarchy(world, |hierarchy, transforms| {
        hierarchy.world_transform(actor, transforms)
    });
    release(world, actor);
    world
        .entity_mut(actor)
        .remove::<ChildOf>()
        .insert(transform);
}

/// Removes the `Attachment`, and restores the body type and mass that attaching replaced.
fn release(world: &mut World, actor: Entity) {
    let bodiless = world.get::<RigidBody>(actor).is_none();
    if bodiless {
        note_body_above(world, actor);
    }
    let mut entity = world.entity_mut(actor);
    if let Some(attachment) = entity.take::<Attachment>() {
        give_back(&mut entity, &attachment);
        if attachment.disabled {
            entity.remove::<RigidBodyDisabled>();
        }
    }
    if bodiless {
        remake_colliders(world, actor);
    }
}

/// Gives an attached actor its own body type and mass again, so that they can be changed. Call [`apply`] afterwards.
pub(crate) fn return_own_body(world: &mut World, actor: Entity) {
    if let Some(mut stored) = world.get_mut::<Attachment>(actor) {
        let stored = stored.bypass_change_detection();
        let attachment = stored.clone();
        (stored.own_body, stored.own_mass) = default();
        give_back(&mut world.entity_mut(actor), &attachment);
    }
}

fn give_back(entity: &mut EntityWorldMut, attachment: &Attachment) {
    if let Some(body) = attachment.own_body {
        entity.insert(body);
    }
    if let Some(mass) = attachment.own_mass {
        entity.insert(mass);
    }
}

/// Reapplies every attachment, because a socket may load, or a game insert a body, at any time.
pub(crate) fn apply_attachments(
    world: &mut World,
    attached: &mut QueryState<Entity, With<Attachment>>,
) {
    world.resource_mut::<Sockets>().forget();
    for actor in attached.iter(world).collect::<Vec<_>>() {
        apply(world, actor);
    }
    refresh_rewelded(world);
}

pub(crate) fn apply(world: &mut World, actor: Entity) {
    let Some(mut attachment) = world.get::<Attachment>(actor).cloned() else {
        return;
    };
    let actual = world.get::<ChildOf>(actor).map(ChildOf::parent);
    // The game has reparented the actor itself, which ends the attachment.
    if attachment.mount.is_some()
        && actual != attachment.mount
        && world.get::<NetRole>(actor) == Some(&NetRole::Authority)
    {
        return release(world, actor);
    }
    if world.get_entity(attachment.parent).is_err() {
        return clear_attachment(world, actor);
    }

    let mount = find_mount(world, actor, &mut attachment);
    let mut remake = attachment.mount.replace(mount) != Some(mount);
    attachment.is_landing |= remake;
    if actual != Some(mount) {
        world.entity_mut(actor).insert(ChildOf(mount));
    }
    if remake {
        attachment.slot = slot_of(world, actor, mount);
    }
    // A kinematic body would keep pushing the dynamic body that carries it, so it is disabled.
    let on_dynamic = world.get::<RigidBody>(actor).is_some()
        && lineage(world, mount)
            .any(|above| world.get::<RigidBody>(above) == Some(&RigidBody::Dynamic));
    let mut entity = world.entity_mut(actor);
    let was_disabled = attachment.disabled;
    match entity.get::<RigidBody>().copied() {
        Some(body) if attachment.welded => {
            attachment.own_body = Some(body);
            attachment.own_mass = attachment
                .own_mass
                .or_else(|| fold_mass_into_collider(&mut entity));
            entity.remove::<RigidBody>();
            remake = true;
        }
        Some(body) => {
            remake = false;
            if body != RigidBody::KinematicPositionBased {
                attachment.own_body = Some(body);
                entity.insert(RigidBody::KinematicPositionBased);
            }
            attachment.disabled =
                on_dynamic && (was_disabled || !entity.contains::<RigidBodyDisabled>());
        }
        None => {}
    }
    let disabled = attachment.disabled;
    if let Some(mut stored) = entity.get_mut::<Attachment>() {
        *stored.bypass_change_detection() = attachment;
    }
    // The `Attachment` is stored first, so that this `RigidBodyDisabled` is not mistaken for the game's and replicated.
    if disabled {
        if !entity.contains::<RigidBodyDisabled>() {
            entity.insert(RigidBodyDisabled);
        }
    } else if was_disabled {
        entity.remove::<RigidBodyDisabled>();
    }
    if remake {
        remake_colliders(world, actor);
        note_body_above(world, actor);
    }
}

/// Puts each newly mounted actor's body in place with no sweep. Rapier would take the leap to a hand or a seat for the
/// kinematic body's velocity, and fling whatever touches it.
pub(crate) fn land_mounted(
    world: &mut World,
    attached: &mut QueryState<(Entity, &mut Attachment)>,
) {
    let mut landing = Vec::new();
    for (actor, mut attachment) in attached.iter_mut(world) {
        if std::mem::take(&mut attachment.bypass_change_detection().is_landing) {
            landing.push(actor);
        }
    }
    if !landing.is_empty() {
        with_param::<PoseWriter, _>(world, |mut poses| poses.sync_bodies(&landing));
    }
    refresh_rewelded(world);
}

/// Lists the dynamic body that gains or loses this actor's colliders in [`Rewelded`].
fn note_body_above(world: &mut World, actor: Entity) {
    let whole = lineage(world, actor).find(|&above| world.get(above) == Some(&RigidBody::Dynamic));
    world.resource_mut::<Rewelded>().0.extend(whole);
}

/// This visits every collider of a body, so it is done once for all the pieces that came or went.
fn refresh_rewelded(world: &mut World) {
    for whole in std::mem::take(&mut world.resource_mut::<Rewelded>().0) {
        with_param::<PoseWriter, _>(world, |poses| {
            if let Some(mut physics) = poses.physics
                && let Some(Body { id, .. }) = physics.body(whole)
            {
                physics.refresh_contacts(id);
            }
        });
    }
}

/// The entity to parent the actor to: its socket, or the parent while the socket is missing.
fn find_mount(world: &mut World, actor: Entity, attachment: &mut Attachment) -> Entity {
    let (parent, Some(socket)) = (attachment.parent, attachment.socket.as_deref()) else {
        return attachment.parent;
    };
    if let Some(found) = (attachment.mount)
        .filter(|&mount| mount != parent && is_named(world, mount, socket))
        .or_else(|| find_socket(world, parent, socket))
    {
        return found;
    }
    // Halved, because this runs on both frames and fixed steps, and each counts the full time.
    attachment.waited += world.resource::<Time>().delta() / 2;
    if attachment.waited > MISSING_TIMEOUT {
        world.resource::<ActorProblems>().report("missing socket", || {
            format!(
                "{actor} is attached to the socket {socket:?}, but {parent} has no descendant of that `Name` here, \
                 so it rides on {parent} itself. Check the name, or spawn the socket on this peer too."
            )
        });
    }
    parent
}

/// Takes attached actors out of a despawning parent's `Children`. They must outlive the parent, and
/// Bevy would otherwise despawn them with it.
pub(crate) fn spare_attached(
    despawn: On<Despawn, Children>,
    mut commands: Commands,
    mut parents: Query<&mut Children, Allow<Disabled>>,
    attached: Query<&GlobalTransform, (With<Attachment>, Allow<Disabled>)>,
) {
    let Ok(mut children) = parents.get_mut(despawn.entity) else {
        return;
    };
    children.collection_mut_risky().retain(|&actor| {
        let Ok(&shown) = attached.get(actor) else {
            return true;
        };
        commands.queue(move |world: &mut World| {
            let Ok(mut entity) = world.get_entity_mut(actor) else {
                return;
            };
            entity.remove::<ChildOf>();
            let Some(parent) = entity.get_mut::<Attachment>().map(|mut attachment| {
                attachment.mount = None;
                attachment.parent
            }) else {
                return;
            };
            if world.get_entity(parent).is_ok() {
                apply(world, actor);
            } else {
                release(world, actor);
                let last_seen = shown.compute_transform();
                world
                    .entity_mut(actor)
                    .insert(last_seen.with_rotation(last_seen.rotation.normalize()));
            }
        });
        false
    });
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct ApplyAttachments;
