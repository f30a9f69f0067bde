//! Tracks a client's predicted spawns until the server confirms or rejects them.

use std::time::Duration;

use bevy::ecs::entity_disabling::Disabled;
use bevy::{platform::collections::HashMap, prelude::*};
use bevy_replicon::prelude::*;

use crate::actor::predicted_spawn::{LATEST_KEY, PredictedSpawn};
use crate::actor::{net_actor::NetRole, replication::spawn::Spawn};
use crate::client::{link::stream::SnapshotStream, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::{correction::Correction, settings::ActorOverride, time::world_time::WorldTime};
use crate::simulation::control::LocallyControlled;
use crate::smoothing::time::ActorAppeared;
use crate::wire::id::ActorId;

/// How late the server may have applied the input that caused a spawn.
const LATE_INPUT: Duration = Duration::from_millis(200);
/// How long, beyond the round trip, a spawn may take to come through the reliable channel.
const SPAWN_TIMEOUT: Duration = Duration::from_millis(1500);

/// Marks a predicted spawn that the server has not confirmed yet.
#[derive(Component, Debug, Clone, Copy)]
pub(crate) struct Pending {
    predicted: PredictedSpawn,
    owner: ActorId,
    tick: Tick,
}

impl Pending {
    fn key(&self) -> (Entity, u32) {
        (self.predicted.owner, self.predicted.number)
    }
}

/// The entity that has each [`Pending`], by the spawn's owner and number.
#[derive(Resource, Default)]
pub(crate) struct AllPending(HashMap<(Entity, u32), Entity>);

pub(crate) fn list(
    insert: On<Insert, Pending>,
    actors: Query<&Pending, Allow<Disabled>>,
    mut all: ResMut<AllPending>,
) {
    if let Ok(pending) = actors.get(insert.entity) {
        all.0.insert(pending.key(), insert.entity);
    }
}

pub(crate) fn unlist(
    discard: On<Discard, Pending>,
    actors: Query<&Pending, Allow<Disabled>>,
    mut all: ResMut<AllPending>,
) {
    if let Ok(pending) = actors.get(discard.entity)
        && all.0.get(&pending.key()) == Some(&discard.entity)
    {
        all.0.remove(&pending.key());
    }
}

/// Marks a placeholder for a predicted spawn that the game has already despawned. The server's copy is matched to the
/// placeholder, and discarded.
#[derive(Component)]
pub(crate) struct Consumed;

/// Marks a new predicted spawn as pending, with the signature that the server's copy will match.
pub(crate) fn expect(
    add: On<Add, PredictedSpawn>,
    mut commands: Commands,
    spawns: Query<&PredictedSpawn>,
    owners: Query<(&Spawn, Has<LocallyControlled>), With<Remote>>,
    earlier: Res<AllPending>,
    (clock, state): (Res<ActorClock>, Res<State<ClientState>>),
) {
    let (Ok(&predicted), ClientState::Connected) = (spawns.get(add.entity), **state) else {
        return;
    };
    // Another player's spawn comes from the server alone.
    let Ok((owner, true)) = owners.get(predicted.owner) else {
        return commands.entity(add.entity).try_despawn();
    };
    let pending = Pending {
        predicted,
        owner: owner.id,
        tick: clock.tick(),
    };
    // A spawn number is reused if the server rejected the earlier spawn.
    if let Some(&refused) = earlier.0.get(&pending.key()) {
        commands
            .entity(refused)
            .try_remove::<Pending>()
            .try_despawn();
    }
    commands
        .entity(add.entity)
        .try_insert((
            pending,
            predicted.signature(owner.id),
            NetRole::AutonomousProxy,
        ))
        .try_insert_if_new(ActorOverride(Correction::Predict));
    commands.trigger(ActorAppeared { entity: add.entity });
}

/// Leaves a [`Consumed`] placeholder when the game despawns a pending spawn.
pub(crate) fn leave_stand_in(
    despawn: On<Despawn, Pending>,
    mut commands: Commands,
    actors: Query<&Pending, Without<Consumed>>,
) {
    if let Ok(&pending) = actors.get(despawn.entity) {
        commands.spawn((
            pending,
            Consumed,
            pending.predicted.signature(pending.owner),
        ));
    }
}

/// Keeps the spawns that the server confirmed, and despawns those rejected or timed out.
pub(crate) fn resolve(
    mut commands: Commands,
    actors: Query<(Entity, &Pending, Has<Remote>, Has<Consumed>)>,
    owners: Query<&SnapshotBuffer>,
    (clock, stream, time): (Res<ActorClock>, Res<SnapshotStream>, Res<Time<Fixed>>),
    world_time: Res<WorldTime>,
) {
    let ticks =
        |duration: Duration| duration.div_duration_f32(world_time.hurried(time.timestep())) as i32;
    for (actor, pending, taken_over, spent) in &actors {
        let is_behind = |buffer: &SnapshotBuffer| {
            let latest = buffer
                .newest()
                .extra
                .get(LATEST_KEY)
                .and_then(|bytes| bytes.try_into().ok())
                .map(u32::from_le_bytes);
            latest.is_none_or(|latest| (latest.wrapping_sub(pending.predicted.number) as i32) < 0)
        };
        let has_had_its_chance = stream
            .confirmed
            .is_some_and(|tick| tick.since(pending.tick) > ticks(LATE_INPUT));
        let refused =
            has_had_its_chance && owners.get(pending.predicted.owner).is_ok_and(is_behind);
        let overdue = clock.tick().since(pending.tick).saturating_abs()
            > ticks(clock.round_trip() + SPAWN_TIMEOUT);
        if taken_over && !spent {
            commands.entity(actor).remove::<(Pending, Signature)>();
        } else if taken_over || refused || overdue {
            commands.entity(actor).remove::<Pending>().try_despawn();
        }
    }
}

/// Despawns all pending spawns on disconnect.
pub(crate) fn abandon(mut commands: Commands, actors: Query<Entity, With<Pending>>) {
    for actor in &actors {
        commands.entity(actor).remove::<Pending>().try_despawn();
    }
}
