//! Attaching, welding and letting go, on the authority.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{AttachPose, Attachment, seat};
use crate::{
    NetActor,
    hierarchy::{self, with_hierarchy, with_param},
    movement::{Pose, pose_of, with_pose},
    physics::{self, RawBody},
    placer::Placer,
    problems::ActorProblems,
    wire::state::MAX_SOCKET,
};

pub(crate) fn attach(
    world: &mut World,
    actor: Entity,
    parent: Entity,
    socket: Option<String>,
    pose: AttachPose,
    welded: bool,
) -> bool {
    let refusal = if world.get::<NetActor>(parent).is_none() {
        Some(format!(
            "{parent} does not exist, or has no `NetActor`. Only an actor can be a parent."
        ))
    } else if socket
        .as_ref()
        .is_some_and(|name| !(1..=MAX_SOCKET).contains(&name.len()))
    {
        Some(format!(
            "a socket's name must have 1 to {MAX_SOCKET} bytes."
        ))
    } else {
        None
    };
    if let Some(refusal) = refusal {
        world
            .resource::<ActorProblems>()
            .report("attach", || format!("{actor} was not attached: {refusal}"));
        return false;
    }

    let before = with_hierarchy(world, |hierarchy, transforms| {
        hierarchy.world_transform(actor, transforms)
    });
    if !seat::seat(world, actor, parent, socket.map(Into::into), welded) {
        return false;
    }
    let space = with_hierarchy(world, |hierarchy, transforms| {
        hierarchy.space(actor, None, transforms)
    });
    let local = match pose {
        AttachPose::KeepWorld => hierarchy::into(&space, pose_of(&before)),
        AttachPose::Snap => Pose::IDENTITY,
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
    seat::unseat(world, actor);
    // Its kinematic body may be a step behind, or switched off and further.
    with_param::<Placer, _>(world, |mut placer| placer.sync_body(actor));
    if world.get::<RigidBody>(actor).is_some() {
        world.entity_mut(actor).insert(velocity);
    }
}

pub(crate) fn weld(world: &mut World, piece: Entity, root: Entity) {
    let momentum = |body: &RawBody| (body.mass(), body.linvel(), body.angvel());
    let whole = seat::lineage(world, root).find(|&entity| world.get::<RigidBody>(entity).is_some());
    let before = [whole, Some(piece)].map(|entity| physics::read_body(world, entity?, momentum));
    if attach(world, piece, root, None, AttachPose::KeepWorld, true)
        && let (
            Some(whole),
            [
                Some((mass, linear, angular)),
                Some((piece_mass, piece_linear, _)),
            ],
        ) = (whole, before)
        && world.get::<RigidBody>(whole) == Some(&RigidBody::Dynamic)
        && mass + piece_mass > 0.0
    {
        let linear = linear.lerp(piece_linear, piece_mass / (mass + piece_mass));
        world.entity_mut(whole).insert(Velocity { linear, angular });
    }
}

pub(crate) fn unweld(world: &mut World, piece: Entity) {
    if !world
        .get::<Attachment>(piece)
        .is_some_and(Attachment::is_welded)
    {
        return;
    }
    let point = with_hierarchy(world, |hierarchy, transforms| {
        hierarchy.world_pose(piece, transforms)
    })
    .translation;
    let whole =
        seat::lineage(world, piece).find(|&entity| world.get::<RigidBody>(entity).is_some());
    let at_point = |body: &RawBody| Velocity {
        linear: body.velocity_at_point(point),
        angular: body.angvel(),
    };
    let velocity = whole.and_then(|whole| physics::read_body(world, whole, at_point));
    detach(world, piece, velocity.unwrap_or_default());
}
