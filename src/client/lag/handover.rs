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
    let tick = mover.sampler.clock.tick();
    for actor in reach.entering.drain(..) {
        commands.entity(actor).remove::<OutOfReach>();
        let Ok(mut proxy) = actors.get_mut(actor) else {
            continue;
        };
        let Some(own) = proxy.state.on_entered_reach() else {
            continue;
        };
        commands.entity(actor).insert(proxy.plan.with_mover(own));
        let body = (mover.poses.physics.as_ref()).and_then(|physics| physics.body(actor));
        let Some((id, live)) = body.map(|body| (body.id, body.state())) else {
            proxy.state.on_displaced();
            continue;
        };
        if proxy.state.sampled_at().is_some() {
            let present = proxy.retrace(actor, own, &mover);
            if let Some((physics, present)) = mover.poses.physics.as_mut().zip(present) {
                physics.bodies().set_type(id, *proxy.body);
                physics.bodies().set_state(id, &present);
            }
            continue;
        }
        let newest = proxy.buffer.newest();
        let rest = newest.unpack(mover.sampler.origin.0);
        (proxy.history).push(newest.tick, rest, None, mover.sampler.timestep());
        // It was struck on this step, which Rapier has not written back.
        if !is_in_place(&live, &rest) {
            mover.poses.move_to(actor, live.pose());
            dirty.moved.push(actor);
            all_moving.entry(actor).or_insert(MovingActor::new(tick));
        }
    }
}

impl ProxyItem<'_, '_> {
    /// Fills a moving actor's `History` from its path, from before the drawn time to the present, and asks for the
    /// replay that its `own` mover needs. Returns the state at the present.
    fn retrace(&mut self, actor: Entity, own: Mover, mover: &PathMover) -> Option<RigidBodyState> {
        let (sampler, newest) = (&mover.sampler, self.buffer.newest());
        let (tick, delays) = (sampler.clock.tick(), &sampler.delays);
        let oldest = tick - (delays.max_lag.ceil() as i32 + 2);
        // Beyond the latest tick that the server has vouched for, the path ignores contacts.
        let confirmed = sampler.stream.confirmed.unwrap_or(oldest);
        let known = confirmed.later(newest.tick).later(oldest).earlier(tick);
        let mut can_resume =
            own == Mover::Predicted && !newest.asleep && newest.meta.frame.is_none();
        let mut present = None;
        for past in (0..=tick.since(oldest)).map(|ticks| oldest + ticks) {
            let moment = TickTime::before(past, delays.stalled);
            let sample = sampler.received_at(self.buffer, Timeline::Lagged, past, moment);
            let Some(mut state) = sample.resolved() else {
                continue;
            };
            let proxy = (self.buffer, &*self.state);
            let shift = mover.keep_out(actor, proxy, &sample, (Timeline::Lagged, moment));
            state.position += shift;
            can_resume &= past != known || shift == Vec3::ZERO;
            self.history.push(past, state, None, sampler.timestep());
            present = Some(state);
        }
        match can_resume {
            true => self.state.resume_from(known),
            false => self.state.on_displaced(),
        }
        present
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
