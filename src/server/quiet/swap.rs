//! Swaps `Replicated` for `QuietActor` and back, so that replicon keeps what it knows of the actor.
//!
//! An actor has both for a moment whenever the crate adds or removes `Replicated`. That is how the crate's observers tell
//! a swap from a change by the game.

use bevy::ecs::{
    component::ComponentId, entity_disabling::Disabled, event::EntityComponentsTrigger,
};
use bevy::{prelude::*, state::app::StatesPlugin};
use bevy_replicon::prelude::*;

use crate::actor::replication::{quiet::QuietActor, spawn::Spawn};
use crate::core::param::with_param;
use crate::physics::writeback::WrittenBack;

/// Exists from the first tick on which `LargeServerSettings` is enabled.
#[derive(Resource)]
pub(super) struct Swap {
    /// `Replicated`, and the private marker by which replicon would forget a despawned actor without telling clients.
    markers: Vec<ComponentId>,
    /// Whether the game calls replicon's `sync_related_entities`.
    pub syncs_relations: bool,
}

pub(super) fn install(world: &mut World) {
    let replicated = world.register_component::<Replicated>();
    let mut markers = vec![replicated];
    markers.extend(private_markers(world));
    // `sync_related_entities` leaves no public trace but its observers.
    let discard = world.register_event_key::<Discard>();
    let syncs_relations = world.query::<&Observer>().iter(world).any(|observer| {
        let watched = observer.descriptor();
        watched.event_keys() == [discard] && watched.components() == [replicated]
    });
    world.insert_resource(Swap {
        markers,
        syncs_relations,
    });
    world.add_observer(finish_waking);
    world.add_observer(end_replication);
}

/// What replicon makes `Replicated` require. A scratch app tells that from what the game makes it require.
fn private_markers(world: &World) -> Vec<ComponentId> {
    let mut app = App::new();
    let shared = RepliconSharedPlugin::default();
    app.add_plugins((StatesPlugin, shared, ServerPlugin::default()));
    let scratch = app.world().components();
    let replicated = scratch.component_id::<Replicated>();
    let required = replicated.and_then(|id| scratch.get_info(id));
    (required.iter())
        .flat_map(|info| info.required_components().iter_ids())
        .filter_map(|id| world.components().get_id(scratch.get_info(id)?.type_id()?))
        .collect()
}

pub(super) fn quieten(world: &mut World, actors: Vec<Entity>) {
    let markers = world.resource::<Swap>().markers.clone();
    for actor in actors {
        let Ok(mut entity) = world.get_entity_mut(actor) else {
            continue;
        };
        // Replicon drops an entity's storage with its `Replicated`, and that holds the history of its diffs.
        let stored = (entity.resource_mut::<ReplicationStorage>().entities).remove(&actor);
        if entity.insert(QuietActor).is_despawned() {
            continue;
        }
        entity.remove_by_ids(&markers);
        let mut storage = world.resource_mut::<ReplicationStorage>();
        storage.entities.extend(stored.map(|own| (actor, own)));
    }
}

pub(super) fn wake(world: &mut World, actor: Entity) {
    if world.get::<QuietActor>(actor).is_some() {
        // Replicon writes actors by archetype, so `WrittenBack` must not divide the ones that it visits.
        (world.entity_mut(actor).remove::<WrittenBack>()).insert(Replicated);
    }
}

pub(super) fn wake_all(world: &mut World) {
    type Quiet<'w, 's> = Query<'w, 's, Entity, (With<QuietActor>, Allow<Disabled>)>;
    for actor in with_param::<Quiet, _>(world, |all| Vec::from_iter(all)) {
        wake(world, actor);
    }
}

/// Sorts the actors in each archetype that replicon visits. It writes them in that order, which would otherwise tell a
/// client when hidden actors came and went.
pub(super) fn sort_awake(world: &mut World) {
    let needed = [
        world.register_component::<Replicated>(),
        world.register_component::<Spawn>(),
    ];
    let mut moved = Vec::<Entity>::new();
    for archetype in world.archetypes().iter() {
        if archetype.len() > 1 && needed.iter().all(|&id| archetype.contains(id)) {
            let rows = || archetype.entities().iter().map(|own| own.id());
            let mut sorted = Vec::from_iter(rows());
            sorted.sort_unstable_by_key(|actor| actor.index_u32());
            let in_place = rows().zip(&sorted).take_while(|(a, b)| a == *b).count();
            moved.extend(&sorted[in_place..]);
        }
    }
    // An entity that returns to an archetype goes last. `QuietActor` is sparse, so no table changes.
    for &actor in &moved {
        _ = (world.get_entity_mut(actor)).map(|mut own| _ = own.insert(QuietActor));
    }
    for &actor in &moved {
        _ = (world.get_entity_mut(actor)).map(|mut own| _ = own.remove::<QuietActor>());
    }
}

fn finish_waking(
    add: On<Add, Replicated>,
    mut commands: Commands,
    quiet: Query<(), (With<QuietActor>, Allow<Disabled>)>,
) {
    if quiet.contains(add.entity) {
        (commands.entity(add.entity)).try_remove::<(QuietActor, WrittenBack)>();
    }
}

/// Tells replicon when the game despawns a quiet actor, or removes its `QuietActor`.
fn end_replication(
    remove: On<Remove, QuietActor>,
    mut commands: Commands,
    awake: Query<(), (With<Replicated>, Allow<Disabled>)>,
) {
    let (entity, is_despawned) = (remove.entity, remove.trigger().new_archetype.is_none());
    if awake.contains(entity) {
        return;
    }
    commands.queue(move |world: &mut World| {
        if is_despawned {
            let trigger = EntityComponentsTrigger {
                components: &[world.register_component::<Replicated>()],
                old_archetype: None,
                new_archetype: None,
            };
            world.trigger_with(Despawn { entity }, trigger);
            (world.resource_mut::<ReplicationStorage>().entities).remove(&entity);
        } else if let Ok(mut actor) = world.get_entity_mut(entity)
            && !actor.contains::<Replicated>()
        {
            // Wake it first, so that every observer of `Replicated` sees the removal.
            actor.insert((QuietActor, Replicated));
            if !actor.is_despawned() {
                actor.remove::<Replicated>();
            }
        }
    });
}
