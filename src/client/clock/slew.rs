//! Slews a client's fixed steps towards the server's clock, by feeding them more or less time.

use std::time::Duration;

use bevy::prelude::*;

use super::estimate::Estimate;
use crate::core::clock::{ActorClock, Tick};

/// An error of more than this many seconds sets the clock, rather than slewing it.
const LEAP: f64 = 0.3;
/// The time constant of slewing, in seconds.
const SETTLE: f64 = 0.2;

/// What a client knows of the server's clock.
#[derive(Resource, Debug, Default)]
pub(crate) struct ServerClock {
    pub estimate: Estimate,
    /// The tick from which the server's time is counted, so that it never wraps.
    epoch: Option<Tick>,
    /// How far ahead of the server's present to run, in seconds.
    pub lead: f64,
    /// How far ahead of the server's present the clock actually runs, in seconds.
    pub ahead: f64,
    /// The 90th percentile of one-way latency, down and up, in seconds. Cached for each sample.
    pub p90_down: f64,
    pub p90_up: f64,
    /// The frame's true `Time<Virtual>`, while a shortened copy replaces it to slow the clock.
    withheld: Option<Time<Virtual>>,
}

impl ServerClock {
    /// The server's time at `tick`, in seconds since the epoch.
    pub fn seconds(&mut self, tick: Tick, step: Duration) -> f64 {
        f64::from(tick.since(*self.epoch.get_or_insert(tick))) * step.as_secs_f64()
    }
}

#[derive(Debug, PartialEq)]
enum Adjustment {
    /// Renumber the ticks.
    Leap(i32),
    /// Add this many seconds to the frame.
    Slew(f64),
}

/// `behind` is how many seconds the clock would trail its target after this frame.
fn adjust(behind: f64, frame: f64, step: f64, settled: bool) -> Adjustment {
    if behind.abs() > if settled { LEAP } else { step } {
        return Adjustment::Leap((behind / step).round() as i32);
    }
    // Falling behind makes inputs late, so catching up is allowed to be faster.
    let most = if behind > 2.0 * step { 0.3 } else { 0.1 };
    Adjustment::Slew((behind * (frame / SETTLE).min(1.0)).clamp(-most * frame, most * frame))
}

/// Adjusts the time that this frame gives the fixed loop, or jumps the tick if it is far off.
pub(crate) fn slew(
    mut server: ResMut<ServerClock>,
    mut clock: ResMut<ActorClock>,
    mut fixed: ResMut<Time<Fixed>>,
    mut frame: ResMut<Time<Virtual>>,
    real: Res<Time<Real>>,
) {
    let Some(present) = server.estimate.server_time(real.elapsed()) else {
        return;
    };
    let step = fixed.timestep();
    let ours = server.seconds(clock.tick, step) + (fixed.overstep() + frame.delta()).as_secs_f64();
    let behind = present + server.lead - ours;
    let gained = match adjust(
        behind,
        frame.delta_secs_f64(),
        step.as_secs_f64(),
        server.estimate.is_settled(),
    ) {
        Adjustment::Leap(ticks) => {
            clock.tick = clock.tick + ticks;
            f64::from(ticks) * step.as_secs_f64()
        }
        Adjustment::Slew(seconds) => {
            let amount = Duration::from_secs_f64(seconds.abs());
            if seconds >= 0.0 {
                fixed.accumulate_overstep(amount);
            } else {
                // The overstep may be zero and cannot go negative, so shorten the frame that feeds
                // it.
                server.withheld = Some(*frame);
                let shorter = frame.delta().saturating_sub(amount);
                frame.advance_by(shorter);
            }
            seconds
        }
    };
    server.ahead = ours + gained - present;
    clock.round_trip = server.estimate.round_trip();
}

/// Restores the frame's true time, before any game system can see the shortened copy.
pub(crate) fn restore_frame(mut server: ResMut<ServerClock>, mut frame: ResMut<Time<Virtual>>) {
    if let Some(real) = server.withheld.take() {
        *frame = real;
    }
}

/// Restores `Time` too, since Bevy copies the virtual time into it when the fixed loop ends.
pub(crate) fn restore_generic(frame: Res<Time<Virtual>>, mut time: ResMut<Time>) {
    *time = frame.as_generic();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_errors_are_slewed_and_large_ones_leapt() {
        assert_eq!(
            adjust(0.01, 0.02, 0.02, true),
            Adjustment::Slew(0.01 * (0.02 / SETTLE))
        );
        assert_eq!(
            adjust(-0.2, 0.02, 0.02, true),
            Adjustment::Slew(-0.1 * 0.02)
        );
        assert_eq!(adjust(-0.2, 0.02, 0.02, false), Adjustment::Leap(-10));
        assert_eq!(adjust(10.0, 0.02, 0.02, true), Adjustment::Leap(500));
    }
}
