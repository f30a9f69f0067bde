//! Estimates the velocity of an actor that the game moves, on each step or on each frame.

use std::time::Duration;

use bevy::prelude::*;

use super::{pose::turn_between, state::RigidBodyState};

/// Derives velocities from successive poses.
#[derive(Debug, Default)]
pub(crate) struct VelocityEstimator {
    /// The actor's transform when it was last sampled.
    shown: Isometry3d,
    state: RigidBodyState,
    /// The time of `state`. `None` before the first sample, and after a teleport.
    at: Option<Duration>,
    /// The latest measured speed and turn rate, even if they were rejected as a jump.
    rates: [f32; 2],
    moves_between_steps: bool,
}

impl VelocityEstimator {
    /// Treats the next pose as a teleport, so that no velocity is derived from it.
    pub fn forget_pose(&mut self) {
        self.at = None;
    }

    pub fn shift(&mut self, by: Vec3) {
        self.shown.translation += Vec3A::from(by);
        self.state.position += by;
    }

    /// Returns the state at this tick. `shown` is the pose of the actor's transform, and `stepped`
    /// that of its body, which may trail it by a step.
    pub fn after_step(
        &mut self,
        shown: Isometry3d,
        stepped: Isometry3d,
        now: Duration,
    ) -> RigidBodyState {
        if let Some(at) = self
            .at
            .filter(|_| self.moves_between_steps && shown == self.shown)
        {
            return self
                .state
                .ahead((now.as_secs_f64() - at.as_secs_f64()) as f32);
        }
        (self.shown, self.moves_between_steps) = (shown, false);
        self.measure(stepped, now);
        RigidBodyState {
            asleep: self.state.asleep && shown.translation.abs_diff_eq(stepped.translation, 1e-4),
            ..self.state
        }
    }

    /// Samples movement that the game made outside the fixed steps.
    pub fn after_frame(&mut self, shown: Isometry3d, now: Duration) {
        let moved = shown != self.shown;
        if moved || self.moves_between_steps && self.at != Some(now) {
            self.measure(shown, now);
            (self.shown, self.moves_between_steps) = (shown, moved);
        }
    }

    fn measure(&mut self, pose: Isometry3d, now: Duration) {
        let seconds = self
            .at
            .replace(now)
            .map_or(0.0, |at| now.saturating_sub(at).as_secs_f32());
        let shift = Vec3::from(pose.translation) - self.state.position;
        let turn = turn_between(self.state.rotation, pose.rotation);
        let unmoved = pose == self.state.pose();
        (self.state.position, self.state.rotation) = (pose.translation.into(), pose.rotation);
        if seconds > 0.0 {
            self.state.linear_velocity = if_sustained(shift / seconds, &mut self.rates[0]);
            self.state.angular_velocity = if_sustained(turn / seconds, &mut self.rates[1]);
            if unmoved {
                self.state = RigidBodyState::still(pose);
            }
        }
        self.state.asleep = unmoved
            && self.state.linear_velocity == Vec3::ZERO
            && self.state.angular_velocity == Vec3::ZERO;
    }
}

/// Returns `rate`, or zero if it is much higher than the previous one. Clients would extrapolate a
/// one-off jump if it were sent as a velocity.
fn if_sustained(rate: Vec3, before: &mut f32) -> Vec3 {
    let plausible = rate.length() <= *before * 3.0 + 1.0;
    *before = if rate.is_finite() { rate.length() } else { 0.0 };
    if plausible { rate } else { Vec3::ZERO }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f32) -> Isometry3d {
        Isometry3d::from_translation(Vec3::X * x)
    }

    fn millis(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    #[test]
    fn a_single_leap_is_no_velocity() {
        let mut estimator = VelocityEstimator::default();
        let speeds = [(0.0, 0), (5.0, 100), (5.0, 200), (6.0, 300), (7.0, 400)].map(|(x, time)| {
            estimator
                .after_step(at(x), at(x), millis(time))
                .linear_velocity
                .x
                .round()
        });
        assert_eq!(speeds, [0.0, 0.0, 0.0, 0.0, 10.0]);
    }

    #[test]
    fn what_moves_on_each_frame_is_carried_on_to_the_tick() {
        let mut estimator = VelocityEstimator::default();
        for frame in 1..=3 {
            estimator.after_frame(at(frame as f32), millis(frame * 100));
        }
        let state = estimator.after_step(at(3.0), at(2.0), millis(350));
        assert!(
            (state.position.x - 3.5).abs() < 1e-4 && (state.linear_velocity.x - 10.0).abs() < 1e-3
        );
    }
}
