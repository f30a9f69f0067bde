//! Routes each received state to the `Transform` or to a `PhysicsTarget`.

use std::fmt::Debug;

use bevy::prelude::*;

use super::{
    interpolate::PathWalker,
    proxy_state::{Follow, Follower},
    reparent::WAITING_ROOM,
    snapshot_buffer::Track,
};
use crate::{
    actor::{
        attachment::AwaitingParent, extra_values::Received, movement::ReplicatedMovement,
        net_actor::NetActor, target::PhysicsTarget,
    },
    core::{clock::ActorClock, precision::Precision},
    presentation::time::Delays,
    wire::state::Mode,
};

/// The velocity hook: a state arrived for a plain actor, and the client has placed it.
///
/// Observe it to drive animation, say. Nothing does by default.
#[derive(EntityEvent, Debug, Clone, Copy)]
#[non_exhaustive]
pub struct VelocityReceived {
    /// The actor.
    pub entity: Entity,
    /// Metres a second.
    pub velocity: Vec3,
}

pub(crate) fn route(
    mut commands: Commands,
    mut walker: PathWalker,
    mut actors: Query<
        (
            Entity,
            &Track,
            &mut Follower,
            &mut NetActor,
            &mut ReplicatedMovement,
            Option<&mut PhysicsTarget>,
        ),
        Without<AwaitingParent>,
    >,
) {
    actors
        .iter_mut()
        .filter(|(_, _, follower, ..)| follower.news)
        .for_each(
            |(actor, track, mut follower, mut settings, mut movement, target)| {
                let (newest, now) = (track.newest(), walker.frames.clock.tick());
                let (head, state) = (&newest.head, newest.unpack(walker.frames.origin.0));
                let frame = head.frame.and_then(|id| walker.frames.proxies.get(id));
                let arrived = movement.set_if_neq(ReplicatedMovement::new(
                    state,
                    head.mode == Mode::Physics,
                    newest.tick,
                    frame,
                ));
                let mirrored = NetActor {
                    precision: Precision::of(head.grid),
                    replicate_movement: head.mode != Mode::Off,
                    ..*settings
                };
                settings.set_if_neq(mirrored);
                walker.placer.resize(actor, head.scale);
                // What it rides on has not arrived, so its place is unknown for now.
                let Some(state) = walker.frames.to_world(state, head, newest.tick) else {
                    if follower.teleports.is_none() {
                        walker
                            .placer
                            .cut_to(actor, Isometry3d::from_translation(WAITING_ROOM));
                    }
                    return;
                };
                (follower.news, follower.heard) = (false, now);

                let is_placed = match follower.follow {
                    Follow::Path(_) => true,
                    Follow::Nothing if head.mode == Mode::Off => {
                        follower.teleports.replace(head.teleports).is_some()
                    }
                    _ => follower.teleports.replace(head.teleports) == Some(head.teleports),
                };
                if !is_placed {
                    walker.placer.cut_to(actor, state.pose());
                    follower.fresh = true;
                }
                if let Follow::Path(correction) = follower.follow {
                    if arrived && head.mode == Mode::Plain {
                        commands.trigger(VelocityReceived {
                            entity: actor,
                            velocity: state.linear_velocity,
                        });
                    }
                    walker.place(actor, track, &mut follower, correction);
                }
                match (follower.follow, target) {
                    (Follow::Body(_), Some(mut target)) => target.renew(state, newest.tick, now),
                    (Follow::Body(_), None) => drop(
                        commands
                            .entity(actor)
                            .insert(PhysicsTarget::new(state, newest.tick, now)),
                    ),
                    (_, Some(_)) => drop(commands.entity(actor).remove::<PhysicsTarget>()),
                    (_, None) => {}
                }
            },
        );
}

/// Offers the values that ride with the state on show, for unpacking.
pub(crate) fn show_slots(
    mut commands: Commands,
    mut actors: Query<(Entity, &Track, &Follower, Option<&mut Received>)>,
    (delays, clock): (Res<Delays>, Res<ActorClock>),
) {
    actors
        .iter_mut()
        .for_each(|(actor, track, follower, received)| {
            if received.is_none()
                && (follower.heard != clock.tick() || track.newest().extra.0.is_empty())
            {
                return;
            }
            let source = follower.shown_state(track, &delays, clock.tick());
            let shown = Received {
                slots: source.extra.clone(),
                predicts: follower.follow.predicts(),
            };
            match received {
                Some(mut received) => drop(received.set_if_neq(shown)),
                None => drop(commands.entity(actor).insert(shown)),
            }
        });
}
