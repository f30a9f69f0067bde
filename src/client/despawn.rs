//! Holds a despawn back until its actor is drawn at that tick.

use std::{sync::Arc, time::Duration};

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::shared::replication::registry::{
    DespawnFn, ReplicationRegistry, ctx::DespawnCtx,
};

use super::snapshot_buffer::Track;
use crate::{
    actor::spawn::Spawn,
    core::{
        clock::{ActorClock, Tick},
        correction::Correction,
    },
    presentation::time::{Delays, DrawnTime},
    wire::state::Packed,
};

/// No actor outstays its despawn by longer, even if the timeline has stalled.
const MAX_STAY: Duration = Duration::from_secs(1);

/// The server has despawned this actor, or hidden it.
#[derive(Component)]
pub(crate) struct Leaving {
    /// About when. The actor's last record tells exactly, if it arrives.
    tick: Tick,
    since: Duration,
    spawned_with: Arc<Packed>,
}

#[derive(SystemParam)]
pub(crate) struct Departures<'w, 's> {
    actors: Query<'w, 's, (Entity, &'static Leaving, Option<&'static Track>)>,
    time: Res<'w, Time<Real>>,
}

impl Departures<'_, '_> {
    /// Whether the actor goes on this frame.
    pub fn is_due(&self, actor: Entity, drawn: &DrawnTime) -> bool {
        self.actors
            .get(actor)
            .is_ok_and(|leaver| self.has_ended(leaver, drawn))
    }

    fn has_ended(
        &self,
        (actor, leaving, track): (Entity, &Leaving, Option<&Track>),
        drawn: &DrawnTime,
    ) -> bool {
        let last = track.map(Track::newest).filter(|last| last.head.gone);
        let end = last.map_or(leaving.tick, |last| last.tick);
        drawn.of(actor).since(end) >= 0.0 || self.time.elapsed() > leaving.since + MAX_STAY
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
    let leaving = Leaving {
        spawned_with: spawn.state.clone(),
        tick: entity.resource::<ActorClock>().tick() - age as i32,
        since: entity.resource::<Time<Real>>().elapsed(),
    };
    entity.insert(leaving);
}

pub(crate) fn depart(mut commands: Commands, departures: Departures, drawn: DrawnTime) {
    for leaver @ (actor, ..) in &departures.actors {
        if departures.has_ended(leaver, &drawn) {
            commands.entity(actor).try_despawn();
        }
    }
}

/// An actor that is shown again before it has left is written over by replicon, not spawned.
pub(crate) fn stay(mut commands: Commands, actors: Query<(Entity, &Spawn, &Leaving)>) {
    for (actor, spawn, _) in actors
        .iter()
        .filter(|(_, spawn, leaving)| !Arc::ptr_eq(&spawn.state, &leaving.spawned_with))
    {
        commands
            .entity(actor)
            .remove::<(Leaving, Spawn)>()
            .insert(spawn.clone());
    }
}
