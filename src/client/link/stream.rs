//! Tracks the snapshot stream: which ticks are confirmed, and how far behind the present each `Timeline` is.
//!
//! The server sends nothing about an actor that follows the path implied by its last state. So an actor with no record
//! is known to be on that path, but only up to the confirmed tick.

use std::time::Duration;

use bevy::prelude::*;

use super::{clock::slew::ServerClock, input::pacing::INPUT_MARGIN, stats::SnapshotStats};
use crate::core::correction_settings::{InterpolateSettings, ReceiveSettings};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::time::world_time::WorldTime;
use crate::simulation::{control::LocallyControlled, rules::history::max_replay};
use crate::smoothing::time::Delays;
use crate::wire::snapshot::HEARTBEAT;

/// The longest gap to interpolate across, in send intervals. A longer curve overshoots.
const MAX_UNCERTAIN: i32 = 8;

/// The share of `INPUT_MARGIN` by which a relayed input still arrives ahead of the snapshot for its tick.
const HEAD_START: f64 = 0.8;

/// `Easing::GAINING` applies while `ServerClock::ahead` is at least this many ticks below `ServerClock::lead`.
const SHORT_OF_LEAD: f32 = 0.25;

/// The newest snapshot is stale if it is this much older than the time of its arrival suggests.
const STALE: Duration = Duration::from_millis(250);

/// What the client knows about the snapshot stream as a whole.
#[derive(Resource, Debug, Default)]
pub(crate) struct SnapshotStream {
    /// The number of ticks between the server's send ticks.
    pub interval: u8,
    /// How far an actor may leave its implied path before the server sends it, in metres.
    pub tolerance: f32,
    /// The newest tick at which an actor with no record is known to be on its implied path.
    pub confirmed: Option<Tick>,
    /// When the newest snapshot arrived, and whether it was empty.
    pub heard: Option<(Duration, bool)>,
    /// Whether the snapshot before the newest was empty.
    pub was_quiet: bool,
    /// The tick of the newest snapshot.
    pub newest: Tick,
    /// How many ticks may pass after the newest snapshot before the next is overdue.
    silence: i32,
}

impl SnapshotStream {
    /// Whether `tick` is within the expected gap after the newest snapshot, so that an actor with
    /// no record can be assumed to be on its implied path.
    pub fn covers(&self, tick: Tick) -> bool {
        tick.since(self.newest) <= self.silence
    }

    /// For how many ticks the actors in a new snapshot may have been off their implied paths. That
    /// is one send interval, unless a snapshot was lost and this one may be resending its changes.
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

/// Updates each `Timeline`'s delay in `Delays`, and halts extrapolation when snapshots are overdue.
pub(crate) fn advance(
    (mut stream, mut delays): (ResMut<SnapshotStream>, ResMut<Delays>),
    (server, mut clock, stats): (Res<ServerClock>, ResMut<ActorClock>, Res<SnapshotStats>),
    (interpolate, receive): (Res<InterpolateSettings>, Res<ReceiveSettings>),
    (fixed, real, time): (Res<Time<Fixed>>, Res<Time<Real>>, Res<WorldTime>),
    controlled: Query<(), With<LocallyControlled>>,
) {
    let (step, settled) = (fixed.timestep(), server.estimate.is_settled());
    let ticks = |seconds: f64| (seconds / time.hurried(step).as_secs_f64()) as f32;
    let easing = match ticks(server.lead - server.ahead) {
        _ if real.elapsed() < server.recovering_until => Easing::RECOVERING,
        SHORT_OF_LEAD.. => Easing::GAINING,
        _ => Easing::STEADY,
    };
    let eased = |delay, aim, easing: Easing| {
        if settled {
            easing.step(delay, aim)
        } else {
            aim
        }
    };
    let arrival = ticks(server.ahead + clock.round_trip().as_secs_f64() / 2.0);
    // A steered body cannot follow a quick change.
    delays.arrival = eased(delays.arrival, arrival, Easing::STEADY);
    // Interpolation needs the next state buffered in time, and on a lossy link the one after too.
    let intervals = 1.0 + ((stats.loss - 0.05) * 20.0).clamp(0.0, 2.0);
    let buffer = f32::from(stream.interval) * intervals - 1.0;
    let needed =
        ticks(server.ahead + server.p90_down + interpolate.extra_delay.as_secs_f64()) + buffer;
    delays.interpolation = eased(delays.interpolation, needed, easing);

    // A client that controls nothing runs at the server's present, and draws everything there.
    let wanted_lag = match !controlled.is_empty() {
        true => (ticks(server.ahead + server.p90_down) - 1.0)
            .min(max_replay(step) as f32 - 2.0)
            .max(0.0),
        false => 0.0,
    };
    delays.max_lag = match eased(delays.max_lag, wanted_lag, easing) {
        ..0.01 if wanted_lag == 0.0 => 0.0,
        eased => eased,
    };
    delays.max_player_lag =
        (delays.max_lag - ticks(INPUT_MARGIN.as_secs_f64() * HEAD_START)).max(0.0);
    clock.interval = stream.interval;
    let Some((heard, empty)) = stream.heard else {
        return;
    };
    // Allow for one lost heartbeat, or for the loss of the empty snapshot that follows a lone
    // record. Neither should halt extrapolation.
    let interval = step * stream.interval.into();
    let expected = match (empty, stream.was_quiet) {
        (true, _) => HEARTBEAT * 2,
        (false, true) => interval + HEARTBEAT,
        (false, false) => interval,
    };
    stream.silence = ticks(expected.as_secs_f64()) as i32 + i32::from(stream.interval);
    let patience = expected + receive.max_extrapolation;
    let overdue = real.elapsed() > heard + patience;
    let stalled = if overdue { delays.stalled + 1.0 } else { 0.0 };
    // A snapshot that has only just been read may be old: a socket keeps its oldest datagrams while a client is frozen.
    let age = clock.tick().since(stream.newest) as f32 - delays.arrival;
    let excess = age - ticks(patience.as_secs_f64());
    let is_stale = excess > stalled + ticks(STALE.as_secs_f64());
    delays.stalled = if is_stale { excess } else { stalled };
}

/// How a delay follows its aim on each step, so that the change in playback speed is not visible.
#[derive(Clone, Copy)]
struct Easing {
    /// The share of the way to the aim.
    share: f32,
    /// The most ticks by which the delay grows.
    most_growth: f32,
}

impl Easing {
    const STEADY: Self = Self::new(0.03, 0.15);
    /// While a new player's clock runs fast to gain its lead. A delay that grew more slowly would draw actors ahead of
    /// the states that have arrived. This growth cancels the clock's fastest slew, of 30%.
    const GAINING: Self = Self::new(0.3, 0.3 / 1.3);
    /// While the clock makes up for a change of speed, at up to twice its normal rate.
    const RECOVERING: Self = Self::new(0.3, 0.6);

    const fn new(share: f32, most_growth: f32) -> Self {
        Self { share, most_growth }
    }

    fn step(self, delay: f32, aim: f32) -> f32 {
        delay + ((aim - delay) * self.share).clamp(-Self::STEADY.most_growth, self.most_growth)
    }
}
