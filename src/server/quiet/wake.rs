//! Finds the quiet actors of which replicon has something to send, and returns them to its loop.

use bevy::ecs::{archetype::Archetype, component::ComponentId, entity_disabling::Disabled};
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon::server::visibility::client_visibility::ClientVisibility;
use bevy_replicon::shared::replication::rules::{
    ReplicationRules, component::ComponentRule, filter::FilterRule,
};

use super::{removals, rest::Waits, swap, swap::Swap};
use crate::actor::gathered::Gathered;
use crate::actor::replication::{quiet::QuietActor, rules::rules_where, spawn::Spawn};
use crate::core::param::with_param;
use crate::server::interest::filters::{Filters, newly_hidden};
use crate::server::interest::{bits::Bits, presence::Changes};
use crate::server::{link::connection::Connection, settings::LargeServerSettings};

pub(super) fn wake(world: &mut World) {
    if !world.resource::<LargeServerSettings>().enabled {
        return swap::wake_all(world);
    }
    if !world.contains_resource::<Swap>() {
        swap::install(world);
        observe_components(world);
    }
    let mut needed = changed_actors(world);
    let mut waits = world.resource_mut::<Waits>();
    needed.iter().for_each(|&actor| waits.note_change(actor));
    with_param::<Visibilities, _>(world, |mut all| all.find_changes(&mut needed));
    for actor in needed {
        swap::wake(world, actor);
    }
    swap::sort_awake(world);
}

/// The components that replicon sends of an archetype's entities, once they have `Replicated`.
fn sent_of<'a>(
    world: &'a World,
    archetype: &'a Archetype,
) -> impl Iterator<Item = &'a ComponentRule> {
    let replicated = world.component_id::<Replicated>();
    let has = move |id| archetype.contains(id) || Some(id) == replicated;
    rules_where(world.resource::<ReplicationRules>(), has).flat_map(|rule| &rule.components)
}

/// The actors, quiet or not, with a replicated component that was mutated since this system last ran.
fn changed_actors(world: &World) -> Vec<Entity> {
    let (last_run, this_run) = (world.last_change_tick(), world.read_change_tick());
    let (spawn, transform) = (
        world.component_id::<Spawn>(),
        world.component_id::<Transform>(),
    );
    let is_of_actors =
        |own: &&Archetype| !own.is_empty() && spawn.is_some_and(|id| own.contains(id));
    let mut changed = Vec::new();
    for archetype in world.archetypes().iter().filter(is_of_actors) {
        // `Bits` stops replicon from sending the mutations of an actor's `Transform`.
        let mutable = sent_of(world, archetype)
            .filter(|rule| rule.mode == ReplicationMode::OnChange && Some(rule.id) != transform);
        for rule in mutable {
            let is_mutated = |&actor: &Entity| {
                let ticks = world.entity(actor).get_change_ticks_by_id(rule.id);
                // An insertion is found by `note_insertion`, and needs no `Wait`.
                ticks.is_some_and(|own| {
                    own.is_changed(last_run, this_run) && own.changed != own.added
                })
            };
            let actors = archetype.entities().iter().map(|own| own.id());
            changed.extend(actors.filter(is_mutated));
        }
    }
    changed
}

#[derive(SystemParam)]
struct Visibilities<'w, 's> {
    clients: Query<'w, 's, (&'static mut Connection, &'static ClientVisibility)>,
    actors: Query<'w, 's, (), (With<Gathered>, Allow<Disabled>)>,
    changes: ResMut<'w, Changes>,
    filters: Res<'w, Filters>,
    bits: Res<'w, Bits>,
}

impl Visibilities<'_, '_> {
    /// Adds the actors of which some client is to be shown more, or to lose some components.
    fn find_changes(&mut self, needed: &mut Vec<Entity>) {
        for (mut connection, visibility) in &mut self.clients {
            needed.extend(std::mem::take(&mut connection.presences.to_wake));
            for (entity, mask) in newly_hidden(visibility) {
                // Replicon despawns an entity that is hidden whole, with or without `Replicated`.
                if !self.bits.hide_entity(mask) && self.actors.contains(entity) {
                    needed.push(entity);
                    // The game may have set a bit since the review, which must know of it to see it cleared.
                    let stored = connection.presences.filtered(entity).bits;
                    if self.filters.denying(visibility, entity) != stored {
                        self.changes.0.insert(entity);
                    }
                }
            }
        }
    }
}

/// Observes each component that replicon sends, or whose presence decides which rules match.
fn observe_components(world: &mut World) {
    fn add_filters(filters: &[FilterRule], ids: &mut Vec<ComponentId>) {
        for filter in filters {
            match filter {
                FilterRule::With(id) | FilterRule::Without(id) => ids.push(*id),
                FilterRule::Or(any) => add_filters(any, ids),
            }
        }
    }
    let mut ids = Vec::new();
    for rule in world.resource::<ReplicationRules>().iter() {
        ids.extend(rule.components.iter().map(|own| own.id));
        add_filters(&rule.filters, &mut ids);
    }
    ids.retain(|&id| Some(id) != world.component_id::<Replicated>());
    ids.sort_unstable();
    ids.dedup();
    world.spawn(Observer::new(note_insertion).with_components(ids.clone()));
    world.spawn(Observer::new(note_removal).with_components(ids));
}

fn note_insertion(
    add: On<Add>,
    mut commands: Commands,
    quiet: Query<(), (With<QuietActor>, Allow<Disabled>)>,
) {
    let actor = add.entity;
    if quiet.contains(actor) {
        commands.queue(move |world: &mut World| swap::wake(world, actor));
    }
}

fn note_removal(remove: On<Remove>, mut commands: Commands, world: &World) {
    let (actor, trigger) = (remove.entity, remove.trigger());
    let (Some(before), Some(after)) = (trigger.old_archetype, trigger.new_archetype) else {
        return;
    };
    let has = |id: Option<ComponentId>| id.is_some_and(|id| after.contains(id));
    if !has(world.component_id::<QuietActor>()) || has(world.component_id::<Replicated>()) {
        return;
    }
    // `remove_with_requires::<NetActor>` takes `Gathered`, and would have taken `Replicated`.
    if !has(world.component_id::<Gathered>()) {
        commands.entity(actor).try_remove::<QuietActor>();
        return;
    }
    let fns_of = |id| Some(sent_of(world, before).find(|rule| rule.id == id)?.fns_id);
    let lost = Vec::from_iter(trigger.components.iter().copied().filter_map(fns_of));
    commands.queue(move |world: &mut World| {
        swap::wake(world, actor);
        for fns in lost {
            removals::repeat(world, actor, fns);
        }
    });
}
