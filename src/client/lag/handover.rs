//! Hands actors over between the client's simulation and their received paths, as `InReach` has decided.
//!
//! Both sides draw an actor at the same time, so the mesh has only the difference between the two to smooth.

use bevy::{ecs::query::QueryData, prelude::*};
use bevy_rapier3d::prelude::RigidBody;

use super::in_reach::InReach;
use super::search::{MovingActor, MovingActors};
use crate::actor::dirty::DirtyActors;
use crate::actor::plan::{Mover, Plan};
use crate::client::correct::{path::PathMover, rest_rule::is_in_place};
use crate::client::{history::History, proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::TickTime;
use crate::core::{motion::state::RigidBodyState, time::timeline::Timeline};
use crate::physics::out_of_reach::OutOfReach;
use crate::simulation::rules::step::Stepping;

#[derive(QueryData)]
#[query_data(mutable)]
pub(crate) struct Proxy {
    buffer: &'static SnapshotBuffer,
    body: &'static RigidBody,
    plan: &'static Plan,
    state: &'static mut ProxyState,
    history: &'static mut History,
    stepping: &'static mut Stepping,
}

/// Gives each entering actor its body back, and a `History` from its path for the mesh to go on from.
pub(crate) fn enter(
    mut commands: Commands,
    (mut reach, mut dirty): (ResMut<InReach>, ResMut<DirtyActors>),
    mut all_moving: ResMut<MovingActors>,
    mut actors: Query<Proxy>,
    mut mover: PathMover,
) {
    let (sampler, poses) = (&mover.sampler, &mut mover.poses);
    let (tick, step, delays) = (sampler.clock.tick(), sampler.timestep(), &sampler.delays);
    for actor in reach.entering.drain(..) {
        commands.entity(actor).remove::<OutOfReach>();
        let Ok(mut proxy) = actors.get_mut(actor) else {
            continue;
        };
        let Some(own) = proxy.state.on_entered_reach() else {
            continue;
        };
        commands.entity(actor).insert(proxy.plan.with_mover(own));
        let physics = poses.physics.as_mut();
        let Some((id, live, physics)) = physics.and_then(|physics| {
            let body = physics.body(actor)?;
            Some((body.id, body.state(), physics))
        }) else {
            proxy.state.on_displaced();
            continue;
        };
        let newest = proxy.buffer.newest();
        if proxy.state.sampled_at().is_none() {
            let rest = newest.unpack(sampler.origin.0);
            proxy.history.push(newest.tick, rest, None, step);
            // It was struck on this step, which Rapier has not written back.
            if !is_in_place(&live, &rest) {
                poses.move_to(actor, live.pose());
                dirty.moved.push(actor);
                all_moving.entry(actor).or_insert(MovingActor::new(tick));
            }
            continue;
        }

        let oldest = tick - (delays.max_lag.ceil() as i32 + 2);
        physics.bodies().set_type(id, *proxy.body);
        for past in (0..=tick.since(oldest)).map(|ticks| oldest + ticks) {
            let moment = TickTime::before(past, delays.stalled);
            let sample = sampler.received_at(proxy.buffer, Timeline::Lagged, past, moment);
            if let Some(state) = sample.resolved() {
                proxy.history.push(past, state, None, step);
                physics.bodies().set_state(id, &state);
            }
        }
        // Beyond the latest tick that the server has vouched for, the path ignores contacts.
        let confirmed = sampler.stream.confirmed.unwrap_or(oldest);
        let known = confirmed.later(newest.tick).later(oldest).earlier(tick);
        match own == Mover::Predicted && !newest.asleep && newest.meta.frame.is_none() {
            true => proxy.state.resume_from(known),
            false => proxy.state.on_displaced(),
        }
    }
}

/// Puts each leaving actor on its path, at the time at which it is drawn.
pub(crate) fn leave(
    mut commands: Commands,
    mut reach: ResMut<InReach>,
    mut actors: Query<Proxy>,
    mut mover: PathMover,
) {
    let tick = mover.sampler.clock.tick();
    let drawn = mover.sampler.delays.time(Timeline::Lagged, tick);
    for actor in reach.leaving.drain(..) {
        let Ok(mut proxy) = actors.get_mut(actor) else {
            continue;
        };
        let plan = proxy.plan.with_mover(Mover::OUT_OF_REACH);
        commands.entity(actor).insert((OutOfReach, plan));
        proxy.state.on_left_reach(proxy.plan.mover);
        (*proxy.history, *proxy.stepping) = (default(), Stepping::Skip);

        let newest = proxy.buffer.newest();
        let (state, shown) = (
            newest.unpack(mover.sampler.origin.0),
            RigidBodyState::still(mover.poses.own_pose(actor)),
        );
        // Placing a body wakes it and its neighbours.
        if newest.asleep && drawn.since(newest.tick) >= 0.0 && is_in_place(&shown, &state) {
            mover.show_motion(actor, &state);
        } else {
            mover.place(actor, proxy.buffer, &mut proxy.state, Timeline::Lagged);
        }
        mover.poses.stop_lagging(actor);
    }
}
