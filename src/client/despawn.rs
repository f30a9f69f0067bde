//! Delays a despawn until its actor is drawn at the tick of the despawn.

use std::{sync::Arc, time::Duration};

use bevy::ecs::component::ComponentId;
use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::shared::replication::registry::{
    DespawnFn, ReplicationRegistry, ctx::DespawnCtx,
};
use bevy_replicon::shared::replication::rules::ReplicationRules;
use bevy_replicon::shared::{backend::channels::ServerChannel, server_entity_map::ServerEntityMap};
use bevy_replicon::{client::confirm_history::ConfirmHistory, prelude::*};

use super::proxies::Proxies;
use super::snapshot_buffer::SnapshotBuffer;
use crate::actor::gathered::Gathered;
use crate::actor::level::{FromLevel, Level};
use crate::actor::presence::Lasting;
use crate::actor::spawn::Spawn;
use crate::actor::{
    apply_attachment::clear_attachment, attachment::Attachment, mentions::entities_in,
};
use crate::core::clock::{ActorClock, Tick};
use crate::core::correction::Correction;
use crate::core::world_time::WorldTime;
use crate::presentation::time::{Delays, DrawnTime};
use crate::wire::state::Packed;

/// The longest that a despawn is delayed, even if the timeline has stalled.
const MAX_STAY: Duration = Duration::from_secs(1);

/// The server has despawned this actor, or hidden it.
#[derive(Component)]
pub(crate) struct PendingDespawn {
    /// The estimated despawn tick. The actor's last record gives the exact one, if it arrives.
    tick: Tick,
    since: Duration,
    /// Replicon's tick of the despawn, and the spawn state then, to detect a respawn.
    update: RepliconTick,
    spawned_with: Arc<Packed>,
    /// Whether a component has named the actor since. Its entity must then stay, though empty.
    is_named: bool,
}

/// When the client last asked the server about its level actors.
#[derive(Resource)]
pub(crate) struct AskedAt(pub Duration);

#[derive(SystemParam)]
pub(crate) struct PendingDespawns<'w, 's> {
    actors: Query<
        'w,
        's,
        (
            Entity,
            &'static PendingDespawn,
            Option<&'static SnapshotBuffer>,
        ),
        Allow<Disabled>,
    >,
    time: Res<'w, Time<Real>>,
    world_time: Res<'w, WorldTime>,
}

impl PendingDespawns<'_, '_> {
    /// Whether the actor is despawned on this frame.
    pub fn is_due(&self, actor: Entity, drawn: &DrawnTime) -> bool {
        self.actors
            .get(actor)
            .is_ok_and(|item| self.has_ended(item, drawn))
    }

    fn has_ended(
        &self,
        (actor, pending, buffer): (Entity, &PendingDespawn, Option<&SnapshotBuffer>),
        drawn: &DrawnTime,
    ) -> bool {
        let last = buffer
            .map(SnapshotBuffer::newest)
            .filter(|last| last.meta.gone);
        let end = last.map_or(pending.tick, |last| last.tick);
        let stayed = (self.time.elapsed().saturating_sub(pending.since))
            .mul_f32(self.world_time.speed().min(1.0));
        drawn.of(actor).since(end) >= 0.0 || stayed > MAX_STAY || self.world_time.is_paused()
    }
}

/// The despawn function that the game gave replicon, if it gave one.
#[derive(Resource)]
struct GamesDespawn(Option<DespawnFn>);

/// Replaces replicon's despawn function with one that marks actors as [`PendingDespawn`].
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
    }
    // Only replicon can make a context, so the game's function cannot be called later.
    if let Some(hook) = entity.resource::<GamesDespawn>().0 {
        entity.remove::<(Spawn, Lasting)>();
        return hook(context, entity);
    }
    let now = entity.resource::<Time<Real>>().elapsed();
    // This may be the stand-in for a level actor that was loaded late, and is about to be matched.
    let is_replaced = entity.contains::<Lasting>()
        && !entity.contains::<FromLevel>()
        && (entity.get_resource()).is_some_and(|&AskedAt(at)| now < at + MAX_STAY);
    let spawn = entity.get::<Spawn>().filter(|_| !is_replaced);
    let Some(spawned_with) = spawn.map(|spawn| spawn.state.clone()) else {
        return entity.despawn();
    };
    let age = entity.resource::<Delays>().of(Correction::Steer);
    let tick = entity.resource::<ActorClock>().tick() - age as i32;
    entity.insert(PendingDespawn {
        tick,
        since: now,
        update: context.message_tick,
        spawned_with,
        is_named: false,
    });
}

pub(crate) fn despawn_due(mut commands: Commands, despawns: PendingDespawns, drawn: DrawnTime) {
    for item @ (actor, pending, _) in &despawns.actors {
        match (despawns.has_ended(item, &drawn), pending.is_named) {
            (true, true) => drop(commands.entity(actor).queue_silenced(empty)),
            (true, false) => commands.entity(actor).try_despawn(),
            (false, _) => {}
        }
    }
}

/// Leaves the placeholder that replicon would have made for a name, had the despawn not been delayed.
fn empty(mut actor: EntityWorldMut) {
    let entity = actor.id();
    actor.world_scope(|world| {
        // A despawned socket hands what is attached to it back to the actor.
        while let Some(&child) = world
            .get::<Children>(entity)
            .and_then(|children| children.first())
        {
            match world.get::<Attachment>(child) {
                Some(_) => clear_attachment(world, child),
                None => drop(world.despawn(child)),
            }
        }
    });
    actor.remove::<Spawn>().retain::<(Remote, ConfirmHistory)>();
}

/// The server's entities that the components in this frame's replication messages name.
#[derive(Resource, Default)]
pub(crate) struct Mentioned(Vec<Entity>);

pub(crate) fn find_mentions(mut mentioned: ResMut<Mentioned>, messages: Res<ClientMessages>) {
    for channel in [ServerChannel::Updates, ServerChannel::Mutations] {
        let entities = messages
            .iter_received(channel)
            .flat_map(|message| entities_in(message));
        mentioned.0.extend(entities.map(|(entity, _)| entity));
    }
}

pub(crate) fn note_mentions(
    (mut mentioned, map): (ResMut<Mentioned>, Res<ServerEntityMap>),
    mut actors: Query<&mut PendingDespawn, (Without<FromLevel>, Allow<Disabled>)>,
) {
    for entity in mentioned.0.drain(..) {
        if let Some(Ok(mut pending)) = map
            .to_client()
            .get(&entity)
            .map(|&actor| actors.get_mut(actor))
        {
            pending.is_named = true;
        }
    }
}

/// Restarts each actor that replicon has written over: one that is sent again while its despawn is
/// pending, or a level actor that is matched with another of the server's entities.
pub(crate) fn restart_respawned(
    mut commands: Commands,
    pending: Query<(Entity, &PendingDespawn, &ConfirmHistory, Option<&Spawn>), Allow<Disabled>>,
    others: Query<(Entity, &Spawn), (Changed<Spawn>, Without<PendingDespawn>, Allow<Disabled>)>,
    proxies: Res<Proxies>,
) {
    for (actor, pending, history, spawn) in &pending {
        if history.last_tick().is_newer(pending.update) {
            let mut actor = commands.entity(actor);
            actor
                .queue_silenced(remove_stale)
                .try_remove::<(PendingDespawn, Spawn)>();
            if let Some(new) =
                spawn.filter(|spawn| !Arc::ptr_eq(&spawn.state, &pending.spawned_with))
            {
                actor.try_insert(new.clone());
            }
        }
    }
    for (actor, spawn) in &others {
        if proxies.ids.get(&actor).is_some_and(|&id| id != spawn.id) {
            commands
                .entity(actor)
                .try_remove::<Spawn>()
                .try_insert(spawn.clone());
        }
    }
}

/// Removes the replicated components that were not sent again, as a despawn would have.
fn remove_stale(mut actor: EntityWorldMut) {
    let Some(despawned) = actor.get_change_ticks::<PendingDespawn>() else {
        return;
    };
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
        ticks.is_some_and(|ticks| {
            (despawned.added).is_newer_than(ticks.changed, world.read_change_tick())
        })
    };
    let rules = world.resource::<ReplicationRules>().iter();
    let ids = rules.flat_map(|rule| &rule.components).map(|rule| rule.id);
    let stale: Vec<_> = ids.filter(is_stale).collect();
    actor.remove_by_ids(&stale);
}
