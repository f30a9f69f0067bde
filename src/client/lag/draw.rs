//! Feeds the smoother of each actor that is drawn with a lag.

use bevy::{ecs::query::QueryData, prelude::*};

use super::choose::{Mover, Movers};
use crate::actor::{dirty::DirtyActors, smoother::Smoother, ties::attachment::Attachment};
use crate::client::{
    correct::rest_rule::is_in_place,
    history::History,
    proxy_state::{MovedBy, ProxyState},
    sampler::Frames,
    snapshot_buffer::SnapshotBuffer,
};
use crate::core::{
    correction::{Correction, CorrectionReason},
    time::clock::{Tick, TickTime},
};
use crate::simulation::rules::history::StepHistory;
use crate::smoothing::time::DrawnBy;

#[derive(QueryData)]
pub(crate) struct Lagged {
    by: &'static DrawnBy,
    buffer: &'static SnapshotBuffer,
    proxy: &'static ProxyState,
    history: &'static History,
    steps: Option<&'static StepHistory>,
    is_attached: Has<Attachment>,
}

impl LaggedItem<'_, '_> {
    fn can_lag(&self) -> bool {
        self.by.0 == Some(Correction::Auto) && !self.is_attached && self.proxy.teleports.is_some()
    }

    /// The pose to draw after the step of `tick`, and its teleport count.
    fn pose(&self, frames: &Frames, tick: Tick, lag: f32) -> Option<(Isometry3d, u8)> {
        let place = |frame| frames.drawn(frame, tick);
        if let MovedBy::Path(_) = self.proxy.moved_by {
            let moment = TickTime::before(tick, lag + frames.delays.stalled);
            let (state, source) = frames.sample_lagged(self.buffer, moment);
            let state = match source.meta.frame {
                Some(_) => state.out_of(&place(frames.ridden(&source.meta)?)?),
                None => state,
            };
            return Some((state.pose(), source.meta.teleports));
        }
        let moment = TickTime::before(tick, lag);
        let [source, next] = [0, 1].map(|ticks| self.buffer.until(moment.tick + ticks));
        // The rest rule moves a body at the present, which its history would show late.
        let rests = source.asleep
            && source.meta.frame.is_none()
            && source.tick == self.buffer.newest().tick
            && self.proxy.rest.disturbed.is_none();
        let teleports = source.meta.teleports;
        if rests
            && self
                .history
                .at(tick - 1, frames)
                .is_none_or(|now| is_in_place(&now, &source.unpack(frames.origin.0)))
        {
            return Some((self.history.at(tick, frames)?.pose(), teleports));
        }
        let from = self.history.on_frame_at(moment.tick, place)?;
        if moment.fraction == 0.0 || next.meta.teleports != teleports {
            return Some((from.pose(), teleports));
        }
        let to = self.history.on_frame_at(moment.tick + 1, place)?;
        Some((from.towards(&to, moment.fraction).pose(), teleports))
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
        frames: &Frames,
        smoother: &mut Smoother,
        mover: &mut Mover,
        lag: f32,
        step: u64,
    ) -> Option<()> {
        let (tick, lag_before) = (
            frames.clock.tick(),
            mover.drawn_lag.or(mover.lag_before).unwrap_or(lag),
        );
        let (before, teleports_before) = self.pose(frames, tick - 1, lag_before)?;
        let (pose, teleports) = self.pose(frames, tick, lag)?;
        let reason = smoother
            .corrected
            .map(|(reason, ..)| reason)
            .filter(|reason| !reason.is_snap());
        let is_fresh = smoother.lagged.is_none() && smoother.is_fresh();
        let lagged = smoother.lag()?;
        let had = mover
            .teleports
            .replace(teleports)
            .unwrap_or(teleports_before);
        if had != teleports {
            lagged.teleport(pose, None);
        } else if is_fresh {
            lagged.teleport(before, None);
            lagged.corrected = None;
        } else {
            lagged.correct_to(before, reason.unwrap_or(CorrectionReason::NewPath));
        }
        lagged.record_step(pose, None, step);
        if self.proxy.moved_by == MovedBy::Character {
            lagged.ease_stair(self.stairs(
                TickTime::before(tick - 1, lag_before),
                TickTime::before(tick, lag),
            ));
            lagged.ease_tilt();
        }
        Some(())
    }
}

/// Gives each mover's smoother its lagged pose, and drops the movers that have come to rest.
pub(crate) fn record_step(
    mut movers: ResMut<Movers>,
    mut actors: Query<(Lagged, &mut Smoother)>,
    mut commands: Commands,
    (frames, dirty): (Frames, Res<DirtyActors>),
) {
    let tick = frames.clock.tick();
    movers.retain(|&actor, mover| {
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
        let lag = frames.delays.lag(actor);
        let moves =
            (0.0..frames.delays.max_lag + 3.0).contains(&(tick.since(mover.moved_at) as f32));
        let has_lag = lag > 0.0 || mover.lag_before.is_some_and(|lag| lag > 0.0);
        if !lagged.can_lag() && smoother.lagged.is_some() {
            smoother.shown().fade_slowly();
        }
        let is_drawn = lagged.can_lag()
            && moves
            && has_lag
            && lagged
                .advance(&frames, &mut smoother, mover, lag, dirty.step)
                .is_some();
        if !is_drawn {
            smoother.stop_lagging();
            mover.teleports = None;
        }
        mover.drawn_lag = Some(lag);
        moves && lagged.can_lag()
    });
}

/// Holds a plain actor's mesh back as its first state arrives, since the frame may have no step.
pub(crate) fn begin(
    mut movers: ResMut<Movers>,
    mut actors: Query<(Entity, Lagged, &mut Smoother), Changed<SnapshotBuffer>>,
    frames: Frames,
) {
    let tick = frames.clock.tick();
    for (actor, lagged, mut smoother) in &mut actors {
        let lag = frames.delays.lag(actor);
        if lag > 0.0
            && matches!(lagged.proxy.moved_by, MovedBy::Path(_))
            && lagged.can_lag()
            && !movers.contains_key(&actor)
            && let Some((pose, teleports)) = lagged.pose(&frames, tick, lag)
        {
            let is_fresh = smoother.is_fresh();
            let Some(shown) = smoother.lag() else {
                continue;
            };
            match is_fresh {
                true => shown.teleport(pose, None),
                false => shown.jump_to(pose),
            }
            shown.corrected = None;
            movers.insert(
                actor,
                Mover {
                    moved_at: tick,
                    lag_before: None,
                    drawn_lag: Some(lag),
                    teleports: Some(teleports),
                },
            );
        }
    }
}
