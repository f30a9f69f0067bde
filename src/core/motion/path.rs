//! Extrapolates a body from one known state, and interpolates between two.

use bevy::prelude::*;

use super::pose::{turn_between, turned};
use super::state::RigidBodyState;

/// The dead-reckoning path from a state. The server sends no update while a body stays on it.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Path {
    pub start: RigidBodyState,
    pub acceleration: Vec3,
    pub linear_damping: f32,
    pub angular_damping: f32,
    /// The seconds after which the body stops, because the path hits a wall.
    pub limit: Option<f32>,
}

impl Path {
    /// The limit of extrapolation, so that a body that gets no more updates stops.
    pub const MAX_SECONDS: f32 = 3.0;

    pub fn at(&self, seconds: f32) -> RigidBodyState {
        let start = &self.start;
        if start.asleep || seconds == 0.0 {
            return *start;
        }
        if let Some(limit) = self.limit.filter(|&limit| seconds > limit) {
            return RigidBodyState {
                asleep: false,
                ..self.at(limit).stopped()
            };
        }
        let t = seconds.clamp(-Self::MAX_SECONDS, Self::MAX_SECONDS);
        let kept = |damping: f32| (-damping * t.max(0.0)).exp();
        let linear = (start.linear_velocity + self.acceleration * t) * kept(self.linear_damping);
        let angular = start.angular_velocity * kept(self.angular_damping);
        RigidBodyState {
            position: start.centre_of_mass() + start.linear_velocity.midpoint(linear) * t,
            rotation: turned(start.rotation, start.angular_velocity.midpoint(angular) * t),
            linear_velocity: linear,
            angular_velocity: angular,
            asleep: false,
            ..*start
        }
        .uncentred(start.centre)
    }
}

/// The cubic that leaves `from` and, `seconds` later, reaches `to`, each at its own velocity.
pub(crate) fn hermite(
    from: &RigidBodyState,
    to: &RigidBodyState,
    seconds: f32,
    share: f32,
) -> RigidBodyState {
    let centre = to.centre;
    let (from, to) = (from.centred(centre), to.centred(centre));
    let (s, rest) = (share, 1.0 - share);
    let curve = |span: Vec3, leaving: Vec3, arriving: Vec3| {
        span * (s * s * (3.0 - 2.0 * s)) + (leaving * rest - arriving * s) * (s * rest * seconds)
    };
    let (span, turn) = (
        to.position - from.position,
        turn_between(from.rotation, to.rotation),
    );
    let steady_span = from.linear_velocity.midpoint(to.linear_velocity) * seconds;
    let is_violent = from.linear_velocity.distance(to.linear_velocity) * seconds > 0.75
        && span.distance(steady_span) > 0.05;
    // A fast spin may have turned more than half a revolution, so the shortest arc would be wrong.
    let spun = from.angular_velocity.midpoint(to.angular_velocity) * seconds;
    let rotation = if spun.length() > 2.0 {
        let ahead = turned(from.rotation, spun * s);
        ahead.slerp(turned(to.rotation, spun * -rest), s)
    } else {
        turned(
            from.rotation,
            curve(turn, from.angular_velocity, to.angular_velocity),
        )
    };
    RigidBodyState {
        // After a violent change of velocity the cubic would overshoot, through whatever the body hit.
        position: from.position
            + match is_violent {
                true => span * s,
                false => curve(span, from.linear_velocity, to.linear_velocity),
            },
        rotation,
        linear_velocity: from.linear_velocity.lerp(to.linear_velocity, s),
        angular_velocity: from.angular_velocity.lerp(to.angular_velocity, s),
        asleep: false,
        ..from
    }
    .uncentred(centre)
}

impl RigidBodyState {
    /// Extrapolates at constant velocity.
    pub(crate) fn ahead(&self, seconds: f32) -> Self {
        Path {
            start: *self,
            ..default()
        }
        .at(seconds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thrown() -> Path {
        Path {
            start: RigidBodyState {
                linear_velocity: Vec3::new(2.0, 5.0, 0.0),
                angular_velocity: Vec3::Y,
                ..default()
            },
            acceleration: Vec3::Y * -10.0,
            ..default()
        }
    }

    #[test]
    fn a_thrown_body_follows_a_parabola() {
        let top = thrown().at(0.5);
        assert_eq!(top.position, Vec3::new(1.0, 1.25, 0.0));
        assert_eq!(top.linear_velocity, Vec3::X * 2.0);
        assert!(top.rotation.abs_diff_eq(Quat::from_rotation_y(0.5), 1e-6));
    }

    #[test]
    fn paths_and_curves_turn_a_body_about_its_centre_of_mass() {
        let mut path = thrown();
        path.start.centre = Vec3::X;
        let top = Vec3::new(2.0, 1.25, 0.0);
        let between = hermite(&path.start, &path.at(0.8), 0.8, 0.625);
        for state in [path.at(0.5), between] {
            assert!((state.pose() * Vec3::X).abs_diff_eq(top, 1e-5));
        }
    }

    #[test]
    fn the_curve_between_two_points_of_a_parabola_is_that_parabola() {
        let path = thrown();
        let between = hermite(&path.start, &path.at(0.8), 0.8, 0.25);
        assert!(between.error(&path.at(0.2), 1.0) < 1e-5);
    }
}
