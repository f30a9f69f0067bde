//! Routes each received state to the `Transform` or to a `PhysicsTarget`.

use bevy::prelude::*;

use crate::actor::{
    gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor,
    replication::extra_values::Received, target::PhysicsTarget, ties::attachment::AwaitingParent,
};
use crate::client::{
    correct::path::PathMover,
    proxy_state::{MovedBy, ProxyState},
    snapshot_buffer::SnapshotBuffer,
};
use crate::core::{
    motion::{pose::OUT_OF_SIGHT, precision::Precision},
    time::{clock::ActorClock, world_time::WorldTime},
};
use crate::smoothing::time::Delays;
use crate::wire::state::Mode;

/// Triggered when a state has arrived for a plain actor (not a dynamic body), and the client has
/// placed it.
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

/// Applies each new state: updates `ReplicatedMovement`, teleports if needed, then places the actor
/// or renews its physics target.
pub(crate) fn route(
    mut commands: Commands,
    mut mover: PathMover,
    mut exports: Query<&mut Gathered>,
    mut actors: Query<
        (
            Entity,
            &SnapshotBuffer,
            &mut ProxyState,
            &mut NetActor,
            &mut ReplicatedMovement,
            Option<&mut PhysicsTarget>,
        ),
        Without<AwaitingParent>,
    >,
) {
    let updated = actors.iter_mut().filter(|actor| actor.2.has_update);
    updated.for_each(|item| {
        let (actor, buffer, mut proxy, mut settings, mut movement, target) = item;
        let (newest, now) = (buffer.newest(), mover.frames.clock.tick());
        let (meta, state) = (&newest.meta, newest.unpack(mover.frames.origin.0));
        let frame = meta.frame.and_then(|id| mover.frames.proxies.get(id));
        let stated = ReplicatedMovement::new(state, meta.mode == Mode::Physics, newest.tick, frame);
        let arrived = movement.set_if_neq(stated);
        let mirrored = NetActor {
            precision: Precision::of(meta.grid),
            replicate_movement: meta.mode != Mode::Off,
            ..*settings
        };
        settings.set_if_neq(mirrored);
        mover.poses.resize(actor, meta.scale);
        mover.poses.set_centre(actor, state.centre);
        // The reference frame has not arrived, so the actor's world pose is not known yet.
        let Some(state) = mover.frames.to_world(state, meta, newest.tick) else {
            if proxy.teleports.is_none() {
                mover.poses.teleport(actor, OUT_OF_SIGHT.into());
            }
            return;
        };
        (proxy.has_update, proxy.last_update) = (false, now);
        if let Ok(mut gathered) = exports.get_mut(actor) {
            gathered.note_movement(&state);
        }

        let is_placed = match proxy.moved_by {
            MovedBy::Path(_) => true,
            MovedBy::Game if meta.mode == Mode::Off => {
                proxy.teleports.replace(meta.teleports).is_some()
            }
            _ => proxy.teleports.replace(meta.teleports) == Some(meta.teleports),
        };
        if !is_placed {
            mover.poses.teleport(actor, state.pose());
            proxy.restart = true;
        }
        if let MovedBy::Path(correction) = proxy.moved_by {
            if arrived && matches!(meta.mode, Mode::Plain | Mode::Adrift) {
                commands.trigger(VelocityReceived {
                    entity: actor,
                    velocity: state.linear_velocity,
                });
            }
            mover.place(actor, buffer, &mut proxy, correction);
        }
        match (proxy.moved_by, target) {
            (MovedBy::Body(_), Some(mut target)) => target.renew(state, newest.tick, now),
            (MovedBy::Body(_), None) => {
                let target = PhysicsTarget::new(state, newest.tick, now);
                commands.entity(actor).insert(target);
            }
            (_, Some(_)) => drop(commands.entity(actor).remove::<PhysicsTarget>()),
            (_, None) => {}
        }
    });
}

/// Copies the extra values of each actor's displayed state into `Received`, for unpacking.
pub(crate) fn offer_extras(
    mut commands: Commands,
    mut actors: Query<(Entity, &SnapshotBuffer, &ProxyState, Option<&mut Received>)>,
    (delays, clock, time): (Res<Delays>, Res<ActorClock>, Res<WorldTime>),
) {
    actors
        .iter_mut()
        .for_each(|(actor, buffer, proxy, received)| {
            if received.is_none()
                && (proxy.last_update != clock.tick() || buffer.newest().extra.0.is_empty())
            {
                return;
            }
            let source = proxy.shown_state(buffer, &delays, clock.tick());
            let shown = Received {
                values: source.extra.clone(),
                predicts: proxy.moved_by.predicts() && !time.is_paused(),
            };
            match received {
                Some(mut received) => drop(received.set_if_neq(shown)),
                None => drop(commands.entity(actor).insert(shown)),
            }
        });
}
