//! Despawns what the game has spawned anew, though the saved world brings its own: the turret that an
//! observer gives each new tank, say.

use bevy::ecs::{change_detection::Tick as ChangeTick, entity::EntityHashSet};
use bevy::prelude::*;

use super::capture::Saveable;
use crate::actor::{level::FromLevel, ties::parented::FreedFrom};
use crate::core::{hierarchy::MAX_DEPTH, param::with_param};
use crate::recording::format::types::RecordedTypes;
use crate::simulation::control::ControlledBy;

/// `restored` are the entities of a restore that `began` on that tick.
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
        // Part of a world says nothing of what the restore did not spawn, or did not spawn on its entities.
        !restored.contains(&entity)
            && match own.spawn_tick().is_newer_than(began, now) {
                true => is_whole || is_below(),
                false => is_whole && is_below(),
            }
            // The file has nothing that could take the place of one with no recorded component.
            && types.saves_any_of(own)
    });
    doubles.sort_unstable();
    for entity in doubles {
        _ = world.try_despawn(entity);
    }
}

/// Whether a restored entity carries this one, or is its ancestor. What a player brings is the player's.
fn is_below(world: &World, entity: Entity, restored: &EntityHashSet) -> bool {
    let parent = |&own: &Entity| {
        let own = world.get_entity(own).ok()?;
        let parent = own.get().map(ChildOf::parent);
        let parent = parent.or(own.get().map(|&FreedFrom(parent)| parent));
        parent.filter(|_| !own.contains::<ControlledBy>())
    };
    std::iter::successors(Some(entity), parent)
        .take(MAX_DEPTH)
        .any(|own| restored.contains(&own))
}
