//! Treats a game's own disabling components as Bevy's `Disabled`.
//!
//! A query can admit only the disabling components that it names, and the crate cannot name a game's. So its queries are
//! built as if the game had registered none, and an entity that has one is marked [`Stowed`].

use bevy::ecs::entity_disabling::{DefaultQueryFilters, Disabled};
use bevy::{ecs::component::ComponentId, prelude::*};

/// Marks an entity that has one of the game's disabling components.
#[derive(Component)]
pub(crate) struct Stowed;

/// The entities that are disabled in either way.
pub(crate) type AnyDisabled = (Or<(With<Disabled>, With<Stowed>)>, Allow<Disabled>);

pub(crate) fn is_disabled(world: &World, entity: Entity) -> bool {
    world.get::<Disabled>(entity).is_some() || world.get::<Stowed>(entity).is_some()
}

/// Takes the game's disabling components out of the world's filters, until they are [put back](put_back).
pub(crate) fn set_aside(world: &mut World) -> DefaultQueryFilters {
    let usual = DefaultQueryFilters::from_world(world);
    std::mem::replace(&mut world.resource_mut(), usual)
}

pub(crate) fn put_back(world: &mut World, filters: DefaultQueryFilters) {
    *world.resource_mut() = filters;
}

/// Runs `build` so that the queries that it makes do not leave out what the game has disabled.
pub(crate) fn unfiltered<T>(world: &mut World, build: impl FnOnce(&mut World) -> T) -> T {
    let filters = set_aside(world);
    let built = build(world);
    put_back(world, filters);
    built
}

fn of_game(world: &World) -> impl Iterator<Item = ComponentId> {
    let all = world.resource::<DefaultQueryFilters>().disabling_ids();
    all.filter(|&id| Some(id) != world.component_id::<Disabled>())
}

/// Starts to keep [`Stowed`] current for each disabling component that the game has registered since the last run.
pub(crate) fn watch(world: &mut World, mut watched: Local<usize>) {
    for id in Vec::from_iter(of_game(world).skip(*watched)) {
        *watched += 1;
        world.spawn(Observer::new(queue_mark::<Add>).with_component(id));
        world.spawn(Observer::new(queue_mark::<Remove>).with_component(id));
        let archetypes = world.archetypes().iter().filter(|own| own.contains(id));
        let entities = archetypes
            .flat_map(|own| own.entities())
            .map(|own| own.id());
        for entity in Vec::from_iter(entities) {
            mark(world, entity);
        }
    }
}

fn queue_mark<E: EntityEvent>(event: On<E>, mut commands: Commands) {
    let entity = event.event_target();
    commands.queue(move |world: &mut World| _ = mark(world, entity));
}

fn mark(world: &mut World, entity: Entity) -> Option<()> {
    let own = world.get_entity(entity).ok()?;
    let is_stowed = of_game(world).any(|id| own.contains_id(id));
    match is_stowed {
        true => _ = world.entity_mut(entity).insert_if_new(Stowed),
        false => _ = world.entity_mut(entity).remove::<Stowed>(),
    }
    Some(())
}
