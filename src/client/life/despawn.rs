//! Delays a despawn until its actor is drawn at the tick of the despawn.

use std::{sync::Arc, time::Duration};

use bevy::ecs::{change_detection::Tick as ChangeTick, component::ComponentId};
use bevy::ecs::{entity::EntityIndexMap, entity_disabling::Disabled};
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::shared::replication::registry::{
    DespawnFn, ReplicationRegistry, ctx::DespawnCtx,
};
use bevy_replicon::shared::replication::rules::ReplicationRules;
use bevy_replicon::{client::confirm_history::ConfirmHistory, prelude::*};

use super::names::Names;
use super::stand_ins::{Mentioned, is_placeholder, vacate};
use crate::actor::level::{FromLevel, Level};
use crate::actor::presence::{ActorAbsent, Lasting, set_hidden};
use crate::actor::{gathered::Gathered, life::Ends, replication::spawn::Spawn};
use crate::client::{proxies::Proxies, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::time::{timeline::Timeline, world_time::WorldTime};
use crate::smoothing::time::{Delays, DrawnTime};
use crate::wire::state::{End, Packed};

/// The longest that a despawn is delayed, even if the timeline has stalled.
const MAX_STAY: Duration = Duration::from_secs(1);

/// The despawn of an actor that the server has despawned or hidden, and that is still drawn.
struct PendingDespawn {
    /// The estimated despawn tick. The actor's last record gives the exact one, if it arrives.
    tick: Tick,
    since: Duration,
    /// Replicon's tick of the despawn, and the spawn state then, to detect a respawn.
    update: RepliconTick,
    spawned_with: Option<Arc<Packed>>,
    /// A replicated component that has not changed since this Bevy tick was not sent again with a respawn.
    began: ChangeTick,
}

/// Each actor's [`PendingDespawn`]. A component would double the archetypes that Bevy keeps for actors.
#[derive(Resource, Default)]
pub(crate) struct PendingDespawns(EntityIndexMap<PendingDespawn>);

impl PendingDespawns {
    pub fn contains(&self, actor: Entity) -> bool {
        self.0.contains_key(&actor)
    }
}

/// When the client last asked the server about its level actors.
#[derive(Resource)]
pub(crate) struct AskedAt(pub Duration);

#[derive(SystemParam)]
pub(crate) struct DespawnTimes<'w, 's> {
    pending: Res<'w, PendingDespawns>,
    buffers: Query<'w, 's, &'static SnapshotBuffer, Allow<Disabled>>,
    time: Res<'w, Time<Real>>,
    world_time: Res<'w, WorldTime>,
}

impl DespawnTimes<'_, '_> {
    /// Whether the actor is despawned on this frame.
    pub fn is_due(&self, actor: Entity, drawn: &DrawnTime) -> bool {
        let Some(pending) = self.pending.0.get(&actor) else {
            return false;
        };
        let last = (self.buffers.get(actor).ok())
            .map(SnapshotBuffer::newest)
            .filter(|last| last.meta.gone.is_some());
        let end = last.map_or(pending.tick, |last| last.tick);
        let stayed = (self.time.elapsed().saturating_sub(pending.since))
            .mul_f32(self.world_time.speed().min(1.0));
        drawn.of(actor).since(end) >= 0.0 || stayed > MAX_STAY || self.world_time.is_paused()
    }
}

/// The despawn function that the game gave replicon, if it gave one.
#[derive(Resource)]
struct GamesDespawn(Option<DespawnFn>);

/// Replaces replicon's despawn function with one that adds actors to [`PendingDespawns`].
pub(crate) fn intercept_despawns(world: &mut World) {
    let hook = std::mem::replace(
        &mut world.resource_mut::<ReplicationRegistry>().despawn,
        despawn,
    );
    let is_default = std::ptr::fn_addr_eq(hook, ReplicationRegistry::default().despawn);
    world.insert_resource(GamesDespawn((!is_default).then_some(hook)));
}

fn despawn(context: &DespawnCtx, mut entity: EntityWorldMut) {
    if let Some(&FromLevel(hash)) = entity.get() {
        entity.resource_mut::<Level>().note_despawn(hash);
    } else if is_placeholder(&entity.as_readonly()) {
        // Replicon can despawn an entity that it never sent. It would leave the stand-in's dead id in its map, and
        // drop the entity when that does arrive.
        return;
    }
    // The game's despawn hook must be called now, since only replicon can build a `DespawnCtx`.
    if let Some(hook) = entity.resource::<GamesDespawn>().0 {
        entity.remove::<(Spawn, Lasting)>();
        return hook(context, entity);
    }
    let now = entity.resource::<Time<Real>>().elapsed();
    // This may be the stand-in for a level actor that was loaded late, and is about to be matched.
    let is_replaced = entity.contains::<Lasting>()
        && !entity.contains::<FromLevel>()
        && (entity.get_resource()).is_some_and(|&AskedAt(at)| now < at + MAX_STAY);
    // An absent actor is not drawn, but its entity must outlast any component or message that refers to it.
    let is_named =
        || entity.resource::<Names>().contains(entity.id()) || entity.resource::<Mentioned>().any();
    let is_absent = entity.contains::<Lasting>() && !entity.contains::<FromLevel>();
    let spawned_with = entity.get::<Spawn>().map(|spawn| spawn.state.clone());
    if is_replaced || spawned_with.is_none() && !(is_absent && is_named()) {
        return entity.despawn();
    }
    let age = entity.resource::<Delays>().of(Timeline::Arrival);
    let tick = entity.resource::<ActorClock>().tick() - age as i32;
    // After an outage, one frame applies many updates. What the earlier ones wrote must count as older than this despawn.
    entity.world_scope(World::increment_change_tick);
    let actor = entity.id();
    let pending = PendingDespawn {
        tick,
        since: now,
        update: context.message_tick,
        spawned_with,
        began: entity.world().read_change_tick(),
    };
    (entity.resource_mut::<PendingDespawns>().0).insert(actor, pending);
}

/// Cancels the pending despawn of an actor that ends in any other way.
pub(crate) fn cancel(ends: Ends, mut pending: ResMut<PendingDespawns>) {
    pending.0.swap_remove(&ends.entity);
}

/// Despawns each actor whose delay has ended. An actor that a component refers to becomes a stand-in instead, unless
/// its final record says that the server despawned it.
pub(crate) fn despawn_due(
    mut commands: Commands,
    despawns: DespawnTimes,
    drawn: DrawnTime,
    names: Res<Names>,
    from_level: Query<(), (With<FromLevel>, Allow<Disabled>)>,
) {
    for (&actor, pending) in &despawns.pending.0 {
        if !despawns.is_due(actor, &drawn) {
            continue;
        }
        let end = (despawns.buffers.get(actor).ok()).map(|buffer| buffer.newest().meta.gone);
        let Ok(mut entity) = commands.get_entity(actor) else {
            continue;
        };
        if !names.contains(actor) || from_level.contains(actor) || end == Some(Some(End::Despawned))
        {
            entity.try_despawn();
        } else if end == Some(None) && despawns.time.elapsed() < pending.since + MAX_STAY {
            // The actor's final record may have been lost and be resent, so hide the actor and wait.
            entity.queue_silenced(|mut actor: EntityWorldMut| {
                set_hidden(actor.insert_if_new(ActorAbsent), true)
            });
        } else {
            entity.queue_silenced(move |mut entity: EntityWorldMut| {
                entity
                    .resource_mut::<PendingDespawns>()
                    .0
                    .swap_remove(&actor);
                vacate(entity);
            });
        }
    }
}

/// Restarts each proxy whose entity replicon has reused: an actor that is sent again while its despawn is pending, or a
/// level actor that is matched with another of the server's entities.
pub(crate) fn restart_respawned(
    mut commands: Commands,
    mut all_pending: ResMut<PendingDespawns>,
    actors: Query<(Option<&ConfirmHistory>, Option<&Spawn>), Allow<Disabled>>,
    changed: Query<(Entity, &Spawn), (Changed<Spawn>, Allow<Disabled>)>,
    proxies: Res<Proxies>,
) {
    for (actor, spawn) in &changed {
        if !all_pending.contains(actor) && proxies.ids.get(&actor).is_some_and(|&id| id != spawn.id)
        {
            commands
                .entity(actor)
                .try_remove::<Spawn>()
                .try_insert(spawn.clone());
        }
    }
    all_pending.0.retain(|&actor, pending| {
        let Ok((history, spawn)) = actors.get(actor) else {
            return false;
        };
        let is_sent_again =
            history.is_some_and(|history| history.last_tick().is_newer(pending.update));
        if is_sent_again {
            let (mut actor, began) = (commands.entity(actor), pending.began);
            actor
                .queue_silenced(move |actor: EntityWorldMut| remove_stale(actor, began))
                .try_remove::<Spawn>();
            if let Some(new) = spawn.filter(|spawn| {
                let old = pending.spawned_with.as_ref();
                old.is_none_or(|old| !Arc::ptr_eq(&spawn.state, old))
            }) {
                actor.try_insert(new.clone());
            }
        }
        !is_sent_again
    });
}

/// Removes the replicated components that were not sent again, as a despawn would have.
fn remove_stale(mut actor: EntityWorldMut, despawned: ChangeTick) {
    let world = actor.world();
    let own = [
        world.component_id::<Transform>(),
        world.component_id::<ChildOf>(),
        world.component_id::<Spawn>(),
        world.component_id::<Gathered>(),
    ];
    let is_stale = |&id: &ComponentId| {
        let ticks = actor
            .get_change_ticks_by_id(id)
            .filter(|_| !own.contains(&Some(id)));
        ticks.is_some_and(|ticks| despawned.is_newer_than(ticks.changed, world.read_change_tick()))
    };
    let rules = world.resource::<ReplicationRules>().iter();
    let ids = rules.flat_map(|rule| &rule.components).map(|rule| rule.id);
    let stale: Vec<_> = ids.filter(is_stale).collect();
    actor.remove_by_ids(&stale);
}
