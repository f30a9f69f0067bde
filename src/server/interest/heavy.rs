//! Finds the new actors whose components make a large spawn, before any client is given them.
//!
//! Replicon writes all of a tick's spawns as one update, which holds up whatever follows it. So the size of a spawn
//! must be known before it is admitted, and an average of earlier ones would miss the first large ones.

use bevy::ecs::archetype::{Archetype, ArchetypeId};
use bevy::platform::collections::{HashMap, HashSet};
use bevy::prelude::*;
use bevy_replicon::server::server_tick::ServerTick;
use bevy_replicon::shared::replication::registry::{FnsId, test_fns::TestFnsEntityExt};
use bevy_replicon::shared::replication::rules::ReplicationRules;

use crate::actor::body::Described;
use crate::actor::replication::{rules::rules_for, spawn::Spawn};
use crate::server::send::registry::ActorRegistry;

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
    let mut shapes = HashSet::new();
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
        // A client is sent a shape once, however many actors share it.
        let shape = entity
            .get::<Described>()
            .and_then(|own| own.now.shape.as_ref());
        let shape = shape.filter(|&own| own.bytes().len() >= HEAVY && shapes.insert(own.clone()));
        let bytes = components + shape.map_or(0, |own| own.bytes().len());
        if bytes >= HEAVY {
            world
                .resource_mut::<ActorRegistry>()
                .heavy
                .insert(id, bytes);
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
