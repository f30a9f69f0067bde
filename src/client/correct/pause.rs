//! Brings each proxy to the server's pose while the world is paused, when no fixed steps run.
//!
//! A proxy that was drawn in the past plays on through its received states, up to the pause. A proxy that was predicted
//! past the pause is moved back, and its mesh follows smoothly.

use std::time::Duration;

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use crate::actor::plan::{Mover, Plan};
use crate::actor::{set_pose::PoseWriter, smoother::Smoother, ties::attachment::AwaitingParent};
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{history::History, lag::in_reach::InReach, lag::search::MovingActors};
use crate::client::{link::clock::slew::Resynchronised, proxy_state::ProxyState, sampler::Sampler};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::{motion::pose::turn_between, time::world_time::WorldTime};
use crate::smoothing::time::Delays;

/// How long a predicted pose is kept in a pause, if the server does not confirm the pause's tick.
const PATIENCE: Duration = Duration::from_millis(400);

/// The client's state for a pause of the world.
#[derive(Resource, Default)]
pub(crate) struct Pause {
    /// The tick and the real time at which the pause began.
    began: Option<(Tick, Duration)>,
    /// The tick and speed of the latest frame in which time ran.
    running: (Tick, f32),
    /// How many ticks before the pause each actor is still drawn.
    short: EntityHashMap<f32>,
}

/// Begins or ends the client's pause when `WorldTime` stops or resumes.
pub(crate) fn switch(
    mut commands: Commands,
    (mut pause, mut delays): (ResMut<Pause>, ResMut<Delays>),
    mut actors: Query<(Entity, &Plan, &mut Smoother)>,
    (time, clock, real): (Res<WorldTime>, Res<ActorClock>, Res<Time<Real>>),
    mut was_paused: Local<bool>,
) {
    let is_stopped = std::mem::replace(&mut *was_paused, time.is_paused()) && time.is_paused();
    if !time.is_paused() {
        if pause.began.take().is_some() {
            commands.trigger(Resynchronised);
        }
        pause.running = (clock.tick(), time.speed());
    } else if pause.began.is_none() && (is_stopped || clock.tick() != pause.running.0) {
        pause.began = Some((clock.tick(), real.elapsed()));
        let overrun = pause.running.0.since(clock.tick()).max(0) as f32;
        pause.short.clear();
        for (actor, plan, mut smoother) in &mut actors {
            let short = delays.of_actor(plan.timeline, actor) - overrun;
            pause.short.extend((short > 0.0).then_some((actor, short)));
            smoother.stop_lagging();
        }
        *delays = default();
        commands.insert_resource(MovingActors::default());
        commands.insert_resource(InReach::default());
    }
}

pub(crate) fn place_proxies(
    mut pause: ResMut<Pause>,
    mut actors: Query<(Entity, &SnapshotBuffer, &Plan, &mut ProxyState), Without<AwaitingParent>>,
    (sampler, mut poses, real): (Sampler, PoseWriter, Res<Time<Real>>),
) {
    let Some((began, at)) = pause.began else {
        return;
    };
    let is_confirmed = sampler
        .stream
        .confirmed
        .is_some_and(|tick| tick.since(began) >= 0)
        || sampler.stream.newest.since(began) >= 0 && real.elapsed() > at + PATIENCE;
    let ticks = real.delta_secs() * pause.running.1.max(0.25) / sampler.step();
    for (actor, buffer, plan, mut proxy) in &mut actors {
        let short = pause.short.get(&actor).copied().unwrap_or(0.0);
        let is_known = is_confirmed || buffer.newest().tick.since(began) >= 0;
        let is_left = plan.mover == Mover::Game;
        if is_left || proxy.teleports().is_none() || short == 0.0 && !is_known {
            continue;
        }
        let pose_at = |short| Some(sampler.paused_at(buffer, began, short)?.pose());
        let (Some(from), Some(to)) = (pose_at(short), pose_at((short - ticks).max(0.0))) else {
            continue;
        };
        let now = poses.own_pose(actor);
        if now.translation.distance(from.translation)
            + turn_between(now.rotation, from.rotation).length()
            > 5e-4
        {
            poses.jump_to(actor, from);
            proxy.on_displaced();
        }
        if to != from {
            poses.set(actor, to);
            proxy.on_displaced();
        }
        if short == 0.0 && poses.is_hidden(actor) {
            poses.set_hidden(actor, false);
            poses.sync_body(actor);
        }
    }
    pause.short.retain(|_, short| {
        *short -= ticks;
        *short > 0.0
    });
}

/// Restarts each moving proxy from the server's state, since its `History` is invalid once the clock has been set.
pub(crate) fn restart_proxies(
    _: On<Resynchronised>,
    mut actors: Query<(&SnapshotBuffer, &mut ProxyState, &mut History)>,
    clock: Res<ActorClock>,
) {
    for (buffer, mut proxy, mut history) in &mut actors {
        if proxy.must_restart()
            || !buffer.newest().asleep
            || history.holds(buffer.newest().tick + 1)
        {
            proxy.on_resynchronised(clock.tick());
            *history = default();
        }
    }
}
