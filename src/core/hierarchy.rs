//! Walks Bevy's hierarchy, safely even if it has a cycle.

use bevy::prelude::*;
use smallvec::{SmallVec, smallvec};

/// The most actors above an actor. One that would have more is not attached.
pub(crate) const MAX_DEPTH: usize = 256;
/// The most entities of any kind above an actor, such as sockets and bones. No walk goes further, which ends any cycle.
pub(crate) const MAX_LEVELS: usize = 4096;

/// An actor and those that carry it, nearest first.
pub(crate) fn with_carriers<T>(
    actor: Option<T>,
    carrier: impl FnMut(&T) -> Option<T>,
) -> impl Iterator<Item = T> {
    std::iter::successors(actor, carrier).take(MAX_DEPTH + 1)
}

/// The entity and its ancestors.
pub(crate) fn lineage(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    std::iter::successors(Some(entity), |&entity| {
        Some(world.get::<ChildOf>(entity)?.parent())
    })
    .take(MAX_LEVELS + 1)
}

/// The entity's descendants, without any child for which `skip` returns true, or anything below such a child.
pub(crate) fn descendants(
    world: &World,
    entity: Entity,
    skip: impl Fn(Entity) -> bool,
) -> Vec<Entity> {
    below(entity, |parent| world.get(parent), skip).into_vec()
}

/// Like [`descendants`], given a way to find an entity's `Children`.
pub(crate) fn below<'a>(
    entity: Entity,
    children: impl Fn(Entity) -> Option<&'a Children>,
    skip: impl Fn(Entity) -> bool,
) -> SmallVec<[Entity; 8]> {
    let mut found: SmallVec<_> = smallvec![entity];
    let mut next = 0;
    while let Some(&parent) = found.get(next) {
        let children = children(parent).into_iter().flatten().copied();
        found.extend(children.filter(|&child| child != entity && !skip(child)));
        next += 1;
    }
    found.remove(0);
    found
}
