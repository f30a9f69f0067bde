//! Attaches and detaches a client's actors as their records say.

use std::sync::Arc;

use bevy::prelude::*;

use super::{proxies::Proxies, proxy_state::Follower, snapshot_buffer::Track};
use crate::{
    actor::{
        apply_attachment::{seat, unseat},
        attachment::{Attachment, AwaitingParent, PATIENCE},
        set_pose::Placer,
    },
    core::{clock::ActorClock, hierarchy::lineage, param::with_param, problems::ActorProblems},
    presentation::time::Delays,
    wire::state::Mode,
};

/// Far below anything that a camera sees or a body touches.
pub(crate) const WAITING_ROOM: Vec3 = Vec3::new(0.0, -100_000.0, 0.0);

pub(crate) fn reparent(
    mut commands: Commands,
    mut actors: Query<(
        Entity,
        &Track,
        &mut Follower,
        Option<&Attachment>,
        Option<&AwaitingParent>,
    )>,
    (proxies, delays, clock): (Res<Proxies>, Res<Delays>, Res<ActorClock>),
    (time, problems): (Res<Time<Real>>, Res<ActorProblems>),
) {
    for (actor, track, mut follower, attachment, waiting) in &mut actors {
        let head = &follower.shown_state(track, &delays, clock.tick()).head;
        if !head.mode.is_attached() {
            if attachment.is_some() || waiting.is_some() {
                follower.news = true;
                commands.entity(actor).remove::<AwaitingParent>();
                commands.queue(move |world: &mut World| unseat(world, actor));
            }
            continue;
        }

        let (socket, welded) = (&head.socket, head.mode == Mode::Welded);
        match (head.frame.and_then(|id| proxies.get(id)), waiting) {
            (Some(parent), _) => {
                if attachment.is_none_or(|now| (now.parent, &now.socket, now.welded) != (parent, socket, welded)) {
                    follower.news = true;
                    let socket = socket.clone();
                    commands.queue(move |world: &mut World| join(world, actor, parent, socket, welded));
                }
            }
            (None, None) => {
                commands.entity(actor).insert(AwaitingParent { since: time.elapsed() });
                commands.queue(move |world: &mut World| park(world, actor));
            }
            (None, Some(waiting)) if time.elapsed() > waiting.since + PATIENCE => problems.report("missing parent", || {
                format!("the parent of {actor} has not reached this client, so it waits out of sight. Give both the same visibility.")
            }),
            (None, Some(_)) => {}
        }
        // It appears from nowhere, so there is nothing to glide from.
        if waiting.is_some() {
            follower.teleports = None;
        }
    }
}

fn join(world: &mut World, actor: Entity, parent: Entity, socket: Option<Arc<str>>, welded: bool) {
    // Two actors that swap places may do so in either order.
    if lineage(world, parent).any(|ancestor| ancestor == actor) {
        return;
    }
    seat(world, actor, parent, socket, welded);
    world.entity_mut(actor).remove::<AwaitingParent>();
}

fn park(world: &mut World, actor: Entity) {
    unseat(world, actor);
    with_param::<Placer, _>(world, |mut placer| {
        placer.cut_to(actor, Isometry3d::from_translation(WAITING_ROOM))
    });
}
