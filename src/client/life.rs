//! A client's copies of the server's actors, from their spawn to the end of the connection.

use bevy::prelude::*;
use bevy_replicon::{client::confirm_history::ConfirmHistory, prelude::*};

use super::{
    clock::slew::ServerClock,
    despawn::Leaving,
    history::History,
    input::Outbox,
    predicted_spawn::{Pending, Spent},
    proxies::Proxies,
    proxy_state::Follower,
    receive::Inbox,
    snapshot_buffer::Track,
    stats::{ServerReport, SnapshotStats},
    timeline::Timeline,
    view::Viewing,
};
use crate::{
    actor::{
        attachment::AwaitingParent,
        extra_values::Received,
        gathered::Gathered,
        joints::Joints,
        net_actor::{NetActor, NetRole},
        smoother::Smoother,
        spawn::Spawn,
        target::PhysicsTarget,
    },
    core::clock::ActorClock,
    presentation::time::{ActorAppeared, Delays, DrawnBy},
    simulation::{control::LocallyControlled, step::Turn},
};

pub(crate) fn note_spawn(
    add: On<Add, Spawn>,
    mut proxies: ResMut<Proxies>,
    remote: Query<(), With<Remote>>,
) {
    if remote.contains(add.entity) {
        proxies.arrived.push(add.entity);
    }
}

pub(crate) fn adopt(
    mut commands: Commands,
    mut proxies: ResMut<Proxies>,
    spawns: Query<(&Spawn, Has<Pending>, Has<Spent>)>,
) {
    for actor in std::mem::take(&mut proxies.bypass_change_detection().arrived) {
        let Ok((spawn, predicted, false)) = spawns.get(actor) else {
            continue;
        };
        proxies.entities.insert(spawn.id, actor);
        proxies.ids.insert(actor, spawn.id);
        // A predicted spawn is already on its way, and is corrected rather than placed.
        let follower = Follower {
            teleports: predicted.then_some(spawn.state.head.teleports),
            ..default()
        };
        let track = Track::new((*spawn.state).clone());
        commands
            .entity(actor)
            .insert((NetRole::SimulatedProxy, track, follower))
            .insert_if(Unseen, || !predicted)
            .insert_if_new(NetActor::default());
    }
}

/// An actor that has yet to be put in its place.
#[derive(Component)]
pub(crate) struct Unseen;

pub(crate) fn announce_appearances(
    mut commands: Commands,
    actors: Query<(Entity, &Follower, &Smoother), With<Unseen>>,
) {
    for (entity, ..) in actors
        .iter()
        .filter(|(_, follower, smoother)| follower.teleports.is_some() && !smoother.veiled)
    {
        commands.entity(entity).remove::<Unseen>();
        commands.trigger(ActorAppeared { entity });
    }
}

pub(crate) fn forget(
    remove: On<Remove, Spawn>,
    mut commands: Commands,
    mut proxies: ResMut<Proxies>,
) {
    if let Some(id) = proxies.ids.remove(&remove.entity) {
        if proxies.get(id) == Some(remove.entity) {
            proxies.entities.remove(&id);
        }
        commands.entity(remove.entity).try_remove::<(
            Track,
            Unseen,
            Leaving,
            Follower,
            History,
            Turn,
            DrawnBy,
            Received,
            LocallyControlled,
            PhysicsTarget,
        )>();
    }
}

/// Despawns the server's actors. Level actors were this peer's own, and are handed back to it.
pub(crate) fn clear_session(
    mut commands: Commands,
    mut clock: ResMut<ActorClock>,
    actors: Query<(Entity, Option<&Follower>, Has<Signature>), (With<Spawn>, With<Remote>)>,
) {
    for (actor, follower, _) in actors.iter().filter(|&(.., from_level)| from_level) {
        let mut actor = commands.entity(actor);
        actor
            .try_remove::<(Spawn, Remote, ConfirmHistory, AwaitingParent, Joints)>()
            .try_insert((NetRole::Authority, Gathered::default()));
        if let Some(body) = follower.and_then(|follower| follower.own_body) {
            actor.try_insert(body);
        }
    }
    for (actor, ..) in actors.iter().filter(|&(.., from_level)| !from_level) {
        commands.entity(actor).try_despawn();
    }
    clock.round_trip = default();
    commands.insert_resource(Inbox::default());
    commands.insert_resource(ServerReport::default());
    commands.insert_resource(Outbox::default());
    commands.insert_resource(Viewing::default());
    commands.insert_resource(Timeline::default());
    commands.insert_resource(Delays::default());
    commands.insert_resource(ServerClock::default());
    commands.insert_resource(SnapshotStats::default());
}
