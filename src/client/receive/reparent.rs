//! Attaches and detaches a client's actors as their records say.

use std::{sync::Arc, time::Duration};

use bevy::prelude::*;

use crate::actor::ties::apply_attachment::{clear_attachment, set_attachment};
use crate::actor::ties::attachment::{Attachment, AwaitingParent, MISSING_TIMEOUT};
use crate::actor::{plan::Plan, set_pose::PoseWriter, ties::hierarchy::is_too_deep};
use crate::client::{proxies::Proxies, proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::{hierarchy::lineage, motion::pose::OUT_OF_SIGHT, param::with_param};
use crate::core::{problems::ActorProblems, time::clock::ActorClock};
use crate::physics::out_of_reach::OutOfReach;
use crate::smoothing::time::Delays;
use crate::wire::state::Mode;

/// How long a drawn actor stays in place without its parent. The parent's despawn may have arrived before the record
/// that detaches the actor.
const GRACE: Duration = Duration::from_millis(1500);

/// Matches each proxy's attachment to its displayed state, and parks it if its parent is missing.
pub(crate) fn reparent(
    mut commands: Commands,
    mut actors: Query<
        (
            Entity,
            &SnapshotBuffer,
            (&Plan, &mut ProxyState),
            Option<&Attachment>,
            Option<&AwaitingParent>,
        ),
        Without<OutOfReach>,
    >,
    (proxies, delays, clock): (Res<Proxies>, Res<Delays>, Res<ActorClock>),
    (time, problems): (Res<Time<Real>>, Res<ActorProblems>),
) {
    for (actor, buffer, (plan, mut proxy), attachment, waiting) in &mut actors {
        let meta = &buffer.shown(plan.mover, &delays, clock.tick()).meta;
        if !meta.mode.is_attached() {
            if attachment.is_some() || waiting.is_some() {
                proxy.on_update();
                commands.entity(actor).remove::<AwaitingParent>();
                commands.queue(move |world: &mut World| clear_attachment(world, actor));
            }
            continue;
        }

        let (socket, welded) = (&meta.socket, meta.mode == Mode::Welded);
        match (meta.frame.and_then(|id| proxies.get(id)), waiting) {
            (Some(parent), _) => {
                if waiting.is_some() || attachment.is_none_or(|now| (now.parent, &now.socket, now.welded) != (parent, socket, welded)) {
                    proxy.on_update();
                    let socket = socket.clone();
                    commands.queue(move |world: &mut World| join(world, actor, parent, socket, welded));
                }
            }
            (None, None) => {
                commands.entity(actor).insert(AwaitingParent { since: time.elapsed() });
                if proxy.teleports().is_none() {
                    commands.queue(move |world: &mut World| park(world, actor));
                }
            }
            (None, Some(waiting)) if time.elapsed() > waiting.since + MISSING_TIMEOUT => problems.report("missing parent", || {
                format!("the parent of {actor} has not reached this client, so it waits out of sight. Give both the same visibility.")
            }),
            // A parked actor has no meaningful pose to smooth from, so its next state is a teleport.
            (None, Some(waiting)) => {
                if time.elapsed() > waiting.since + GRACE && proxy.on_unplaced() {
                    commands.queue(move |world: &mut World| park(world, actor));
                }
            }
        }
    }
}

fn join(world: &mut World, actor: Entity, parent: Entity, socket: Option<Arc<str>>, welded: bool) {
    // Avoid a cycle: when a parent and child swap roles, either change may be applied first.
    if lineage(world, parent).any(|ancestor| ancestor == actor) {
        return;
    }
    // A chain may be too long until the server's other changes to it arrive.
    if is_too_deep(world, actor, parent) {
        let since = world.resource::<Time<Real>>().elapsed();
        world
            .entity_mut(actor)
            .insert_if_new(AwaitingParent { since });
        return park(world, actor);
    }
    set_attachment(world, actor, parent, socket, welded);
    world.entity_mut(actor).remove::<AwaitingParent>();
}

/// Moves an actor out of sight until its parent arrives.
fn park(world: &mut World, actor: Entity) {
    clear_attachment(world, actor);
    with_param::<PoseWriter, _>(world, |mut poses| {
        poses.teleport(actor, OUT_OF_SIGHT.into())
    });
}
