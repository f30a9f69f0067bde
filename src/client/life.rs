//! A client's copies of the server's actors, from their spawn to the end of the connection.

use bevy::prelude::*;
use bevy_replicon::{client::confirm_history::ConfirmHistory, prelude::*};

use super::{
    clock::slew::ServerClock,
    despawn::PendingDespawn,
    history::History,
    input::InputQueue,
    predicted_spawn::{Consumed, Pending},
    proxies::Proxies,
    proxy_state::ProxyState,
    receive::AckState,
    snapshot_buffer::SnapshotBuffer,
    stats::{ServerReport, SnapshotStats},
    timeline::Timeline,
    view::ViewReport,
};
use crate::actor::{
    attachment::AwaitingParent,
    extra_values::Received,
    gathered::Gathered,
    joints::Joints,
    life::{Begins, Ends},
    net_actor::{NetActor, NetRole},
    smoother::Smoother,
    spawn::Spawn,
    target::PhysicsTarget,
};
use crate::core::clock::ActorClock;
use crate::presentation::time::{ActorAppeared, Delays, DrawnBy};
use crate::simulation::{control::LocallyControlled, step::Stepping};

pub(crate) fn note_spawn(
    begins: Begins,
    mut proxies: ResMut<Proxies>,
    remote: Query<(), With<Remote>>,
) {
    if remote.contains(begins.entity) {
        proxies.arrived.push(begins.entity);
    }
}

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
        // A predicted spawn is already on its way, and is corrected rather than placed.
        let proxy = ProxyState {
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

/// An actor that has yet to be put in its place.
#[derive(Component)]
pub(crate) struct Unseen;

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

/// All that a client keeps on its copy of an actor.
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

/// Despawns the server's actors. Level actors were this peer's own, and are handed back to it.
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
