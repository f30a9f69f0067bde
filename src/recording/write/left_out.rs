//! Finds the replicated types and visibility filters that the game has not registered for recording.

use std::any::{TypeId, type_name};

use bevy::ecs::{component::ComponentId, entity::EntityHashSet};
use bevy::platform::collections::{HashMap, HashSet};
use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_rapier3d::prelude::{RigidBody, Velocity};
use bevy_replicon::shared::replication::rules::ReplicationRules;

use crate::actor::replication::{rules::rules_for, sendable::SentTypes};
use crate::core::problems::ActorProblems;
use crate::recording::error::{RecordingError, Result};
use crate::recording::format::types::{RecordedTypes, Types};

/// Types, each with its name if that is known.
type Named = HashMap<TypeId, Option<String>>;

/// Every type that the game sends to clients.
pub(crate) fn replicated(world: &World) -> Named {
    let rules = world.resource::<ReplicationRules>().iter();
    let replicated = rules.flat_map(|rule| &rule.components);
    let mut all = named(world, replicated.map(|own| own.id));
    all.extend(sent(world));
    all
}

/// Tells the game what a recording leaves out.
pub(crate) fn report(world: &World) {
    let mut left_out = replicated(world);
    let types = world.resource::<RecordedTypes>();
    left_out.retain(|id, _| !types.covered.contains(id));
    if let Some(names) = list(&left_out) {
        world.resource::<ActorProblems>().report_once(type_name::<Types>(), || {
            format!(
                "these replicated types are left out of recordings: {names}. Register each with `record` or `record_event`, or else `skip_recording`."
            )
        });
    }
}

/// Fails if a saved world of these entities would lack a replicated component or a visibility filter.
pub(crate) fn check(world: &World, entities: &EntityHashSet) -> Result<()> {
    let archetypes = entities
        .iter()
        .map(|&own| world.entity(own).archetype().id());
    let mut left_out = Named::new();
    for archetype in HashSet::<_>::from_iter(archetypes) {
        let archetype = &world.archetypes()[archetype];
        let rules = rules_for(world.resource::<ReplicationRules>(), archetype);
        let replicated = rules.flat_map(|rule| &rule.components);
        left_out.extend(named(world, replicated.map(|own| own.id)));
        left_out.extend(sent(world).filter(|&(id, _)| {
            (world.components().get_id(id)).is_some_and(|id| archetype.contains(id))
        }));
    }
    #[cfg(feature = "server")]
    left_out.extend(named(
        world,
        crate::server::interest::filter_types::filter_types(world),
    ));
    // A saved world holds these in forms of its own.
    let own = [
        TypeId::of::<Transform>(),
        TypeId::of::<ChildOf>(),
        TypeId::of::<Disabled>(),
        TypeId::of::<RigidBody>(),
        TypeId::of::<Velocity>(),
    ];
    let types = world.resource::<RecordedTypes>();
    let saved = Vec::from_iter(types.list.iter().map(|own| own.type_id).chain(own));
    left_out.retain(|id, _| !types.covered.contains(id) && !saved.contains(id));
    list(&left_out).map_or(Ok(()), |names| Err(RecordingError::LeftOut(names)))
}

fn sent(world: &World) -> impl Iterator<Item = (TypeId, Option<String>)> {
    let sent = world.resource::<SentTypes>().0.iter();
    sent.map(|&(id, name)| (id, Some(name.into())))
}

fn named(world: &World, components: impl IntoIterator<Item = ComponentId>) -> Named {
    let registry = world.resource::<AppTypeRegistry>().read();
    let name = |id| {
        let info = world.components().get_info(id)?;
        let reflected = registry.get_type_info(info.type_id()?);
        let name = reflected.map_or_else(|| info.name().to_string(), |own| own.type_path().into());
        // Without Bevy's `debug` feature, a component has a placeholder for a name.
        Some((
            info.type_id()?,
            Some(name).filter(|name| !name.starts_with('<')),
        ))
    };
    components.into_iter().filter_map(name).collect()
}

/// `None` if there are no types.
fn list(types: &Named) -> Option<String> {
    let names = types.values().flatten();
    let mut names = Vec::from_iter(names.map(|name| format!("`{}`", ShortName(name))));
    names.sort();
    if let unnamed @ 1.. = types.len() - names.len() {
        names.push(format!("{unnamed} that Bevy's `debug` feature would name"));
    }
    (!names.is_empty()).then(|| names.join(", "))
}
