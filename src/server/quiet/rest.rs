//! Chooses the actors that leave replicon's loop, just after it has sent.

use bevy::ecs::archetype::Archetype;
use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::ecs::{component::Components, relationship::RelationshipAccessor};
use bevy::prelude::*;
use bevy_replicon::server::{PriorityMap, ReplicatePriority};
use bevy_replicon::{prelude::*, shared::backend::channels::ServerChannel};

use super::{mutations::mutated_in, swap, swap::Swap};
use crate::actor::{life::Pooled, net_actor::NetActor, replication::spawn::Spawn};

/// For how many of replicon's ticks an actor stays in its loop after a component has changed. It will probably change
/// again, and leaving and returning costs as much as a visit for about a hundred clients.
const LINGER: u32 = 10;

/// The `Wait` of each actor that is in replicon's loop.
#[derive(Resource, Default)]
pub(super) struct Waits(EntityHashMap<Wait>);

impl Waits {
    pub fn note_change(&mut self, actor: Entity) {
        let wait = Wait {
            ticks: 0,
            has_changed: true,
        };
        self.0.insert(actor, wait);
    }
}

#[derive(Debug, Clone, Copy, Default)]
struct Wait {
    /// How often replicon has sent since the actor entered its loop, or last changed.
    ticks: u32,
    has_changed: bool,
}

impl Wait {
    /// Whether replicon would be sending a mutation by now, if it had one. At a `priority` below 1 it holds them back.
    fn is_over(self, priority: f32) -> bool {
        (!self.has_changed || self.ticks >= LINGER) && self.ticks as f32 * priority >= 1.0
    }
}

pub(super) fn rest(
    mut commands: Commands,
    mut waits: ResMut<Waits>,
    awake: Query<
        (Entity, &Archetype, Option<&ReplicatePriority>),
        (
            With<Replicated>,
            With<NetActor>,
            With<Spawn>,
            Without<Pooled>,
        ),
    >,
    priorities: Query<&PriorityMap>,
    (messages, swap): (Res<ServerMessages>, Res<Swap>),
    components: &Components,
) {
    let mutations = (messages.iter_sent())
        .filter(|&(_, channel, _)| channel == usize::from(ServerChannel::Mutations));
    let unacknowledged: EntityHashSet =
        (mutations.flat_map(|(.., message)| mutated_in(message))).collect();
    let priorities = Vec::from_iter(priorities.iter().filter(|map| !map.is_empty()));

    let (earlier, mut quiet) = (std::mem::take(&mut waits.0), Vec::new());
    for (actor, archetype, priority) in &awake {
        let mut wait = earlier.get(&actor).copied().unwrap_or_default();
        wait.ticks = wait.ticks.saturating_add(1);
        let for_clients = priorities.iter().filter_map(|map| map.get(&actor).copied());
        let lowest = for_clients.fold(priority.map_or(1.0, |own| own.0), f32::min);
        let is_needed = !wait.is_over(lowest)
            || unacknowledged.contains(&actor)
            || swap.syncs_relations && links_others(archetype, components);
        match is_needed {
            true => _ = waits.0.insert(actor, wait),
            false => quiet.push(actor),
        }
    }
    commands.queue(move |world: &mut World| swap::quieten(world, quiet));
}

/// Whether such an entity may be the link between two others, whose mutations replicon must then send together. Replicon
/// forgets the relationships of an entity that lacks `Replicated`.
fn links_others(archetype: &Archetype, components: &Components) -> bool {
    let ends = || {
        (archetype.iter_components())
            .filter_map(|id| components.get_info(id)?.relationship_accessor())
    };
    ends().count() > 1 && ends().any(|end| matches!(end, RelationshipAccessor::Relationship { .. }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_or_a_low_priority_keeps_an_actor_in_the_loop() {
        let table = [
            (1, false, 1.0, true),
            (LINGER - 1, true, 1.0, false),
            (LINGER, true, 1.0, true),
            (31, true, 1.0 / 32.0, false),
            (32, true, 1.0 / 32.0, true),
            (u32::MAX, false, 0.0, false),
        ];
        for (ticks, has_changed, priority, is_over) in table {
            let wait = Wait { ticks, has_changed };
            assert_eq!(wait.is_over(priority), is_over, "{wait:?} at {priority}");
        }
    }
}
