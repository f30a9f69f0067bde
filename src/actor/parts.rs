//! Recognizes an actor's child colliders across peers. Each peer builds its own, perhaps in another order, and may have
//! some that the others lack.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_rapier3d::prelude::Collider;

use super::{body::PartOff, net_actor::NetActor};
use crate::core::hierarchy::{descendants, lineage};
use crate::physics::description::shape::shape_key;

/// A point in a collider's own space. It is on no axis, so that any turn of the collider moves it.
const LANDMARK: Vec3 = Vec3::new(0.3, 0.5, 0.7);
/// Two peers' colliders are in the same place if their landmarks are within this many metres.
const SAME_PLACE: f32 = 0.01;

/// The actor's descendants that have a collider and belong to no other actor, in the order of the hierarchy.
pub(crate) fn child_colliders(world: &World, actor: Entity) -> Vec<Entity> {
    let mut parts = descendants(world, actor, |child| world.get::<NetActor>(child).is_some());
    parts.retain(|&part| world.get::<Collider>(part).is_some());
    parts
}

/// The shape and the place of each of these colliders, which are at or below `root`.
pub(crate) fn identify(world: &World, root: Entity, parts: &[Entity]) -> Vec<PartOff> {
    let mut counts = HashMap::<u16, u16>::new();
    let mut all = Vec::from_iter(parts.iter().map(|&part| {
        let shape = world.get(part).map_or(0, shape_key);
        let between = lineage(world, part).take_while(|&above| above != root);
        let transforms = between.filter_map(|own| world.get::<Transform>(own));
        let count = counts.entry(shape).or_default();
        let rank = std::mem::replace(count, count.saturating_add(1));
        PartOff {
            shape,
            at: transforms.fold(LANDMARK, |point, transform| *transform * point),
            rank,
            count: 0,
        }
    }));
    all.iter_mut()
        .for_each(|own| own.count = counts[&own.shape]);
    all
}

/// For each of another peer's `wanted` colliders, the index of this peer's `own` copy.
///
/// That is the one with the same shape in the same place. A collider that the game moves is found by its order among
/// those of its shape instead, if both peers have as many of those.
pub(crate) fn find_parts(own: &[PartOff], wanted: &[PartOff]) -> Vec<Option<usize>> {
    let mut free = HashMap::<u16, Vec<usize>>::new();
    for (index, part) in own.iter().enumerate() {
        free.entry(part.shape).or_default().push(index);
    }
    let tests: [fn(&PartOff, &PartOff) -> bool; 2] = [
        |a, b| a.at.distance(b.at) <= SAME_PLACE,
        |a, b| (a.rank, a.count) == (b.rank, b.count),
    ];
    let mut found = vec![None; wanted.len()];
    for is_same in tests {
        for (wanted, found) in wanted
            .iter()
            .zip(&mut found)
            .filter(|(_, found)| found.is_none())
        {
            if let Some(free) = free.get_mut(&wanted.shape)
                && let Some(at) = free.iter().position(|&index| is_same(&own[index], wanted))
            {
                *found = Some(free.remove(at));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(shape: u16, x: f32, rank: u16, count: u16) -> PartOff {
        let at = Vec3::X * x;
        PartOff {
            shape,
            at,
            rank,
            count,
        }
    }

    #[test]
    fn a_part_is_found_by_its_place_and_else_by_its_order_among_as_many() {
        let own = [part(1, 4.0, 0, 2), part(1, 8.0, 1, 2), part(2, 0.0, 0, 1)];
        let table = [
            (part(1, 8.0, 0, 2), Some(1)),
            (part(1, 4.0, 1, 3), Some(0)),
            (part(1, 5.0, 1, 2), Some(1)),
            (part(1, 0.0, 0, 3), None),
            (part(3, 0.0, 0, 1), None),
        ];
        for (wanted, index) in table {
            assert_eq!(find_parts(&own, &[wanted]), [index], "{wanted:?}");
        }
    }
}
