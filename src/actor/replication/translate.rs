//! Maps the entities in a game's values from one peer's world to another's.

use bevy::{
    ecs::entity::{EntityHashMap, MapEntities},
    prelude::*,
};

/// Maps each entity with a closure.
pub(crate) struct MapWith<F>(pub F);

impl<F: FnMut(Entity) -> Entity> EntityMapper for MapWith<F> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        self.0(source)
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// Returns false if an entity is not in the `map`, and so became `Entity::PLACEHOLDER`.
pub(crate) fn translate<C: Component>(value: &mut C, map: &EntityHashMap<Entity>) -> bool {
    let mut is_complete = true;
    let mut mapper = MapWith(|source| {
        let found = map.get(&source).copied();
        is_complete &= found.is_some();
        found.unwrap_or(Entity::PLACEHOLDER)
    });
    C::map_entities(value, &mut mapper);
    is_complete
}

pub(crate) fn translated<C: Component>(mut value: C, map: &EntityHashMap<Entity>) -> C {
    translate(&mut value, map);
    value
}

/// The entities that a value's `MapEntities` visits.
pub(crate) fn entities_of(value: &mut impl MapEntities) -> Vec<Entity> {
    let mut list = Vec::new();
    value.map_entities(&mut MapWith(|source| {
        list.push(source);
        source
    }));
    list
}
