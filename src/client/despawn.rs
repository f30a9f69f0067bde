//! Holds a despawn back until its actor is drawn at that tick.

use std::{sync::Arc, time::Duration};

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::shared::replication::registry::{
    DespawnFn, ReplicationRegistry, ctx::DespawnCtx,
};

use super::snapshot_buffer::SnapshotBuffer;
use crate::actor::spawn::Spawn;
use crate::core::{
    clock::{ActorClock, Tick},
    correction::Correction,
};
use crate::presentation::time::{Delays, DrawnTime};
use crate::wire::state::Packed;

/// No actor outstays its despawn by longer, even if the timeline has stalled.
const MAX_STAY: Duration = Duration::from_secs(1);

/// The server has despawned this actor, or hidden it.
#[derive(Component)]
pub(crate) struct PendingDespawn {
    /// About when. The actor's last record tells exactly, if it arrives.
    tick: Tick,
    since: Duration,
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
    /// Whether the actor goes on this frame.
    pub fn is_due(&self, actor: Entity, drawn: &DrawnTime) -> bool {
        self.actors
            .get(actor)
            .is_ok_and(|actor_item| self.has_ended(actor_item, drawn))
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

/// How replicon despawned before, which still serves for anything but an actor.
#[derive(Resource)]
struct UsualDespawn(DespawnFn);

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
    for actor_item @ (actor, ..) in &despawns.actors {
        if despawns.has_ended(actor_item, &drawn) {
            commands.entity(actor).try_despawn();
        }
    }
}

/// An actor that is shown again before it has left is written over by replicon, not spawned.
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
