//! Routes each received state to the `Transform` or to a `PhysicsTarget`.

use bevy::prelude::*;

use crate::actor::plan::{Mover, Plan};
use crate::actor::ties::attachment::AwaitingParent;
use crate::actor::{gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor};
use crate::actor::{replication::extra_values::Received, target::PhysicsTarget};
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{correct::path::PathMover, proxy_state::ProxyState};
use crate::core::motion::{pose::OUT_OF_SIGHT, precision::Precision};
use crate::core::time::{clock::ActorClock, world_time::WorldTime};
use crate::physics::out_of_reach::OutOfReach;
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
            (&Plan, &mut ProxyState),
            &mut NetActor,
            &mut ReplicatedMovement,
            Option<&mut PhysicsTarget>,
        ),
        Without<AwaitingParent>,
    >,
) {
    let updated = actors.iter_mut().filter(|actor| actor.2.1.has_update());
    updated.for_each(|item| {
        let (actor, buffer, (plan, mut proxy), mut settings, mut movement, target) = item;
        let (newest, now) = (buffer.newest(), mover.sampler.clock.tick());
        let (meta, state) = (&newest.meta, newest.unpack(mover.sampler.origin.0));
        let frame = meta.frame.and_then(|id| mover.sampler.proxies.get(id));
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
        let Some(state) = mover.sampler.resolve(state, newest, newest.tick) else {
            if proxy.teleports().is_none() {
                mover.poses.teleport(actor, OUT_OF_SIGHT.into());
            }
            return;
        };
        proxy.on_routed(now);
        if let Ok(mut gathered) = exports.get_mut(actor) {
            gathered.note_movement(&state);
        }

        // The server's actor went nowhere when it refused a claim, so the mesh glides back.
        let glides = meta.refused && proxy.teleports() == Some(meta.teleports.wrapping_sub(1));
        let is_placed = match plan.mover {
            Mover::Path(_) => true,
            Mover::Game | Mover::Lent if meta.mode == Mode::Off => {
                proxy.on_placed(meta.teleports).is_some()
            }
            _ => proxy.on_placed(meta.teleports) == Some(meta.teleports),
        };
        if !is_placed {
            match glides {
                true => mover.poses.jump_to(actor, state.pose()),
                false => mover.poses.teleport(actor, state.pose()),
            }
            proxy.on_displaced();
        }
        if let Mover::Path(timeline) = plan.mover {
            if arrived && matches!(meta.mode, Mode::Plain | Mode::Adrift) {
                commands.trigger(VelocityReceived {
                    entity: actor,
                    velocity: state.linear_velocity,
                });
            }
            mover.place(actor, buffer, &mut proxy, timeline);
        }
        match (proxy.left_by().unwrap_or(plan.mover).is_body(), target) {
            (true, Some(mut target)) => target.renew(state, newest.tick, now),
            (true, None) => {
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
    mut actors: Query<(
        Entity,
        &SnapshotBuffer,
        &Plan,
        Ref<ProxyState>,
        Option<&mut Received>,
        Has<OutOfReach>,
    )>,
    (delays, clock, time): (Res<Delays>, Res<ActorClock>, Res<WorldTime>),
) {
    actors
        .iter_mut()
        .for_each(|(actor, buffer, plan, proxy, received, is_far)| {
            if is_far && !proxy.is_changed() {
                return;
            }
            if received.is_none()
                && (proxy.heard_at() != clock.tick() || buffer.newest().extra.0.is_empty())
            {
                return;
            }
            let source = buffer.shown(plan.mover, &delays, clock.tick());
            let shown = Received {
                values: source.extra.clone(),
                predicts: plan.mover.predicts() && !time.is_paused(),
            };
            match received {
                Some(mut received) => drop(received.set_if_neq(shown)),
                None => drop(commands.entity(actor).insert(shown)),
            }
        });
}
