//! Translates the entities in a game's values from one peer's to another's.

use bevy::{
    ecs::entity::{EntityHashMap, MapEntities},
    prelude::*,
};

pub(crate) struct Translate<'a> {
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
    translate_with(map, |mapper| C::map_entities(value, mapper))
}

/// As [`translate`], for a value that `visit` hands the mapper to.
pub(crate) fn translate_with(
    map: &EntityHashMap<Entity>,
    visit: impl FnOnce(&mut Translate),
) -> bool {
    let mut mapper = Translate {
        map,
        is_complete: true,
    };
    visit(&mut mapper);
    mapper.is_complete
}

pub(crate) fn translated<C: Component>(mut value: C, map: &EntityHashMap<Entity>) -> C {
    translate(&mut value, map);
    value
}

/// The entities that a value would have mapped.
pub(crate) fn entities_of(value: &mut impl MapEntities) -> Vec<Entity> {
    struct List(Vec<Entity>);

    impl EntityMapper for List {
        fn get_mapped(&mut self, source: Entity) -> Entity {
            self.0.push(source);
            source
        }

        fn set_mapped(&mut self, _: Entity, _: Entity) {}
    }

    let mut list = List(Vec::new());
    value.map_entities(&mut list);
    list.0
}
