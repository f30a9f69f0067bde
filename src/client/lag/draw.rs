//! Feeds the smoother of each actor that is drawn with a lag.

use bevy::{ecs::query::QueryData, prelude::*};

use super::search::{MovingActor, MovingActors};
use crate::actor::plan::{Mover, Plan};
use crate::actor::{dirty::DirtyActors, smoother::Smoother, ties::attachment::Attachment};
use crate::client::snapshot_buffer::SnapshotBuffer;
use crate::client::{history::History, proxy_state::ProxyState, sampler::Sampler};
use crate::core::time::clock::{Tick, TickTime};
use crate::core::{correction::CorrectionReason, time::timeline::Timeline};
use crate::physics::out_of_reach::OutOfReach;
use crate::simulation::rules::history::StepHistory;

#[derive(QueryData)]
pub(crate) struct Lagged {
    plan: &'static Plan,
    buffer: &'static SnapshotBuffer,
    proxy: &'static ProxyState,
    history: &'static History,
    steps: Option<&'static StepHistory>,
    is_attached: Has<Attachment>,
}

impl LaggedItem<'_, '_> {
    fn can_lag(&self) -> bool {
        self.plan.timeline == Timeline::Lagged
            && !self.is_attached
            && self.proxy.teleports().is_some()
    }

    /// The pose to draw after the step of `tick`, and its teleport count.
    fn pose(&self, sampler: &Sampler, tick: Tick, lag: f32) -> Option<(Isometry3d, u8)> {
        sampler.lagged_at(
            (self.plan.mover, self.buffer, self.proxy, self.history),
            tick,
            lag,
        )
    }

    /// How far a character rose on stairs between two moments.
    fn stairs(&self, from: TickTime, to: TickTime) -> Vec3 {
        let rise = |tick: Tick| {
            let share = to.since(tick - 1).clamp(0.0, 1.0) - from.since(tick - 1).clamp(0.0, 1.0);
            Some(self.steps?.at(tick)?.rules.contacts.stepped * share)
        };
        (1..=3).filter_map(|ticks| rise(from.tick + ticks)).sum()
    }

    /// Moves the lagged pose on by the step of `tick`. `None` if the actor has no such pose.
    fn advance(
        &self,
        sampler: &Sampler,
        smoother: &mut Smoother,
        moving: &mut MovingActor,
        lag: f32,
        step: u64,
    ) -> Option<()> {
        let (tick, lag_before) = (
            sampler.clock.tick(),
            moving.drawn_lag.or(moving.lag_before).unwrap_or(lag),
        );
        let (before, teleports_before) = self.pose(sampler, tick - 1, lag_before)?;
        let (pose, teleports) = self.pose(sampler, tick, lag)?;
        let is_fresh = !smoother.is_lagged() && smoother.is_fresh();
        if !smoother.lag() {
            return None;
        }
        let reason = smoother.unseen_reason().filter(|reason| !reason.is_snap());
        let lagged = &mut smoother.mesh;
        let had = moving
            .teleports
            .replace(teleports)
            .unwrap_or(teleports_before);
        if had != teleports {
            lagged.teleport(pose);
        } else if is_fresh {
            lagged.reset(before);
        } else {
            lagged.correct_to(before, reason.unwrap_or(CorrectionReason::NewPath));
        }
        lagged.record_step(pose, step);
        if self.plan.mover == Mover::Character {
            lagged.ease_stair(self.stairs(
                TickTime::before(tick - 1, lag_before),
                TickTime::before(tick, lag),
            ));
            lagged.ease_tilt();
        }
        Some(())
    }
}

/// Gives each moving actor's `Smoother` its lagged pose, and drops the actors that have come to rest.
pub(crate) fn record_step(
    mut all_moving: ResMut<MovingActors>,
    mut actors: Query<(Lagged, &mut Smoother)>,
    mut commands: Commands,
    (sampler, dirty): (Sampler, Res<DirtyActors>),
) {
    let tick = sampler.clock.tick();
    all_moving.retain(|&actor, moving| {
        let Ok((lagged, mut smoother)) = actors.get_mut(actor) else {
            commands
                .entity(actor)
                .queue_silenced(|mut actor: EntityWorldMut| {
                    actor
                        .get_mut::<Smoother>()
                        .into_iter()
                        .for_each(|mut smoother| smoother.stop_lagging());
                });
            return false;
        };
        let lag = sampler.delays.lag(actor);
        let moves =
            (0.0..sampler.delays.max_lag + 3.0).contains(&(tick.since(moving.moved_at) as f32));
        // The mesh of an actor that is out of reach follows its body, which is lagged itself.
        if lagged.plan.mover == Mover::OUT_OF_REACH {
            (moving.drawn_lag, moving.teleports) = (Some(lag), None);
            return moves;
        }
        let has_lag = lag > 0.0 || moving.lag_before.is_some_and(|lag| lag > 0.0);
        if !lagged.can_lag() && smoother.is_lagged() {
            smoother.mesh.fade_slowly();
        }
        let is_drawn = lagged.can_lag()
            && moves
            && has_lag
            && lagged
                .advance(&sampler, &mut smoother, moving, lag, dirty.step)
                .is_some();
        if !is_drawn {
            smoother.stop_lagging();
            moving.teleports = None;
        }
        moving.drawn_lag = Some(lag);
        moves && lagged.can_lag()
    });
}

/// Starts to lag the mesh of a `Mover::Path` actor as soon as a state arrives, since the frame may have no fixed step.
pub(crate) fn begin(
    mut all_moving: ResMut<MovingActors>,
    mut actors: Query<
        (Entity, Lagged, &mut Smoother),
        (Changed<SnapshotBuffer>, Without<OutOfReach>),
    >,
    sampler: Sampler,
) {
    let tick = sampler.clock.tick();
    for (actor, lagged, mut smoother) in &mut actors {
        let lag = sampler.delays.lag(actor);
        if lag > 0.0
            && matches!(lagged.plan.mover, Mover::Path(_))
            && lagged.can_lag()
            && !all_moving.contains_key(&actor)
            && let Some((pose, teleports)) = lagged.pose(&sampler, tick, lag)
        {
            let is_fresh = smoother.is_fresh();
            if !smoother.lag() {
                continue;
            }
            match is_fresh {
                true => smoother.mesh.reset(pose),
                false => smoother.mesh.jump_to(pose),
            }
            all_moving.insert(
                actor,
                MovingActor {
                    drawn_lag: Some(lag),
                    teleports: Some(teleports),
                    ..MovingActor::new(tick)
                },
            );
        }
    }
}
