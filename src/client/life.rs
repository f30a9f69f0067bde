//! The lifecycle of a client's proxies, from their spawn to the end of the connection.

use bevy::prelude::*;
use bevy_replicon::{client::confirm_history::ConfirmHistory, prelude::*};

use super::predicted_spawn::{Consumed, Pending};
use super::stats::{ServerReport, SnapshotStats};
use super::{
    clock::slew::ServerClock, despawn::PendingDespawn, history::History, input::InputQueue,
    proxies::Proxies, proxy_state::ProxyState, receive::AckState, snapshot_buffer::SnapshotBuffer,
    timeline::Timeline, view::ViewReport,
};
use crate::actor::life::{Begins, Ends};
use crate::actor::net_actor::{NetActor, NetRole};
use crate::actor::{
    attachment::AwaitingParent, extra_values::Received, gathered::Gathered, joints::Joints,
    smoother::Smoother, spawn::Spawn, target::PhysicsTarget,
};
use crate::core::clock::ActorClock;
use crate::presentation::time::{ActorAppeared, Delays, DrawnBy};
use crate::simulation::{control::LocallyControlled, step::Stepping};

/// Queues each actor that replicon spawns, for [`adopt`].
pub(crate) fn note_spawn(
    begins: Begins,
    mut proxies: ResMut<Proxies>,
    remote: Query<(), With<Remote>>,
) {
    if remote.contains(begins.entity) {
        proxies.arrived.push(begins.entity);
    }
}

/// Turns newly spawned actors into proxies, with a snapshot buffer that holds their first state.
pub(crate) fn adopt(
    mut commands: Commands,
    mut proxies: ResMut<Proxies>,
    spawns: Query<(&Spawn, Has<Pending>, Has<Consumed>)>,
) {
    for actor in std::mem::take(&mut proxies.bypass_change_detection().arrived) {
        let Ok((spawn, predicted, false)) = spawns.get(actor) else {
            continue;
        };
        proxies.entities.insert(spawn.id, actor);
        proxies.ids.insert(actor, spawn.id);
        // A predicted spawn is already moving, so it is corrected rather than teleported.
        let proxy = ProxyState {
            has_update: true,
            restart: true,
            teleports: predicted.then_some(spawn.state.meta.teleports),
            ..default()
        };
        let buffer = SnapshotBuffer::new((*spawn.state).clone());
        commands
            .entity(actor)
            .insert((NetRole::SimulatedProxy, buffer, proxy))
            .insert_if(Unseen, || !predicted)
            .insert_if_new(NetActor::default());
    }
}

/// Marks a proxy that has not been placed and shown yet.
#[derive(Component)]
pub(crate) struct Unseen;

/// Triggers [`ActorAppeared`] for each proxy once it is placed and no longer hidden.
pub(crate) fn announce_appearances(
    mut commands: Commands,
    actors: Query<(Entity, &ProxyState, &Smoother), With<Unseen>>,
) {
    for (entity, ..) in actors
        .iter()
        .filter(|(_, proxy, smoother)| proxy.teleports.is_some() && !smoother.hidden)
    {
        commands.entity(entity).remove::<Unseen>();
        commands.trigger(ActorAppeared { entity });
    }
}

/// Removes an actor from [`Proxies`] when it stops being replicated.
pub(crate) fn forget(ends: Ends, mut commands: Commands, mut proxies: ResMut<Proxies>) {
    if let Some(id) = proxies.ids.remove(&ends.entity) {
        if proxies.get(id) == Some(ends.entity) {
            proxies.entities.remove(&id);
        }
        commands
            .entity(ends.entity)
            .try_remove::<LocallyControlled>();
    }
}

/// The components that a client adds to a proxy, and removes when replication ends.
pub(crate) type ProxyComponents = (
    SnapshotBuffer,
    Unseen,
    PendingDespawn,
    ProxyState,
    History,
    Stepping,
    DrawnBy,
    Received,
    PhysicsTarget,
);

/// On disconnect, despawns the proxies and resets the client's state. Level actors were spawned by
/// this peer, so they are kept and it becomes their authority again.
pub(crate) fn clear_session(
    mut commands: Commands,
    mut clock: ResMut<ActorClock>,
    actors: Query<(Entity, Option<&ProxyState>, Has<Signature>), (With<Spawn>, With<Remote>)>,
) {
    for (actor, proxy, _) in actors.iter().filter(|&(.., from_level)| from_level) {
        let mut actor = commands.entity(actor);
        actor
            .try_remove::<(Spawn, Remote, ConfirmHistory, AwaitingParent, Joints)>()
            .try_insert((NetRole::Authority, Gathered::default()));
        if let Some(body) = proxy.and_then(|proxy| proxy.own_body) {
            actor.try_insert(body);
        }
    }
    for (actor, ..) in actors.iter().filter(|&(.., from_level)| !from_level) {
        commands.entity(actor).try_despawn();
    }
    clock.round_trip = default();
    commands.insert_resource(AckState::default());
    commands.insert_resource(ServerReport::default());
    commands.insert_resource(InputQueue::default());
    commands.insert_resource(ViewReport::default());
    commands.insert_resource(Timeline::default());
    commands.insert_resource(Delays::default());
    commands.insert_resource(ServerClock::default());
    commands.insert_resource(SnapshotStats::default());
}
