//! Finds an actor's sockets by name, with one walk of its parts however many actors ask.

use std::hash::BuildHasher;

use bevy::ecs::{entity::EntityHashMap, entity_disabling::Disabled};
use bevy::platform::{collections::HashMap, hash::FixedHasher};
use bevy::prelude::*;

use super::hierarchy::Hierarchy;
use crate::actor::net_actor::NetActor;
use crate::core::hierarchy::{descendants, lineage};

/// For each actor that was asked about, its first part of each `Name`, by the name's hash.
#[derive(Resource, Default)]
pub(crate) struct Sockets(EntityHashMap<HashMap<u64, Entity>>);

impl Sockets {
    /// Call this on each pass over the attachments, since no observer sees a `Name` being written in place.
    pub fn forget(&mut self) {
        self.0.clear();
    }
}

/// Forgets the sockets of an actor that gains a part, or a name for one.
pub(crate) fn note_part(
    insert: On<Insert, (Name, ChildOf)>,
    mut sockets: ResMut<Sockets>,
    actors: Query<(), (With<NetActor>, Allow<Disabled>)>,
    hierarchy: Hierarchy,
) {
    if !sockets.0.is_empty()
        && !actors.contains(insert.entity)
        && let Some(owner) = (hierarchy.ancestors(insert.entity)).find(|&own| actors.contains(own))
    {
        sockets.0.remove(&owner);
    }
}

pub(crate) fn is_named(world: &World, entity: Entity, name: &str) -> bool {
    (world.get::<Name>(entity)).is_some_and(|own| own.as_str() == name)
}

/// The nearest descendant of `actor` with this `Name`, that is neither another actor nor a part of one.
pub(crate) fn find_socket(world: &mut World, actor: Entity, name: &str) -> Option<Entity> {
    let key = FixedHasher.hash_one(name);
    if let Some(known) = world.resource::<Sockets>().0.get(&actor) {
        let socket = *known.get(&key)?;
        let owner = lineage(world, socket).find(|&above| is_actor(world, above));
        if owner == Some(actor) && is_named(world, socket, name) {
            return Some(socket);
        }
    }
    let parts = descendants(world, actor, |child| is_actor(world, child));
    // In reverse, so that the nearest part of a name replaces the others.
    let named = (parts.into_iter().rev()).filter_map(|part| {
        Some((
            FixedHasher.hash_one(world.get::<Name>(part)?.as_str()),
            part,
        ))
    });
    let known = HashMap::from_iter(named);
    let socket = known.get(&key).copied();
    world.resource_mut::<Sockets>().0.insert(actor, known);
    socket
}

fn is_actor(world: &World, entity: Entity) -> bool {
    world.get::<NetActor>(entity).is_some()
}
