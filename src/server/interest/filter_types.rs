//! Finds the types of the game's visibility filters.
//!
//! Replicon keeps the types private. But `add_visibility_filter` spawns five observers in a row, and the components
//! that those observe identify the filter's type.

use bevy::{ecs::component::ComponentId, prelude::*};
use bevy_replicon::server::visibility::client_visibility::ClientVisibility;

pub(crate) fn filter_types(world: &World) -> Vec<ComponentId> {
    let Some(mut observers) = world.try_query::<(Entity, &Observer)>() else {
        return Vec::new();
    };
    let mut observers = Vec::from_iter(observers.iter(world));
    observers.sort_by_key(|(entity, _)| entity.index_u32());
    let (insert, remove) = (world.event_key::<Insert>(), world.event_key::<Remove>());
    let watched = observers.iter().map(|(_, observer)| {
        let descriptor = observer.descriptor();
        match (descriptor.event_keys(), descriptor.components()) {
            (&[event], &[component]) => (Some(event), Some(component)),
            _ => (None, None),
        }
    });
    let visibility = world.component_id::<ClientVisibility>();
    let filter_of = |five: &[_]| {
        let [_, (_, filter), (_, on_client), ..] = *five else {
            return None;
        };
        let expected = [
            (insert, visibility),
            (insert, filter),
            (insert, on_client),
            (remove, filter),
            (remove, on_client),
        ];
        filter.filter(|_| five == expected)
    };
    let watched = Vec::from_iter(watched);
    watched.windows(5).filter_map(filter_of).collect()
}
