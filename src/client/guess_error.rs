//! The recent prediction error of one actor with rules.

use crate::core::time::clock::Tick;

/// Corrections within about this many seconds count as one burst, caused by one change of input, and add up.
const BURST: f32 = 0.12;
/// The time constant with which the position error decays, in seconds. Players change keys more often than this.
const MEMORY: f32 = 3.0;
/// Each correction raises the position error by this share of the way to the burst's total, so that one bump counts for
/// less than constant swerving.
const RISE: f32 = 0.3;
/// The time constant with which the rotation error decays, in seconds. It covers the longest delay of
/// `Timeline::Interpolation`.
const TURN_MEMORY: f32 = 0.4;

/// Each figure decays exponentially from the tick of the latest correction. `step` is the fixed step in seconds.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct GuessError {
    at: Tick,
    burst: f32,
    distance: f32,
    turn: f32,
}

impl GuessError {
    /// The recent error in the predicted position, in metres.
    pub fn distance(self, now: Tick, step: f32) -> f32 {
        self.decayed(now, step).distance
    }

    /// The recent error in the predicted rotation, in radians.
    pub fn turn(self, now: Tick, step: f32) -> f32 {
        self.decayed(now, step).turn
    }

    /// Notes that a replay moved the actor's present position by this many `metres`.
    pub fn on_moved(&mut self, metres: f32, now: Tick, step: f32) {
        *self = self.decayed(now, step);
        self.burst += metres;
        self.distance += RISE * (self.burst - self.distance).max(0.0);
    }

    /// Notes that a received rotation is this many `radians` from the client's prediction for that tick.
    pub fn on_turned(&mut self, radians: f32, now: Tick, step: f32) {
        *self = self.decayed(now, step);
        self.turn += radians;
    }

    fn decayed(self, now: Tick, step: f32) -> Self {
        let kept =
            |seconds: f32| (-(now.since(self.at).unsigned_abs() as f32) * step / seconds).exp();
        Self {
            at: now,
            burst: self.burst * kept(BURST),
            distance: self.distance * kept(MEMORY),
            turn: self.turn * kept(TURN_MEMORY),
        }
    }
}
