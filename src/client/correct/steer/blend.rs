//! One step of steering a body to its target, as Unreal does by default.

use std::time::Duration;

use crate::actor::target::Progress;
use crate::core::motion::pose::{turn_between, turned};
use crate::core::motion::state::RigidBodyState;
use crate::core::{correction::CorrectionReason, correction_settings::SteerSettings};

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Steering {
    /// The body is close enough to need no correction.
    Restored,
    /// Set the body to the aim at once.
    Snap(CorrectionReason),
    /// Set the body to this state, as part of its ordinary motion.
    Blend(RigidBodyState),
}

impl SteerSettings {
    /// The settings for a jointed body. Setting its pose would violate its joints, so the same pull
    /// is applied through its velocities, which the solver constrains.
    pub(crate) fn for_jointed(&self, step: Duration) -> Self {
        let as_gain = |lerp: f32| lerp / step.as_secs_f32().powi(2) / 4.0;
        Self {
            linear_gain: self.linear_gain
                + as_gain(self.position_lerp).max(as_gain(self.angle_lerp)),
            angular_gain: self.angular_gain + as_gain(self.angle_lerp),
            position_lerp: 0.0,
            angle_lerp: 0.0,
            ..*self
        }
    }

    /// The state to steer towards: the target, extrapolated by a share of the one-way latency.
    pub(crate) fn aim(&self, target: &RigidBodyState, one_way: Duration) -> RigidBodyState {
        target.ahead(self.lead(one_way))
    }

    /// How many seconds ahead of its target a body is aimed.
    pub(crate) fn lead(&self, one_way: Duration) -> f32 {
        one_way.min(self.ping_limit).as_secs_f32() * self.ping_extrapolation
    }

    /// Decides this step's correction, and tracks in `progress` whether the body is stuck.
    pub(crate) fn steer(
        &self,
        body: &RigidBodyState,
        aim: &RigidBodyState,
        progress: &mut Progress,
        step: Duration,
    ) -> Steering {
        // Velocities act on the centre of mass, so that is what is steered.
        let centre = aim.centre;
        let (body, aim) = (body.centred(centre), aim.centred(centre));
        let (gap, turn) = (
            aim.position - body.position,
            turn_between(body.rotation, aim.rotation),
        );
        let before = std::mem::replace(
            progress,
            Progress {
                position: body.position,
                aim: aim.position,
                stuck: Duration::ZERO,
            },
        );
        if gap.length() * self.error_per_metre + turn.length() * self.error_per_radian
            < self.max_restored_error
        {
            return Steering::Restored;
        }

        let earlier = before.aim - before.position;
        let gained = (body.position - before.position).dot(earlier.normalize_or_zero());
        let stuck = match gained < self.stuck_progress && gap.dot(earlier) > self.stuck_similarity {
            true => before.stuck + step,
            false => before.stuck.saturating_sub(step),
        };
        let reasons = [
            (self.always_snap, CorrectionReason::AlwaysSnap),
            (gap.length() > self.snap_distance, CorrectionReason::TooFar),
            (stuck > self.stuck_seconds, CorrectionReason::Stuck),
        ];
        if let Some((_, reason)) = reasons.into_iter().find(|&(holds, _)| holds) {
            return Steering::Snap(reason);
        }

        progress.stuck = stuck;
        let dt = step.as_secs_f32();
        Steering::Blend(
            RigidBodyState {
                position: body.position + gap * self.position_lerp,
                rotation: turned(body.rotation, turn * self.angle_lerp),
                linear_velocity: aim.linear_velocity + gap * self.linear_gain * dt,
                angular_velocity: aim.angular_velocity + turn * self.angular_gain * dt,
                asleep: false,
                ..body
            }
            .uncentred(centre),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bevy::math::Quat;
    use bevy::math::Vec3;
    use bevy::prelude::*;

    const STEP: Duration = Duration::from_millis(20);

    fn at(x: f32, yaw: f32) -> RigidBodyState {
        RigidBodyState {
            position: Vec3::X * x,
            rotation: Quat::from_rotation_y(yaw),
            ..default()
        }
    }

    fn first_step(settings: SteerSettings, aim: RigidBodyState) -> Steering {
        settings.steer(&at(0.0, 0.0), &aim, &mut Progress::at(aim.position), STEP)
    }

    #[test]
    fn the_aim_leads_by_a_tenth_of_the_limited_ping() {
        let target = RigidBodyState {
            linear_velocity: Vec3::X * 10.0,
            angular_velocity: Vec3::Y * 2.0,
            ..at(1.0, 0.0)
        };
        for (ping, x, yaw) in [(50, 1.05, 0.01), (400, 1.1, 0.02)] {
            let aim = SteerSettings::default().aim(&target, Duration::from_millis(ping));
            assert!((aim.position.x - x).abs() < 1e-6);
            assert!(aim.rotation.abs_diff_eq(Quat::from_rotation_y(yaw), 1e-6));
        }
    }

    #[test]
    fn a_centimetre_or_a_degree_in_all_is_the_edge_of_restored() {
        assert_eq!(
            first_step(default(), at(0.005, 0.4f32.to_radians())),
            Steering::Restored
        );
        assert!(matches!(
            first_step(default(), at(0.005, 0.6f32.to_radians())),
            Steering::Blend(_)
        ));
    }

    #[test]
    fn blending_adds_the_gap_to_the_velocity_and_closes_part_of_it() {
        let aim = RigidBodyState {
            linear_velocity: Vec3::Z,
            ..at(0.5, 1.0)
        };
        let Steering::Blend(state) = first_step(
            SteerSettings {
                position_lerp: 0.2,
                ..default()
            },
            aim,
        ) else {
            panic!("should blend");
        };
        let expected = RigidBodyState {
            linear_velocity: Vec3::new(1.0, 0.0, 1.0),
            angular_velocity: Vec3::Y * 0.2,
            ..at(0.1, 0.4)
        };
        assert!(state.error(&expected, 1.0) < 1e-5, "{state:?}");
    }

    #[test]
    fn a_turn_takes_the_short_way() {
        let Steering::Blend(state) = first_step(default(), at(0.0, std::f32::consts::TAU - 0.5))
        else {
            panic!("should blend");
        };
        assert!((state.angular_velocity.y + 0.1).abs() < 1e-5);
    }

    #[test]
    fn a_far_body_snaps_and_so_does_any_when_told_to() {
        assert_eq!(
            first_step(default(), at(4.1, 0.0)),
            Steering::Snap(CorrectionReason::TooFar)
        );
        assert!(matches!(
            first_step(default(), at(3.9, 0.0)),
            Steering::Blend(_)
        ));
        assert_eq!(
            first_step(
                SteerSettings {
                    always_snap: true,
                    ..default()
                },
                at(0.1, 0.0)
            ),
            Steering::Snap(CorrectionReason::AlwaysSnap)
        );
    }

    #[test]
    fn a_stuck_body_snaps_after_half_a_second() {
        let (aim, settings) = (at(0.2, 0.0), SteerSettings::default());
        let mut progress = Progress::at(aim.position);
        let steps = (1..).find(|_| {
            matches!(
                settings.steer(&at(0.0, 0.0), &aim, &mut progress, STEP),
                Steering::Snap(CorrectionReason::Stuck)
            )
        });
        // The first step has no earlier gap. The 26 after it make 0.52 s.
        assert_eq!(steps, Some(27));
        assert_eq!(progress.stuck, Duration::ZERO);
    }

    #[test]
    fn progress_or_a_small_gap_takes_time_off() {
        let settings = SteerSettings::default();
        let stuck = |aim: f32| Progress {
            position: Vec3::ZERO,
            aim: Vec3::X * aim,
            stuck: STEP * 3,
        };
        for (body, aim, left) in [(0.2, 1.0, 2), (0.1, 1.0, 4), (0.0, 0.09, 2)] {
            let mut progress = stuck(aim);
            settings.steer(&at(body, 0.0), &at(aim, 0.0), &mut progress, STEP);
            assert_eq!(progress.stuck, STEP * left);
        }
    }
}
