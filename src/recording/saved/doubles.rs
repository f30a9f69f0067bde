//! Despawns duplicates after a restore: entities that the game has spawned although the saved world has its own copy,
//! such as the turret that an observer gives each new tank.

use bevy::ecs::{change_detection::Tick as ChangeTick, entity::EntityHashSet};
use bevy::prelude::*;

use super::capture::Saveable;
use crate::actor::{level::FromLevel, ties::parented::FreedFrom};
use crate::core::{hierarchy::MAX_LEVELS, param::with_param};
use crate::recording::format::types::RecordedTypes;
use crate::simulation::control::ControlledBy;

/// `restored` holds the restored entities, and `began` is the change tick at which the restore began.
pub(super) fn despawn_doubles(
    world: &mut World,
    restored: &EntityHashSet,
    began: ChangeTick,
    is_whole: bool,
) {
    type Others<'w, 's> = Query<'w, 's, Entity, (Saveable, Without<FromLevel>)>;
    let mut doubles = with_param::<Others, _>(world, |all| Vec::from_iter(all.iter()));
    let (now, types) = (world.change_tick(), world.resource::<RecordedTypes>());
    doubles.retain(|&entity| {
        let own = world.entity(entity);
        let is_below = || is_below(world, entity, restored);
        // A partial save replaces only entities that were spawned during the restore, below a restored entity.
        !restored.contains(&entity)
            && match own.spawn_tick().is_newer_than(began, now) {
                true => is_whole || is_below(),
                false => is_whole && is_below(),
            }
            // An entity with no saved component cannot be a duplicate of one in the file.
            && types.saves_any_of(own)
    });
    doubles.sort_unstable();
    for entity in doubles {
        _ = world.try_despawn(entity);
    }
}

/// Whether this entity is attached to, or descends from, a restored one. The search stops at a controlled actor, so a
/// player and its equipment are never duplicates.
fn is_below(world: &World, entity: Entity, restored: &EntityHashSet) -> bool {
    let parent = |&own: &Entity| {
        let own = world.get_entity(own).ok()?;
        let parent = own.get().map(ChildOf::parent);
        let parent = parent.or(own.get().map(|&FreedFrom(parent)| parent));
        parent.filter(|_| !own.contains::<ControlledBy>())
    };
    std::iter::successors(Some(entity), parent)
        .take(MAX_LEVELS + 1)
        .any(|own| restored.contains(&own))
}
