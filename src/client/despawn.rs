//! Delays a despawn until its actor is drawn at the tick of the despawn.

use std::{sync::Arc, time::Duration};

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::shared::replication::registry::{
    DespawnFn, ReplicationRegistry, ctx::DespawnCtx,
};

use super::snapshot_buffer::SnapshotBuffer;
use crate::actor::spawn::Spawn;
use crate::core::clock::{ActorClock, Tick};
use crate::core::correction::Correction;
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
    /// The spawn state at the time of the despawn, to detect a respawn.
    spawned_with: Arc<Packed>,
}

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
    >,
    time: Res<'w, Time<Real>>,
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
        drawn.of(actor).since(end) >= 0.0 || self.time.elapsed() > pending.since + MAX_STAY
    }
}

/// Replicon's original despawn function, which handles every entity that is not an actor.
#[derive(Resource)]
struct UsualDespawn(DespawnFn);

/// Replaces replicon's despawn function with one that marks actors as [`PendingDespawn`].
pub(crate) fn intercept_despawns(world: &mut World) {
    let usual = std::mem::replace(
        &mut world.resource_mut::<ReplicationRegistry>().despawn,
        despawn,
    );
    world.insert_resource(UsualDespawn(usual));
}

fn despawn(context: &DespawnCtx, mut entity: EntityWorldMut) {
    let Some(spawn) = entity.get::<Spawn>() else {
        return (entity.resource::<UsualDespawn>().0)(context, entity);
    };
    let age = entity.resource::<Delays>().of(Correction::Steer);
    let pending = PendingDespawn {
        spawned_with: spawn.state.clone(),
        tick: entity.resource::<ActorClock>().tick() - age as i32,
        since: entity.resource::<Time<Real>>().elapsed(),
    };
    entity.insert(pending);
}

pub(crate) fn despawn_due(mut commands: Commands, despawns: PendingDespawns, drawn: DrawnTime) {
    for item @ (actor, ..) in &despawns.actors {
        if despawns.has_ended(item, &drawn) {
            commands.entity(actor).try_despawn();
        }
    }
}

/// Restarts an actor that became visible again while its despawn was pending. Replicon overwrites
/// the existing entity in that case, rather than spawning a new one.
pub(crate) fn cancel_despawns(
    mut commands: Commands,
    actors: Query<(Entity, &Spawn, &PendingDespawn)>,
) {
    for (actor, spawn, _) in actors
        .iter()
        .filter(|(_, spawn, pending)| !Arc::ptr_eq(&spawn.state, &pending.spawned_with))
    {
        commands
            .entity(actor)
            .remove::<(PendingDespawn, Spawn)>()
            .insert(spawn.clone());
    }
}
