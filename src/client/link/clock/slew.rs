//! Slews a client's fixed steps towards the server's clock, by feeding them more or less time.

use std::time::Duration;

use bevy::prelude::*;

use super::{estimate::Estimate, pace::KnownPace};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::time::fixed_loop::{
    FrameTime, advance, finish_step, unscaled_delta, until_end_of,
};
use crate::core::time::world_time::{WorldTime, set_speed};
use crate::smoothing::time::Delays;

/// An error of more than this many seconds sets the clock, rather than slewing it.
const LEAP: f64 = 0.3;
/// The time constant of slewing, in seconds.
const SETTLE: f64 = 0.2;

/// How long a client takes at most to make up for a change of speed that it learnt of late.
const RECOVERY: Duration = Duration::from_millis(1500);
/// During `RECOVERY`, the share of each frame that the clock may lose. It may gain up to a whole frame.
const BRAKING: f64 = 0.6;
/// If losing time would take more seconds than this, the clock is put back instead.
const LONGEST_BRAKING: f64 = 0.7;

/// What a client knows of the server's clock.
#[derive(Resource, Debug, Default)]
pub(crate) struct ServerClock {
    pub estimate: Estimate,
    /// A recent tick of the server's, and how many it is after the epoch, so that the server's time never wraps.
    epoch: Option<(Tick, i64)>,
    /// How far ahead of the server's present to run, in seconds.
    pub lead: f64,
    /// How far ahead of the server's present the clock actually runs, in seconds.
    pub ahead: f64,
    /// The 90th percentile of one-way latency, down and up, in seconds. Cached for each sample.
    pub p90_down: f64,
    pub p90_up: f64,
    pub pace: KnownPace,
    /// Whether this client's `Time<Virtual>` was paused for the server, rather than by the game.
    has_paused: bool,
    /// Whether the game kept its own time paused on the last frame.
    was_idle: bool,
    /// The real time until which the clock is making up for a change of speed that it missed.
    pub recovering_until: Duration,
    gliding_until: Duration,
    /// The server's step, as its headers give it.
    step: Option<Duration>,
    /// The step that this client had before it took the server's.
    own_step: Option<Duration>,
}

impl ServerClock {
    /// Puts this client on the server's `step`, which has been cut to whole microseconds.
    pub fn take_step(&mut self, step: Duration, fixed: &mut Time<Fixed>) {
        // The server's times so far were counted in steps of another length.
        if self.step.replace(step).is_some_and(|old| old != step) {
            (self.estimate, self.epoch, self.pace) = default();
        }
        let is_same = |own: Duration| own.abs_diff(step) <= Duration::from_micros(2);
        if !is_same(fixed.timestep()) {
            self.own_step.get_or_insert(fixed.timestep());
            let whole_rate = Duration::from_secs_f64(step.as_secs_f64().recip().round().recip());
            fixed.set_timestep(if is_same(whole_rate) {
                whole_rate
            } else {
                step
            });
        }
    }

    /// The server's time at `tick`, in seconds since the epoch.
    pub fn seconds(&mut self, tick: Tick, step: Duration) -> f64 {
        let (recent, count) = self.epoch.get_or_insert((tick, 0));
        (*count + i64::from(tick.since(*recent))) as f64 * step.as_secs_f64()
    }
}

#[derive(Debug, PartialEq)]
enum Adjustment {
    /// Renumber the ticks.
    Leap(i32),
    /// Add this many real seconds to the frame.
    Slew(f64),
}

/// `behind` is how many of the world's seconds the clock would trail its target after this frame.
fn adjust(behind: f64, frame: f64, step: f64, speed: f64, settled: bool) -> Adjustment {
    if behind.abs() > if settled { LEAP * speed.max(1.0) } else { step } {
        return Adjustment::Leap((behind / step).round() as i32);
    }
    let behind = behind / speed;
    // Falling behind makes inputs late, so catching up is allowed to be faster.
    let most = if behind > 2.0 * step { 0.3 } else { 0.1 };
    Adjustment::Slew((behind * (frame / SETTLE).min(1.0)).clamp(-most * frame, most * frame))
}

/// Like [`adjust`] after a missed change of `speed`, with `behind` in the world's seconds.
fn recover(behind: f64, frame: f64, step: f64, speed: f64) -> Adjustment {
    let real = behind / speed;
    match (behind / step).round() as i32 {
        ticks
            if ticks < 0 && -real > BRAKING * LONGEST_BRAKING || real > RECOVERY.as_secs_f64() =>
        {
            Adjustment::Leap(ticks)
        }
        _ => Adjustment::Slew(
            (real * (frame / SETTLE * 2.0).min(1.0)).clamp(-BRAKING * frame, frame),
        ),
    }
}

/// The client's clock was set, or a pause ended, so the ticks that the client simulated may not match the server's.
#[derive(Event)]
pub(crate) struct Resynchronised;

/// Gives the fixed loop this frame's share of the server's time, or jumps the tick if it is far off.
pub(crate) fn slew(
    mut commands: Commands,
    (mut server, mut clock, mut delays): (ResMut<ServerClock>, ResMut<ActorClock>, ResMut<Delays>),
    (mut time, mut saved): (ResMut<WorldTime>, ResMut<FrameTime>),
    (mut fixed, mut frame, real): (ResMut<Time<Fixed>>, ResMut<Time<Virtual>>, Res<Time<Real>>),
) {
    let (now, step) = (real.elapsed(), fixed.timestep());
    let Some(present) = server.estimate.server_time(now) else {
        return;
    };
    clock.round_trip = server.estimate.round_trip();
    let newest = server.pace.tick;
    if let Some((recent, count)) = &mut server.epoch {
        *count += i64::from(newest.since(std::mem::replace(recent, newest)));
    }
    let next = server.pace.next_change();
    let left = |clock: &ActorClock, fixed: &Time<Fixed>| {
        next.map(|(tick, speed)| (until_end_of(tick, clock.tick, fixed), speed))
    };
    let (_, speed) = advance(
        Duration::ZERO,
        server.pace.speed(),
        left(&clock, &fixed).filter(|_| server.pace.speed() > 0.0),
    );
    if speed != time.speed {
        server.recovering_until = now + RECOVERY;
    }
    let is_idle = frame.is_paused() && !server.has_paused;
    let was_idle = std::mem::replace(&mut server.was_idle, is_idle);
    let mut delta = Duration::ZERO;
    time.speed = speed;
    if speed == 0.0 {
        clock.tick = next
            .filter(|_| server.pace.speed() > 0.0)
            .map_or(server.pace.tick, |(tick, _)| tick);
        finish_step(&mut fixed);
    } else if !is_idle {
        let (unscaled, seconds) = (unscaled_delta(&real, &frame), step.as_secs_f64());
        let change = next.map(|(tick, speed)| (server.seconds(tick + 1, step), speed));
        let (planned, _) = advance(unscaled, speed, left(&clock, &fixed));
        let ours = server.seconds(clock.tick, step) + (fixed.overstep() + planned).as_secs_f64();
        let behind = server.pace.world_at(present + server.lead, change) - ours;
        let (scale, is_settled) = (f64::from(speed.max(1.0)), server.estimate.is_settled());
        let adjustment = match is_settled && !was_idle && now < server.recovering_until {
            true => recover(behind, unscaled.as_secs_f64(), seconds, speed.into()),
            false => adjust(
                behind,
                unscaled.as_secs_f64(),
                seconds,
                speed.into(),
                is_settled,
            ),
        };
        let slewed = match adjustment {
            Adjustment::Leap(ticks) => {
                clock.tick = clock.tick + ticks;
                if is_settled && (was_idle || now < server.recovering_until) {
                    delays.shift(ticks.min(0) as f32);
                    finish_step(&mut fixed);
                    server.gliding_until = now + RECOVERY * u32::from(ticks < 0);
                    commands.trigger(Resynchronised);
                }
                unscaled
            }
            Adjustment::Slew(gain @ 0.0..) => unscaled + Duration::from_secs_f64(gain),
            Adjustment::Slew(loss) => unscaled.saturating_sub(Duration::from_secs_f64(-loss)),
        };
        (delta, time.speed) = advance(slewed, speed, left(&clock, &fixed));
        let ours = server.seconds(clock.tick, step) + (fixed.overstep() + delta).as_secs_f64();
        server.ahead =
            server.lead - (server.pace.world_at(present + server.lead, change) - ours) / scale;
    }
    time.scheduled.clear();
    time.scheduled.extend(next);
    time.is_gliding = now < server.gliding_until;
    server.has_paused = time.is_paused() && !is_idle;
    if !is_idle {
        set_speed(&mut frame, time.speed);
    }
    saved.feed(&mut frame, delta);
}

/// Undoes the server's pause, speed and step when the connection ends.
pub(crate) fn release_time(
    server: Res<ServerClock>,
    mut time: ResMut<WorldTime>,
    (mut frame, mut fixed): (ResMut<Time<Virtual>>, ResMut<Time<Fixed>>),
) {
    if let Some(step) = server.own_step {
        fixed.set_timestep(step);
    }
    if server.has_paused {
        frame.unpause();
    }
    if server.estimate.server_time(Duration::ZERO).is_some() {
        frame.set_relative_speed(1.0);
    }
    *time = default();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_errors_are_slewed_and_large_ones_leapt() {
        assert_eq!(
            adjust(0.01, 0.02, 0.02, 1.0, true),
            Adjustment::Slew(0.01 * (0.02 / SETTLE))
        );
        assert_eq!(
            adjust(-0.2, 0.02, 0.02, 1.0, true),
            Adjustment::Slew(-0.1 * 0.02)
        );
        assert_eq!(adjust(-0.2, 0.02, 0.02, 1.0, false), Adjustment::Leap(-10));
        assert_eq!(adjust(10.0, 0.02, 0.02, 1.0, true), Adjustment::Leap(500));
    }
}
