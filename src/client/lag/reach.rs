//! The most lag that an actor can have, and still catch up before it touches the player or another actor.

use bevy::prelude::*;

use crate::physics::queries::nearby::MovingBounds;

/// The most that an actor's playback speeds up or slows down, as a share, while its lag changes.
const RATE: f32 = 0.2;
/// The higher limit on playback speed for an actor that touches another before it has caught up.
const RATE_IN_CONTACT: f32 = 0.6;
/// Within this many metres of the player, nothing has any lag.
const REACH: f32 = 1.0;
/// An actor regains lag only this many metres from the player, so that its speed does not waver.
pub(super) const LEAVE: f32 = 3.0;
/// The closing speed allowed for unpredictable movement between a player and another actor, in metres a second.
const PLAYER_SWERVE: f32 = 2.5;
/// The closing speed allowed for unpredictable movement between any two actors, in metres a second.
const SWERVE: f32 = 1.0;
/// Bounds within this many metres of each other touch.
pub(super) const TOUCH: f32 = 0.1;

/// One actor's position and velocity relative to another's.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Approach {
    /// The shortest vector between their bounding boxes.
    gap: Vec3,
    velocity: Vec3,
}

impl Approach {
    pub fn between(from: &MovingBounds, to: &MovingBounds) -> Self {
        let ahead = (to.bounds.min - from.bounds.max).max(Vec3A::ZERO);
        let behind = (to.bounds.max - from.bounds.min).min(Vec3A::ZERO);
        Self {
            gap: (ahead + behind).into(),
            velocity: to.velocity - from.velocity,
        }
    }

    pub fn touches(self) -> bool {
        self.gap.length_squared() <= TOUCH * TOUCH
    }

    /// The seconds until the two actors could be within `margin` metres, if they may also close at the speed `swerve`.
    fn seconds_until(self, margin: f32, swerve: f32) -> f32 {
        // The first root of |gap + velocity t| = margin + swerve t.
        let outside = self.gap.length_squared() - margin * margin;
        let closing = margin * swerve - self.gap.dot(self.velocity);
        let passing = self.velocity.length_squared() - swerve * swerve;
        let divisor = closing + (closing * closing - passing * outside).sqrt();
        match outside {
            ..=0.0 => 0.0,
            _ if divisor > 0.0 => outside / divisor,
            _ => f32::INFINITY,
        }
    }

    /// By how many ticks of `step` seconds the lags of two actors may differ.
    pub fn slack(self, step: f32) -> f32 {
        RATE * self.seconds_until(TOUCH, SWERVE) / step
    }

    /// Whether two actors could touch within `ticks`, given their [`slack`](Self::slack).
    pub fn is_within(slack: f32, ticks: f32) -> bool {
        slack <= RATE * ticks
    }

    /// The lag that an actor with this approach to the player should have, given its current `lag`.
    pub fn lag_for_player(self, lag: f32, up: Vec3, step: f32) -> f32 {
        // A thrown body's velocity does not point at where it will land, so its horizontal part is tested too.
        let level = Self {
            velocity: self.velocity.reject_from_normalized(up),
            ..self
        };
        let most = |margin| {
            let [direct, level] = [self, level].map(|way| way.seconds_until(margin, PLAYER_SWERVE));
            RATE * direct.min(level) / step
        };
        lag.max(most(LEAVE)).min(most(REACH))
    }
}

/// How many metres of trailing the true position are as bad as one metre of prediction error, which shows as a jerk.
/// With this, a car that swerves at 14 m/s stays within 5 cm of its path.
const GUESS_WEIGHT: f32 = 15.0;
/// Prediction that would remove less than this share of the lag is not used, so that slow actors keep a steady lag.
const LEAST_SAVING: f32 = 0.25;

/// The share of its lag that an actor with rules should replace with prediction.
///
/// At its full lag the actor trails its true position by `late` metres, and with no lag it is mispredicted by `error`
/// metres. The trailing falls linearly with the share, and the error grows with its square. The share minimizes their
/// weighted sum.
pub(super) fn guessed_share(late: f32, error: f32) -> f32 {
    let best = late / (2.0 * GUESS_WEIGHT * error).max(f32::MIN_POSITIVE);
    ((best - LEAST_SAVING) / (1.0 - LEAST_SAVING)).clamp(0.0, 1.0)
}

/// How far around an actor to look for others whose lag it limits, in metres.
pub(super) fn search_margin(velocity: Vec3) -> f32 {
    0.5 + (velocity.length() * 0.3).min(10.0)
}

/// Moves a moving actor's lag one step towards `aim`, more slowly as it gets close.
pub(super) fn step_towards(lag: f32, aim: f32) -> f32 {
    let most = ((aim - lag).abs() * 0.2).clamp(0.02, RATE);
    aim.clamp(lag - most, lag + most)
}

/// The least lag that a moving actor can have one step after it had `lag`.
pub(super) fn least_after(lag: f32, approach: Approach) -> f32 {
    lag - if approach.touches() {
        RATE_IN_CONTACT
    } else {
        RATE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(gap: Vec3, velocity: Vec3) -> f32 {
        Approach { gap, velocity }.seconds_until(1.0, 3.0)
    }

    #[test]
    fn time_to_touch_counts_speed_and_swerve() {
        assert_eq!(seconds(Vec3::X * 0.5, Vec3::X * 50.0), 0.0);
        assert!((seconds(Vec3::X * 10.0, Vec3::ZERO) - 3.0).abs() < 1e-4);
        assert!((seconds(Vec3::X * 10.0, Vec3::X * -6.0) - 1.0).abs() < 1e-4);
    }

    #[test]
    fn what_leaves_or_passes_wide_never_touches() {
        assert_eq!(seconds(Vec3::X * 10.0, Vec3::X * 6.0), f32::INFINITY);
        assert_eq!(
            seconds(Vec3::new(10.0, 0.0, 10.0), Vec3::X * -20.0),
            f32::INFINITY
        );
    }
}
