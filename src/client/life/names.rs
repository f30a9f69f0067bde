//! Finds the entities that this client's replicated components *name*, that is, hold an `Entity` of.
//!
//! Replicon does not tell which entities it maps in a component. But it can serialize the component again, and only a
//! mapped entity makes those bytes differ from the server's. The server takes no part, so a false match leaks nothing.

use bevy::ecs::{component::ComponentId, entity::EntityHashSet, message::MessageCursor};
use bevy::{platform::collections::HashMap, prelude::*};
use bevy_replicon::{
    bytes::Bytes,
    client::confirm_history::EntityReplicated,
    postcard_utils,
    prelude::*,
    shared::{
        backend::channels::ServerChannel,
        replication::registry::{FnsId, test_fns::TestFnsEntityExt},
        replication::rules::ReplicationRules,
        server_entity_map::ServerEntityMap,
    },
};
use memchr::memmem;

use crate::actor::replication::{mentions::entities_in, spawn::Spawn};
use crate::actor::ties::joints::Joints;

#[derive(Resource, Default)]
pub(crate) struct Names {
    /// The replicated types whose layout has room for an `Entity`, or for a pointer to one.
    types: Vec<(ComponentId, FnsId)>,
    /// This frame's replication messages.
    received: Vec<Bytes>,
    by_component: HashMap<(Entity, ComponentId), Vec<Entity>>,
    all: EntityHashSet,
}

impl Names {
    pub fn contains(&self, entity: Entity) -> bool {
        self.all.contains(&entity)
    }

    pub fn iter(&self) -> impl Iterator<Item = Entity> {
        self.all.iter().copied()
    }

    fn collect(&mut self) {
        self.all.clear();
        self.all.extend(self.by_component.values().flatten());
    }
}

pub(crate) fn list_types(world: &mut World) {
    // A child is despawned with its parent, so its `ChildOf` need not keep the parent alive.
    let nameless = [
        world.component_id::<ChildOf>(),
        world.component_id::<Transform>(),
        world.component_id::<Spawn>(),
        world.component_id::<Joints>(),
    ];
    let has_room = |id| {
        let info = world.components().get_info(id);
        info.is_some_and(|info| info.layout().align() >= align_of::<usize>())
    };
    let rules = world.resource::<ReplicationRules>().iter();
    let types = (rules.flat_map(|rule| &rule.components))
        .filter(|rule| has_room(rule.id) && !nameless.contains(&Some(rule.id)))
        .map(|rule| (rule.id, rule.fns_id));
    let mut types = Vec::from_iter(types);
    types.sort_by_key(|&(id, _)| id);
    types.dedup_by_key(|&mut (id, _)| id);
    world.resource_mut::<Names>().types = types;
}

pub(crate) fn keep_received(mut names: ResMut<Names>, messages: Res<ClientMessages>) {
    names.received.clear();
    for channel in [ServerChannel::Updates, ServerChannel::Mutations] {
        (names.received).extend(messages.iter_received(channel).cloned());
    }
}

/// Looks for entities in each component that replicon has just written.
pub(crate) fn find_names(world: &mut World, mut cursor: Local<MessageCursor<EntityReplicated>>) {
    let names = world.resource::<Names>();
    let (last_run, now) = (world.last_change_tick(), world.read_change_tick());
    let mut written = Vec::new();
    for replicated in cursor.read(world.resource()) {
        if let Ok(holder) = world.get_entity(replicated.entity) {
            let is_written = |&&(id, _): &&(ComponentId, FnsId)| {
                let ticks = holder.get_change_ticks_by_id(id);
                ticks.is_some_and(|ticks| ticks.is_changed(last_run, now))
            };
            let types = names.types.iter().filter(is_written);
            written.extend(types.map(|&(id, fns)| (holder.id(), id, fns)));
        }
    }
    let mut is_changed = false;
    for (holder, id, fns) in written {
        let bytes = (world.entity_mut(holder)).serialize(fns, RepliconTick::default());
        let found = names_in(
            &bytes,
            &world.resource::<Names>().received,
            world.resource(),
        );
        let all = &mut world.resource_mut::<Names>().into_inner().by_component;
        if all.get(&(holder, id)).map_or(&[][..], Vec::as_slice) != found {
            is_changed = true;
            if found.is_empty() {
                all.remove(&(holder, id));
            } else {
                all.insert((holder, id), found);
            }
        }
    }
    if is_changed {
        world.resource_mut::<Names>().collect();
    }
}

/// The client's entities in a component's `bytes`, in serde's usual form or replicon's compact one.
fn names_in(bytes: &[u8], received: &[Bytes], map: &ServerEntityMap) -> Vec<Entity> {
    let was_received =
        |bytes: &[u8]| (received.iter()).any(|message| memmem::find(message, bytes).is_some());
    let mut found = Vec::from_iter(entities_in(bytes));
    found.retain(|entity| map.to_server().contains_key(entity));
    // Any small number decodes as a compact entity, so each must also be found in the bytes that the server sent.
    let mut is_as_sent = None;
    for start in 0..bytes.len() {
        if let Ok(entity) = postcard_utils::entity_from_buf(&mut &bytes[start..])
            && let Some(theirs) = map.to_server().get(&entity)
            && (*theirs == entity || !*is_as_sent.get_or_insert_with(|| was_received(bytes)))
        {
            let mut compact = Vec::new();
            let is_written = postcard_utils::entity_to_extend_mut(theirs, &mut compact).is_ok();
            found.extend((is_written && was_received(&compact)).then_some(entity));
        }
    }
    found
}

/// Forgets the entities found in components that have since been removed.
pub(crate) fn prune(world: &mut World) {
    world.resource_scope(|world, mut names: Mut<Names>| {
        names.by_component.retain(|&(holder, id), _| {
            (world.get_entity(holder)).is_ok_and(|holder| holder.contains_id(id))
        });
        names.collect();
    });
}
