//! Walks Bevy's hierarchy, safely even if it has a cycle.

use bevy::prelude::*;
use smallvec::{SmallVec, smallvec};

/// The deepest hierarchy that is followed, which also ends any cycle.
pub(crate) const MAX_DEPTH: usize = 256;

/// The entity and its ancestors.
pub(crate) fn lineage(world: &World, entity: Entity) -> impl Iterator<Item = Entity> {
    std::iter::successors(Some(entity), |&entity| {
        Some(world.get::<ChildOf>(entity)?.parent())
    })
    .take(MAX_DEPTH)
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
