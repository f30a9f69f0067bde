//! Attaches, detaches, welds and unwelds actors on the authority.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{masses::body_above, momentum::Motion};
use crate::actor::ties::apply_attachment::{clear_attachment, set_attachment};
use crate::actor::ties::attachment::{AttachPose, Attachment};
use crate::actor::ties::{hierarchy::is_too_deep, joints::AllJoints};
use crate::actor::{net_actor::NetActor, set_pose::PoseWriter, ties::hierarchy::with_hierarchy};
use crate::core::motion::pose::{self, with_pose};
use crate::core::problems::{self, ActorProblems};
use crate::core::{hierarchy::lineage, param::with_param};
use crate::simulation::character::motion::CharacterMotion;
use crate::wire::state::MAX_SOCKET;

/// Why the actor cannot be attached to this parent and socket, if it cannot.
fn refusal(world: &World, actor: Entity, parent: Entity, socket: Option<&str>) -> Option<String> {
    if world.get::<NetActor>(actor).is_none() {
        Some("it has no `NetActor`, so clients could not be told. Insert one first.".into())
    } else if world.get::<NetActor>(parent).is_none() {
        Some(format!(
            "{parent} does not exist, or has no `NetActor`. Only an actor can be a parent."
        ))
    } else if socket.is_some_and(|name| !(1..=MAX_SOCKET).contains(&name.len())) {
        Some(format!(
            "a socket's name must have 1 to {MAX_SOCKET} bytes."
        ))
    } else {
        None
    }
}

/// Attaches or welds the actor, keeping its size in the world. Returns false if it is refused.
pub(crate) fn attach(
    world: &mut World,
    actor: Entity,
    parent: Entity,
    socket: Option<String>,
    pose: AttachPose,
    welded: bool,
) -> bool {
    if let Some(refusal) = refusal(world, actor, parent, socket.as_deref()) {
        world
            .resource::<ActorProblems>()
            .report("attach", || format!("{actor} was not attached: {refusal}"));
        return false;
    }

    let before = with_hierarchy(world, |hierarchy, transforms| {
        hierarchy.world_transform(actor, transforms)
    });
    if !set_attachment(world, actor, parent, socket.map(Into::into), welded) {
        return false;
    }
    let space = with_hierarchy(world, |hierarchy, transforms| {
        hierarchy.space(actor, None, transforms)
    });
    let local = match pose {
        AttachPose::KeepWorld => pose::into(&space, before.to_isometry()),
        AttachPose::Snap => Isometry3d::IDENTITY,
    };
    // Each of the actor's axes keeps its length, however the parent stretches it.
    let stretch = (space * Transform::from_rotation(local.rotation))
        .scale()
        .abs();
    let transform = with_pose(&before, local).with_scale(before.scale / stretch);
    world.entity_mut(actor).insert(if transform.is_finite() {
        transform
    } else {
        Transform::IDENTITY
    });
    true
}

pub(crate) fn detach(world: &mut World, actor: Entity, velocity: Velocity) {
    clear_attachment(world, actor);
    // The kinematic body may be a step behind the `Transform`, or further if it was disabled.
    with_param::<PoseWriter, _>(world, |mut poses| poses.sync_body(actor));
    if let Some(mut motion) = world.get_mut::<CharacterMotion>(actor) {
        motion.let_go(velocity.linear);
    } else if world.get::<RigidBody>(actor).is_some() {
        world.entity_mut(actor).insert(velocity);
    }
}

pub(crate) fn weld(world: &mut World, piece: Entity, root: Entity) {
    // Rapier drops a body's joints with it, and unwelding would not bring them back.
    if with_param::<AllJoints, _>(world, |joints| joints.has_any(piece)) {
        return problems::report(
            world,
            "weld",
            format!(
                "{piece} was not welded, since it has a joint. Remove the joint, or weld {root} into {piece} instead."
            ),
        );
    }
    // A piece that is welded elsewhere is unwelded first, taking its share of the momentum.
    if refusal(world, piece, root, None).is_none()
        && !lineage(world, root).any(|above| above == piece)
        && !is_too_deep(world, piece, root)
    {
        unweld(world, piece);
    }
    let whole = body_above(world, root);
    let before = [whole, Some(piece)].map(|body| Some(Motion::of(world, body?)));
    if attach(world, piece, root, None, AttachPose::KeepWorld, true)
        && let (Some(whole), [Some(own), Some(added)]) = (whole, before)
    {
        set_free_velocity(world, whole, own.joined_by(&added));
    }
}

pub(crate) fn unweld(world: &mut World, piece: Entity) {
    if !world
        .get::<Attachment>(piece)
        .is_some_and(Attachment::is_welded)
    {
        return;
    }
    let Some(whole) = body_above(world, piece) else {
        return detach(world, piece, Velocity::zero());
    };
    let before = Motion::of(world, whole);
    let velocity = before.velocity_at(Motion::of(world, piece).centre);
    detach(world, piece, velocity);
    // Without the piece, the remaining body has a new centre of mass.
    let velocity = before.velocity_at(Motion::of(world, whole).centre);
    set_free_velocity(world, whole, velocity);
}

fn set_free_velocity(world: &mut World, body: Entity, velocity: Velocity) {
    if world.get::<RigidBody>(body) == Some(&RigidBody::Dynamic) {
        world.entity_mut(body).insert(velocity);
    }
}
