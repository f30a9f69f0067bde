//! Changes an actor's Rapier components to match a `Description`.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::actor::body::Description;
use crate::actor::ties::apply_attachment;
use crate::core::problems::ActorProblems;
use crate::physics::description::properties::{KINDS, Property, Role};
use crate::simulation::character::capsule::Character;

/// Which components to set. Each variant holds the description that was built before, if any.
#[derive(Clone, Copy)]
pub(super) enum Change<'a> {
    /// Every one that differs.
    All(&'a Description),
    /// Only those that the authority has changed since. The client may have predicted a change of others.
    Since(&'a Description),
}

/// Triggered when an actor is given the authority's type of `RigidBody`.
#[derive(EntityEvent)]
pub(crate) struct BodyTypeSet(pub Entity);

/// `None`, with a message, if the description is malformed.
pub(super) fn checked(world: &World, actor: Entity, description: &Description) -> Option<()> {
    if description.is_valid() {
        return Some(());
    }
    world.resource::<ActorProblems>().report("malformed body", || {
        format!(
            "the body that was sent or stored for {actor} is malformed, and was dropped. Use a transport that checks its \
             packets, or an undamaged file."
        )
    });
    None
}

fn by_kind(description: &Description) -> [Option<Property>; KINDS.len()] {
    let mut all = [None; KINDS.len()];
    (description.decoded().into_iter()).for_each(|own| all[own.index()] = Some(own));
    all
}

/// Whether this peer has built a shape that is not sent, and the authority has yet to. It could not be given back later.
fn is_early(own: &Description, wanted: &Description) -> bool {
    wanted.shape.is_none() && own.shape.as_ref().is_some_and(|shape| shape.is_local())
}

/// The names of the components in `own` that would move the body otherwise than `wanted` does.
pub(super) fn conflicts(own: &Description, wanted: &Description) -> Vec<&'static str> {
    let is_described = wanted.shape.as_ref().is_none_or(|shape| !shape.is_local());
    let has_other_shape =
        own.shape.is_some() && own.shape != wanted.shape && is_described && !is_early(own, wanted);
    let wanted = by_kind(wanted);
    let others = (own.decoded().into_iter())
        .filter(|own| own.kind().role == Role::Motion && wanted[own.index()] != Some(*own));
    (has_other_shape.then_some("Collider").into_iter())
        .chain(others.map(|own| own.kind().name))
        .collect()
}

/// Gives an actor whose body is `own` the `wanted` one, which has been [`checked`].
pub(super) fn build(
    world: &mut World,
    actor: Entity,
    own: &Description,
    wanted: &Description,
    change: Change,
) -> Option<()> {
    wanted.properties.as_ref()?;
    let (Change::All(before) | Change::Since(before)) = change;
    let is_whole = matches!(change, Change::All(_));
    if own.shape != wanted.shape && (is_whole || before.shape != wanted.shape) {
        let mut entity = world.get_entity_mut(actor).ok()?;
        match wanted.shape.as_ref().map(|shape| shape.collider()) {
            _ if entity.contains::<Character>() => {}
            Some(Some(collider)) => _ = entity.insert(collider.clone()),
            Some(None) => {}
            None if is_early(own, wanted) && before.shape.is_none() => {}
            None => _ = entity.remove::<Collider>(),
        }
    }
    if own.properties == wanted.properties {
        return Some(());
    }
    let [own, before, wanted] = [own, before, wanted].map(by_kind);
    for (index, kind) in KINDS.iter().enumerate() {
        let (own, before, wanted) = (own[index], before[index], wanted[index]);
        let new = match (kind.role, own, wanted) {
            (Role::Events, ..) => Property::merged(own, before, wanted),
            // A client may have `Sleeping` only to read it.
            (_, Some(Property::Sleeping(_)), None) if before.is_none() => own,
            // A client's `Plan` decides the type from step to step.
            (_, Some(Property::RigidBody(_)), Some(_)) if before == wanted => own,
            _ if is_whole || before != wanted => wanted,
            _ => own,
        };
        if new != own {
            set(world, actor, index, new)?;
        }
    }
    Some(())
}

/// Inserts or removes one property. `None` if an observer has despawned the actor.
fn set(world: &mut World, actor: Entity, index: usize, new: Option<Property>) -> Option<()> {
    use Property::{AdditionalMassProperties, ColliderMassProperties, RigidBody};
    let (kind, entity) = (&KINDS[index], world.get_entity(actor).ok()?);
    // A weld has taken the `RigidBody`, so the type's `Property` may be in neither place.
    let either = new.or((kind.read)(entity));
    let is_type = matches!(either, Some(RigidBody(_)) | None);
    let is_mass = matches!(
        either,
        Some(ColliderMassProperties(_) | AdditionalMassProperties(_))
    );
    if is_type || is_mass {
        apply_attachment::return_own_body(world, actor);
    }
    let mut entity = world.get_entity_mut(actor).ok()?;
    match new {
        Some(property) => property.insert(&mut entity),
        None => (kind.remove)(&mut entity),
    }
    if let Some(mut character) = world.get_mut::<Character>(actor).filter(|_| is_mass) {
        // `fit_capsules` then gives it its own mass, if it has no other.
        character.set_changed();
    }
    if is_type || is_mass {
        apply_attachment::apply(world, actor);
    }
    if is_type {
        world.trigger(BodyTypeSet(actor));
    }
    Some(())
}
