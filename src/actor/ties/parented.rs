//! Works around Rapier's handling of actors that have a parent.
//!
//! Rapier writes a body's pose back through its parent's transform, wrongly if that is rotated or
//! scaled, and with rounding that accumulates in any case.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::apply_attachment::clear_attachment;
use super::hierarchy::{Hierarchy, Transforms, too_deep_message};
use crate::actor::net_actor::NetActor;
use crate::core::problems::ActorProblems;

/// Despawns an unparented actor together with its former parent.
#[derive(Component)]
#[relationship(relationship_target = FreedChildren)]
pub(crate) struct FreedFrom(pub Entity);

#[derive(Component)]
#[relationship_target(relationship = FreedFrom, linked_spawn)]
pub(crate) struct FreedChildren(Vec<Entity>);

/// Unparents each body that physics moves, since it simulates in world space. A body keeps its
/// parent if no ancestor is an actor and their transforms only translate.
pub(crate) fn free_simulated(
    mut commands: Commands,
    bodies: Query<(Entity, &RigidBody, &ChildOf), With<NetActor>>,
    actors: Query<(), With<NetActor>>,
    hierarchy: Hierarchy,
    transforms: Transforms,
) {
    for (actor, &body, child_of) in &bodies {
        let drifts =
            body == RigidBody::KinematicVelocityBased && hierarchy.carrier(actor).is_none();
        if (body == RigidBody::Dynamic || drifts)
            && (hierarchy
                .ancestors(actor)
                .any(|above| actors.contains(above))
                || hierarchy.space(actor, None, &transforms).affine().matrix3 != Mat3A::IDENTITY)
        {
            let transform = hierarchy.world_transform(actor, &transforms);
            commands
                .entity(actor)
                .remove::<ChildOf>()
                .insert((transform, FreedFrom(child_of.parent())));
        }
    }
}

/// The local transforms of parented fixed and position-based kinematic bodies, saved before Rapier steps.
#[derive(Resource, Default)]
pub(crate) struct Locals(Vec<(Entity, Transform)>);

pub(crate) fn save_locals(
    mut locals: ResMut<Locals>,
    bodies: Query<(Entity, &RigidBody, &Transform), (With<NetActor>, With<ChildOf>)>,
) {
    let placed = bodies.iter().filter(|(_, body, _)| {
        matches!(body, RigidBody::Fixed | RigidBody::KinematicPositionBased)
    });
    locals
        .0
        .extend(placed.map(|(actor, _, &transform)| (actor, transform)));
}

/// Undoes Rapier's writeback for the bodies that [`save_locals`] saved.
pub(crate) fn restore_locals(mut locals: ResMut<Locals>, mut transforms: Query<&mut Transform>) {
    for (actor, local) in locals.0.drain(..) {
        if let Ok(mut transform) = transforms.get_mut(actor) {
            transform.set_if_neq(local);
        }
    }
}

/// Breaks a `ChildOf` cycle, in which Rapier's search for a collider's body would never end.
pub(crate) fn refuse_cycle(
    insert: On<Insert, ChildOf>,
    mut commands: Commands,
    actors: Query<(), With<NetActor>>,
    hierarchy: Hierarchy,
    problems: Res<ActorProblems>,
) {
    let actor = insert.entity;
    if actors.contains(actor) && hierarchy.ancestors(actor).any(|ancestor| ancestor == actor) {
        problems.report("cycle", || format!("{actor} was made a child of its own descendant, so its `ChildOf` was removed. Detach the descendant first."));
        commands.entity(actor).try_remove::<ChildOf>();
    }
}

/// Takes an entity from its parent if that puts an actor too deep, and leaves it where the parent would have it.
pub(crate) fn refuse_depth<E: EntityEvent, C: Component>(
    event: On<E, C>,
    mut commands: Commands,
    hierarchy: Hierarchy,
    problems: Res<ActorProblems>,
) {
    let entity = event.event_target();
    if let Some(parent) = hierarchy.parent(entity)
        && hierarchy.is_too_deep(entity, parent)
        // A cycle has its own message.
        && hierarchy.ancestors(entity).all(|above| above != entity)
    {
        problems.report("too deep", || too_deep_message(entity, parent));
        let detach = move |mut own: EntityWorldMut| {
            own.world_scope(|world| clear_attachment(world, entity));
        };
        commands.entity(entity).queue_silenced(detach);
    }
}
