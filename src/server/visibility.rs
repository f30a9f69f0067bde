//! Keeps snapshots in line with what replicon shows each client.

use bevy::{ecs::entity::EntityHashSet, prelude::*};
use bevy_replicon::{
    prelude::*,
    server::{
        server_tick::ServerTick,
        visibility::{
            client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
        },
    },
    shared::backend::channels::ServerChannel,
};

use super::{connection::Connection, registry::ActorRegistry};
use crate::actor::spawn::Appeared;
use crate::core::problems;

/// The visibility filters that hide only components. Replicon does not tell whether a filter hides
/// a whole entity, so every filter not listed here is assumed to.
#[derive(Resource, Debug, Default)]
pub(crate) struct VisibilityRules {
    component_only: Vec<FilterBit>,
}

impl VisibilityRules {
    pub fn shows(&self, visibility: &ClientVisibility, actor: Entity) -> bool {
        visibility
            .get(actor)
            .iter()
            .all(|bit| self.component_only.contains(&bit))
    }
}

pub(crate) fn declare_component_only<F: VisibilityFilter>(world: &mut World) {
    let Some(bit) = world.get_resource().and_then(FilterRegistry::get_bit::<F>) else {
        let name = ShortName::of::<F>();
        let message = format!(
            "`keep_movement_visible` was ignored for `{name}`. Call `add_visibility_filter` first."
        );
        return problems::report(world, "unknown filter", message);
    };
    let mut rules = world.get_resource_or_init::<VisibilityRules>();
    rules.component_only.push(bit);
}

/// Tells each client's ack tracker about the spawns that replicon has just sent.
pub(crate) fn note_appearances(
    mut updated: Local<EntityHashSet>,
    mut storage: ResMut<ReplicationStorage>,
    mut clients: Query<(Entity, &mut Connection, &ClientVisibility)>,
    (registry, rules): (Res<ActorRegistry>, Res<VisibilityRules>),
    (messages, tick): (Res<ServerMessages>, Res<ServerTick>),
) {
    let appeared = &mut storage.global.get_or_default::<Appeared>().0;
    if appeared.is_empty() {
        return;
    }
    updated.clear();
    let updates = messages
        .iter_sent()
        .filter(|&(_, channel, _)| channel == usize::from(ServerChannel::Updates));
    updated.extend(updates.map(|(client, ..)| client));
    for (_, mut connection, visibility) in clients
        .iter_mut()
        .filter(|(client, ..)| updated.contains(client))
    {
        for &id in appeared.iter() {
            if let Some(entry) = registry
                .get(id)
                .filter(|entry| rules.shows(visibility, entry.entity))
            {
                connection.acks.note_spawn(id, &entry.state, **tick);
            }
        }
    }
    appeared.clear();
}
