//! What a client knows of the stream of snapshots: up to when silence can be trusted, and how far
//! behind each correction must draw.

use std::{fmt::Debug, time::Duration};

use bevy::prelude::*;

use super::{clock::slew::ServerClock, stats::SnapshotStats};
use crate::core::{
    clock::{ActorClock, Tick},
    correction_settings::{InterpolateSettings, ReceiveSettings},
};
use crate::presentation::time::Delays;
use crate::wire::snapshot::HEARTBEAT;

/// In rounds. A curve over any longer a gap swings wide.
const MAX_UNCERTAIN: i32 = 8;

#[derive(Resource, Debug, Default)]
pub(crate) struct Timeline {
    /// The ticks between the server's rounds.
    pub interval: u8,
    /// How far the server lets an actor leave its path unannounced, in metres.
    pub tolerance: f32,
    /// The newest tick at which silence about an actor is known to mean that it is on its path.
    pub confirmed: Option<Tick>,
    /// When the newest snapshot arrived, and whether it was empty.
    pub heard: Option<(Duration, bool)>,
    /// Whether the one before it was empty.
    pub was_quiet: bool,
    /// The tick of that snapshot.
    pub newest: Tick,
    /// How many ticks of silence may follow it.
    silence: i32,
}

impl Timeline {
    /// Whether the server would by now have said so, had an actor left its path before that tick.
    pub fn covers(&self, tick: Tick) -> bool {
        tick.since(self.newest) <= self.silence
    }

    /// For how many ticks the actors in a new snapshot may have been off their paths: one round,
    /// unless a snapshot has gone missing, whose news this one may be repeating.
    pub fn uncertain_ticks(&self, tick: Tick, interval: u8, is_next: bool) -> i32 {
        let interval = i32::from(interval.max(1));
        match self.confirmed {
            Some(confirmed) if !is_next || confirmed != self.newest => tick
                .since(confirmed)
                .clamp(interval, interval * MAX_UNCERTAIN),
            _ => interval,
        }
    }
}

pub(crate) fn advance(
    (mut timeline, mut delays): (ResMut<Timeline>, ResMut<Delays>),
    (server, mut clock, stats): (Res<ServerClock>, ResMut<ActorClock>, Res<SnapshotStats>),
    (interpolate, receive): (Res<InterpolateSettings>, Res<ReceiveSettings>),
    (fixed, real): (Res<Time<Fixed>>, Res<Time<Real>>),
) {
    let (step, settled) = (fixed.timestep(), server.estimate.is_settled());
    let ticks = |seconds: f64| (seconds / step.as_secs_f64()) as f32;
    let arrival = ticks(server.ahead + clock.round_trip().as_secs_f64() / 2.0);
    delays.arrival = eased(delays.arrival, arrival, settled);
    // The next state must be in hand before it is needed, and on a lossy link the one after.
    let intervals = 1.0 + ((stats.loss - 0.05) * 20.0).clamp(0.0, 2.0);
    let buffer = f32::from(timeline.interval) * intervals - 1.0;
    let needed =
        ticks(server.ahead + server.slow_down + interpolate.extra_delay.as_secs_f64()) + buffer;
    delays.interpolation = eased(delays.interpolation, needed, settled);

    clock.interval = timeline.interval;
    let Some((heard, empty)) = timeline.heard else {
        return;
    };
    // One lost heartbeat must not halt everything, and nor must the loss of the empty snapshot that
    // follows a lone record.
    let interval = step * timeline.interval.into();
    let expected = match (empty, timeline.was_quiet) {
        (true, _) => HEARTBEAT * 2,
        (false, true) => interval + HEARTBEAT,
        (false, false) => interval,
    };
    timeline.silence = ticks(expected.as_secs_f64()) as i32 + i32::from(timeline.interval);
    let overdue = real.elapsed() > heard + expected + receive.max_extrapolation;
    delays.starved = if overdue { delays.starved + 1.0 } else { 0.0 };
}

/// Moves a delay towards its aim, so gently that the change of speed does not show.
fn eased(delay: f32, aim: f32, settled: bool) -> f32 {
    if settled {
        delay + ((aim - delay) * 0.03).clamp(-0.15, 0.15)
    } else {
        aim
    }
}
