//! Finds the new actors whose components make a large spawn, before any client is given them.
//!
//! Replicon writes all of a tick's spawns as one update, which holds up whatever follows it. So the size of a spawn
//! must be known before it is admitted, and an average of earlier ones would miss the first large ones.

use std::hash::BuildHasher;

use bevy::ecs::archetype::{Archetype, ArchetypeId};
use bevy::platform::collections::HashMap;
use bevy::platform::hash::FixedHasher;
use bevy::prelude::*;
use bevy_replicon::server::server_tick::ServerTick;
use bevy_replicon::shared::replication::registry::{FnsId, test_fns::TestFnsEntityExt};
use bevy_replicon::shared::replication::rules::ReplicationRules;

use crate::actor::body::{Described, LocalBody};
use crate::actor::replication::{rules::rules_for, spawn::Spawn};
use crate::server::send::registry::{ActorRegistry, Weight};

/// Components of fewer bytes than this, in all, are left to the average.
const HEAVY: usize = 256;

pub(crate) fn weigh_new(world: &mut World) {
    let registry = world.resource::<ActorRegistry>();
    let new = registry.new_actors.iter();
    let new = Vec::from_iter(new.filter_map(|&id| Some((id, registry.get(id)?.entity))));
    let (tick, mut known) = (
        **world.resource::<ServerTick>(),
        HashMap::<ArchetypeId, _>::new(),
    );
    for (id, actor) in new {
        let Ok(archetype) = world.get_entity(actor).map(|own| own.archetype().id()) else {
            continue;
        };
        let bulky = known
            .entry(archetype)
            .or_insert_with(|| bulky(world, &world.archetypes()[archetype]));
        let mut entity = world.entity_mut(actor);
        let sizes = bulky.iter().map(|&fns| entity.serialize(fns, tick).len());
        let components: usize = sizes.sum();
        let shape = (entity.get::<Described>())
            .and_then(|own| own.now.shape.as_ref())
            .filter(|own| own.bytes().len() >= HEAVY && !entity.contains::<LocalBody>())
            .map(|own| (FixedHasher.hash_one(own), own.bytes().len()));
        if components >= HEAVY || shape.is_some() {
            let mut registry = world.resource_mut::<ActorRegistry>();
            registry.heavy.insert(id, Weight { components, shape });
        }
    }
}

/// The serializers of the replicated components that can be large: those that own memory, or are large themselves.
fn bulky(world: &World, archetype: &Archetype) -> Vec<FnsId> {
    let rules = rules_for(world.resource::<ReplicationRules>(), archetype);
    let mut seen = Vec::from_iter(world.component_id::<Spawn>());
    let mut found = Vec::new();
    for component in rules.flat_map(|rule| &rule.components) {
        let info = world.components().get_info(component.id);
        let can_be_large =
            info.is_some_and(|info| info.drop().is_some() || info.layout().size() >= HEAVY);
        if can_be_large && !seen.contains(&component.id) {
            seen.push(component.id);
            found.push(component.fns_id);
        }
    }
    found
}
