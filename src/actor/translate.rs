//! Translates the entities in a game's values from one peer's to another's.

use bevy::{ecs::entity::EntityHashMap, prelude::*};

struct Translate<'a> {
    map: &'a EntityHashMap<Entity>,
    is_complete: bool,
}

impl EntityMapper for Translate<'_> {
    fn get_mapped(&mut self, source: Entity) -> Entity {
        let found = self.map.get(&source).copied();
        self.is_complete &= found.is_some();
        found.unwrap_or(Entity::PLACEHOLDER)
    }

    fn set_mapped(&mut self, _: Entity, _: Entity) {}
}

/// Returns false if an entity is not in the `map`, and so became `Entity::PLACEHOLDER`.
pub(crate) fn translate<C: Component>(value: &mut C, map: &EntityHashMap<Entity>) -> bool {
    let mut mapper = Translate {
        map,
        is_complete: true,
    };
    C::map_entities(value, &mut mapper);
    mapper.is_complete
}

pub(crate) fn translated<C: Component>(mut value: C, map: &EntityHashMap<Entity>) -> C {
    translate(&mut value, map);
    value
}
