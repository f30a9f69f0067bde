//! The lifecycle of a client's proxies, from their spawn to the end of the connection.

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_replicon::{client::confirm_history::ConfirmHistory, prelude::*};

use super::despawn::PendingDespawns;
use super::predicted_spawn::{Consumed, Pending};
use crate::actor::body::Described;
use crate::actor::life::{Begins, Ends, Pooled, Unseen};
use crate::actor::net_actor::{NetActor, NetRole};
use crate::actor::presence::{ActorAbsent, Lasting, set_hidden};
use crate::actor::replication::{extra_values::Received, protocol::Notice, spawn::Spawn};
use crate::actor::ties::attachment::{Attachment, AwaitingParent};
use crate::actor::ties::{apply_attachment::clear_attachment, joints::Joints};
use crate::actor::{gathered::Gathered, level::FromLevel, plan::Plan};
use crate::actor::{smoother::Smoother, target::PhysicsTarget};
use crate::client::{correct::lent::LoanState, history::History, link::stream::SnapshotStream};
use crate::client::{proxies::Proxies, proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::ActorClock;
use crate::physics::out_of_reach::OutOfReach;
use crate::simulation::control::{HasController, LocallyControlled};
use crate::simulation::{input::relayed::RelayedInputs, rules::step::Stepping};
use crate::smoothing::time::ActorAppeared;
use crate::wire::id::ActorId;

/// Queues each actor that replicon spawns, for [`adopt`].
pub(crate) fn note_spawn(
    begins: Begins,
    mut proxies: ResMut<Proxies>,
    remote: Query<(), (With<Remote>, Allow<Disabled>)>,
) {
    if remote.contains(begins.entity) {
        proxies.arrived.push(begins.entity);
    }
}

/// Turns newly spawned actors into proxies, with a snapshot buffer that holds their first state.
pub(crate) fn adopt(
    mut commands: Commands,
    (mut proxies, mut unseen): (ResMut<Proxies>, ResMut<Unseen>),
    (mut clock, stream): (ResMut<ActorClock>, Res<SnapshotStream>),
    spawns: Query<(&Spawn, Has<Pending>, Has<Consumed>, Has<ActorAbsent>), Allow<Disabled>>,
    mut bodies: Query<&mut Described, Allow<Disabled>>,
) {
    for actor in std::mem::take(&mut proxies.arrived) {
        let Ok((spawn, predicted, false, was_absent)) = spawns.get(actor) else {
            continue;
        };
        // Until a snapshot sets the clock, the newest spawn is the best guess at the server's time.
        if stream.heard.is_none()
            && (proxies.entities.is_empty() || spawn.state.tick.since(clock.tick) > 0)
        {
            clock.tick = spawn.state.tick;
        }
        // A level actor or a predicted spawn has described its own body, and the server may describe none.
        if let Some(mut body) = bodies.get_mut(actor).ok().filter(|own| own.first.is_some()) {
            *body = default();
        }
        proxies.entities.insert(spawn.id, actor);
        proxies.ids.insert(actor, spawn.id);
        proxies.came_or_went.push(spawn.id);
        let proxy = ProxyState::new(predicted.then_some(spawn.state.meta.teleports));
        if was_absent {
            (commands.entity(actor).remove::<ActorAbsent>())
                .queue_silenced(|mut actor: EntityWorldMut| set_hidden(&mut actor, false));
        }
        let buffer = SnapshotBuffer::new((*spawn.state).clone());
        commands
            .entity(actor)
            .insert((Adopted, NetRole::SimulatedProxy, buffer, proxy))
            .insert_if_new(NetActor::default());
        if !predicted {
            unseen.insert(actor);
        }
    }
}

/// Marks an entity that this client treats as one of the server's actors, with a `Spawn` or without.
#[derive(Component)]
pub(crate) struct Adopted;

/// Handles the entities that have no `Spawn`. An entity with `Lasting` is marked `ActorAbsent`, and any other stops
/// being a proxy.
pub(crate) fn review_unsent(
    mut commands: Commands,
    actors: Query<
        (Entity, Has<Lasting>, Has<ActorAbsent>),
        (
            Without<Spawn>,
            Or<(With<Lasting>, With<Adopted>)>,
            Allow<Disabled>,
        ),
    >,
) {
    for (actor, is_lasting, is_absent) in &actors {
        let mut actor = commands.entity(actor);
        if !is_lasting {
            actor.queue_silenced(|mut actor: EntityWorldMut| {
                release(&mut actor);
                if !actor.contains::<FromLevel>() {
                    actor.remove::<NetActor>();
                }
            });
        } else if !is_absent {
            actor
                .insert((Adopted, ActorAbsent, NetRole::SimulatedProxy))
                .insert_if_new(NetActor::default())
                .queue_silenced(|mut actor: EntityWorldMut| set_hidden(&mut actor, true));
        }
    }
}

/// Returns an entity that is no longer a proxy to the client's game.
fn release(actor: &mut EntityWorldMut) {
    actor.remove::<(Adopted, ActorAbsent, AwaitingParent)>();
    set_hidden(actor, false);
    if actor.contains::<Attachment>() {
        let entity = actor.id();
        actor.world_scope(|world| clear_attachment(world, entity));
    }
}

/// Places a proxy afresh when the client's game enables it again.
pub(crate) fn resume(
    remove: On<Remove, Pooled>,
    mut actors: Query<(&mut ProxyState, &mut History), Allow<Disabled>>,
) {
    if let Ok((mut proxy, mut history)) = actors.get_mut(remove.entity) {
        proxy.on_update();
        proxy.on_displaced();
        proxy.on_unplaced();
        *history = default();
    }
}

/// Stops each actor whose movement the server withholds, where the client last knew it to be.
pub(crate) fn stop_withheld(
    mut notices: MessageReader<Notice>,
    mut actors: Query<(&mut SnapshotBuffer, &mut ProxyState), Allow<Disabled>>,
    (proxies, despawns, time): (Res<Proxies>, Res<PendingDespawns>, Res<Time<Fixed>>),
) {
    for notice in notices.read() {
        if let &Notice::Withheld(id, tick) = notice
            && let Some(actor) = proxies.get(ActorId(id))
            && !despawns.contains(actor)
            && let Ok((mut buffer, mut proxy)) = actors.get_mut(actor)
            && buffer.stop_at(tick, time.timestep())
        {
            proxy.on_update();
        }
    }
}

/// Triggers [`ActorAppeared`] for each proxy once it is placed and no longer hidden.
pub(crate) fn announce_appearances(
    mut commands: Commands,
    mut unseen: ResMut<Unseen>,
    actors: Query<(&ProxyState, &Smoother)>,
) {
    unseen.retain(|&entity| {
        let is_shown = (actors.get(entity))
            .is_ok_and(|(proxy, smoother)| proxy.teleports().is_some() && !smoother.hidden);
        if is_shown {
            commands.trigger(ActorAppeared { entity });
        }
        !is_shown
    });
}

/// Removes an actor from [`Proxies`] when it stops being replicated, and restores its body's type.
pub(crate) fn forget(
    ends: Ends,
    mut commands: Commands,
    (mut proxies, mut unseen): (ResMut<Proxies>, ResMut<Unseen>),
    actors: Query<&ProxyState, (Without<Attachment>, Allow<Disabled>)>,
) {
    unseen.swap_remove(&ends.entity);
    if let Some(body) = actors
        .get(ends.entity)
        .ok()
        .and_then(|proxy| proxy.own_body())
    {
        commands.entity(ends.entity).try_insert(body);
    }
    if let Some(id) = proxies.ids.remove(&ends.entity) {
        if proxies.get(id) == Some(ends.entity) {
            proxies.entities.remove(&id);
            proxies.came_or_went.push(id);
        }
        commands
            .entity(ends.entity)
            .try_remove::<LocallyControlled>();
    }
}

/// The components that a client adds to a proxy, and removes when replication ends.
pub(crate) type ProxyComponents = (
    SnapshotBuffer,
    ProxyState,
    History,
    Stepping,
    Plan,
    Received,
    RelayedInputs,
    HasController,
    LoanState,
    PhysicsTarget,
    OutOfReach,
);

/// On disconnect, despawns the proxies and resets the client's state. Level actors were spawned by
/// this peer, so they are kept and it becomes their authority again.
pub(crate) fn clear_session(
    mut commands: Commands,
    mut clock: ResMut<ActorClock>,
    actors: Query<
        (Entity, Has<FromLevel>),
        (
            Or<((With<Remote>, With<Spawn>), With<Adopted>, With<Lasting>)>,
            Allow<Disabled>,
        ),
    >,
) {
    for (actor, _) in actors.iter().filter(|&(_, from_level)| from_level) {
        commands
            .entity(actor)
            .try_remove::<(Spawn, Lasting, Remote, ConfirmHistory, Joints)>()
            .try_insert((NetRole::Authority, Gathered::default()))
            .queue_silenced(|mut actor: EntityWorldMut| {
                actor.remove::<(Adopted, ActorAbsent, AwaitingParent)>();
                set_hidden(&mut actor, false);
                // The insertion has its body read afresh.
                if let Some(switches) = actor.get().map(|own: &Described| own.now.switches_only()) {
                    actor.insert(Described::new(switches));
                }
                if let Some(mut smoother) = actor.get_mut::<Smoother>() {
                    smoother.stop_lagging();
                }
            });
    }
    for (actor, _) in actors.iter().filter(|&(_, from_level)| !from_level) {
        commands.entity(actor).try_despawn();
    }
    clock.round_trip = default();
}
