//! The pose of one actor's mesh: between two steps, plus an offset that hides corrections and fades.

use std::time::Duration;

use bevy::prelude::*;

use crate::core::{
    correction::CorrectionReason,
    motion::pose::{arm, turn_between, turned},
    smoothing::{SmoothingMode, SmoothingSettings},
};

/// Offsets under a tenth of a millimetre, or of a milliradian, are dropped.
pub(super) const NEGLIGIBLE: f32 = 1e-4;
/// How long fading stays slow after the actor switches to another `Correction`.
const SLOW_FADE: Duration = Duration::from_secs(1);

/// The time constant with which a mesh follows its character up a stair.
const STAIR_TIME: Duration = Duration::from_millis(100);
/// How many times a limit on the offset a knock-back may add to it.
const MAX_ALLOWANCE: f32 = 4.0;
/// About 15° in one step.
const SUDDEN_TILT_COSINE: f32 = 0.966;

/// How long a wall is remembered after a path last ran into it.
const WALL_MEMORY: Duration = Duration::from_secs(1);

/// Where a fast actor's extrapolated path hits static geometry, in world space.
#[derive(Debug, Clone, Copy)]
struct Wall {
    point: Vec3A,
    /// The direction of travel, of unit length.
    inwards: Vec3A,
    /// The time until the wall is forgotten.
    left: Duration,
}

/// The corrections of one frame, as one: the reason for the largest, and their total distance and angle.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Corrections(pub Option<(CorrectionReason, f32, f32)>);

impl Corrections {
    pub fn add(&mut self, from: Isometry3d, to: Isometry3d, reason: CorrectionReason) {
        let distance = to.translation.distance(from.translation);
        let angle = turn_between(from.rotation, to.rotation).length();
        if distance + angle < 10.0 * NEGLIGIBLE {
            return;
        }
        let (earlier, metres, radians) = self.0.unwrap_or((reason, 0.0, 0.0));
        let keeps_earlier =
            metres > distance && !reason.is_snap() || earlier == CorrectionReason::Teleported;
        let reason = if keeps_earlier { earlier } else { reason };
        self.0 = Some((reason, metres + distance, radians + angle));
    }
}

/// Smooths the poses that it is given, which are the body's own or lagged ones. It knows nothing of which.
#[derive(Debug, Clone, Default)]
pub(crate) struct MeshSmoothing {
    previous: Isometry3d,
    current: Isometry3d,
    /// The fixed step that led from `previous` to `current`.
    step: u64,
    /// The actor's centre of mass. The mesh turns about it, between steps and as an error fades.
    pub centre: Vec3,
    /// The visual error in the position of the centre, which fades to zero.
    offset: Vec3A,
    /// How far the mesh trails the stairs that a character has taken. It fades to zero.
    stair: Vec3,
    /// The visual error in rotation, as a scaled axis.
    turn: Vec3,
    /// Frames left to extrapolate the drawn pose after reparenting, until it can interpolate again.
    pub coasting: u8,
    /// How fast the drawn pose moved in each of the last two frames, in the world.
    drawn_velocities: [Vec3; 2],
    /// The corrections that the game is told of in this frame.
    pub corrected: Corrections,
    /// The time since the last jump.
    fading_for: Duration,
    /// For how much longer the offset fades slowly.
    slow_for: Duration,
    /// The translation and rotation of the previous step.
    last_step: (Vec3A, Vec3),
    /// Boxed, since few actors ever have one.
    wall: Option<Box<Wall>>,
    /// How many metres of the offset come from a change of velocity, and so are not a jump.
    allowance: f32,
}

impl MeshSmoothing {
    /// Puts the mesh at `pose`, with no offset and no previous pose.
    pub fn reset(&mut self, pose: Isometry3d) {
        *self = Self {
            previous: pose,
            current: pose,
            centre: self.centre,
            corrected: self.corrected,
            ..default()
        };
    }

    /// A [`reset`](Self::reset) that is reported to the game.
    pub fn teleport(&mut self, pose: Isometry3d) {
        self.corrected
            .add(self.current, pose, CorrectionReason::Teleported);
        self.reset(pose);
    }

    /// A [`jump_to`](Self::jump_to) that is reported to the game.
    pub fn correct_to(&mut self, pose: Isometry3d, reason: CorrectionReason) {
        self.corrected.add(self.current, pose, reason);
        self.jump_to(pose);
    }

    pub fn record_step(&mut self, pose: Isometry3d, step: u64) {
        (self.previous, self.current, self.step) = (self.current, pose, step);
    }

    /// Draws `pose` with no interpolation, and keeps the offset.
    pub(super) fn place(&mut self, pose: Isometry3d) {
        (self.previous, self.current) = (pose, pose);
    }

    /// For a while, the offset will not carry the mesh past `point`, going along `heading`.
    pub(super) fn stop_at(&mut self, point: Vec3, heading: Vec3) {
        let (point, inwards) = (point.into(), heading.normalize_or_zero().into());
        self.wall = Some(Box::new(Wall {
            point,
            inwards,
            left: WALL_MEMORY,
        }));
    }

    pub(super) fn forget_wall(&mut self) {
        self.wall = None;
    }

    pub(super) fn shift(&mut self, by: Vec3A) {
        self.wall.iter_mut().for_each(|wall| wall.point += by);
        self.previous.translation += by;
        self.current.translation += by;
    }

    /// Excuses this many metres of the latest correction from `max_offset` and `snap_distance`.
    pub fn allow_for(&mut self, metres: f32) {
        self.allowance += metres;
    }

    /// The offset's length that a `limit` permits.
    fn permitted(&self, limit: f32) -> f32 {
        limit + self.allowance.min(limit * MAX_ALLOWANCE)
    }

    /// Moves the actor to `pose` as of the latest step, and leaves the mesh where it is.
    pub fn jump_to(&mut self, pose: Isometry3d) {
        let (shift, turn) = (
            self.centre_at(pose) - self.centre_at(self.current),
            pose.rotation * self.current.rotation.inverse(),
        );
        self.previous = self.pose_about(
            self.centre_at(self.previous) + shift,
            (turn * self.previous.rotation).normalize(),
        );
        self.offset -= shift;
        self.fading_for = Duration::ZERO;
        self.turn = turn_between(pose.rotation, turned(self.current.rotation, self.turn));
        self.current = pose;
    }

    fn centre_at(&self, pose: Isometry3d) -> Vec3A {
        pose.translation + Vec3A::from(arm(pose.rotation, self.centre))
    }

    /// The pose that has this rotation, and its centre of mass at `centre`.
    fn pose_about(&self, centre: Vec3A, rotation: Quat) -> Isometry3d {
        Isometry3d::new(centre - Vec3A::from(arm(rotation, self.centre)), rotation)
    }

    pub fn note_drawn_velocity(&mut self, velocity: Vec3) {
        self.drawn_velocities = [self.drawn_velocities[1], velocity];
    }

    /// The slower of the last two frames' velocities, so that a one-frame jump does not count.
    pub fn drawn_velocity(&self) -> Vec3 {
        let [older, newer] = self.drawn_velocities;
        if older.length_squared() < newer.length_squared() {
            older
        } else {
            newer
        }
    }

    /// Sets the offset so that the actor is drawn at `pose`.
    pub fn hold_at(&mut self, pose: Isometry3d, step: u64, share: f32) {
        let base = self.between_steps(step, share);
        self.offset = self.centre_at(pose) - self.centre_at(base);
        self.turn = turn_between(base.rotation, pose.rotation);
    }

    /// Slows the fade for a while, because a switch between timelines can be a long jump.
    pub fn fade_slowly(&mut self) {
        self.slow_for = SLOW_FADE;
    }

    /// Smooths, as a jump, the difference between the latest step's motion and the previous one's.
    pub fn smooth_uneven_step(&mut self) {
        let last_step = (
            self.current.translation - self.previous.translation,
            turn_between(self.previous.rotation, self.current.rotation),
        );
        let (before, current) = (
            std::mem::replace(&mut self.last_step, last_step),
            self.current,
        );
        self.current = Isometry3d::new(
            self.previous.translation + before.0,
            turned(self.previous.rotation, before.1),
        );
        self.jump_to(current);
    }

    /// Takes a sudden `rise` out of the latest step, for the mesh to make gradually.
    pub fn ease_stair(&mut self, rise: Vec3) {
        self.previous.translation += Vec3A::from(rise);
        self.stair -= rise;
    }

    /// The same for a sudden change of a character's up.
    pub fn ease_tilt(&mut self) {
        let (before, now) = (self.previous.rotation, self.current.rotation);
        if (before * Vec3::Y).dot(now * Vec3::Y) < SUDDEN_TILT_COSINE {
            self.turn = turn_between(now, turned(before, self.turn));
            self.previous.rotation = now;
        }
    }

    pub fn is_too_far(&self, settings: &SmoothingSettings) -> bool {
        self.offset.length() > self.permitted(settings.snap_distance)
    }

    /// Fades the offset over one rendered `frame`. `updates` is the time between network updates.
    pub fn fade(&mut self, settings: &SmoothingSettings, frame: Duration, updates: Duration) {
        let length = self.offset.length();
        if !settings.enabled
            || self.is_too_far(settings)
            || !length.is_finite()
            || !self.turn.is_finite()
        {
            (self.offset, self.turn) = default();
        }
        let (slow_for, left) = (self.slow_for, updates.saturating_sub(self.fading_for));
        let kept = |time_constant: Duration| match settings.mode {
            SmoothingMode::Exponential if !time_constant.is_zero() => {
                let slowness = 1.0 + 5.0 * slow_for.div_duration_f32(SLOW_FADE);
                (-frame.div_duration_f32(time_constant) / slowness).exp()
            }
            SmoothingMode::Linear if left > frame => 1.0 - frame.div_duration_f32(left),
            _ => 0.0,
        };
        let faded = |offset: Vec3A, time_constant| {
            if offset.length_squared() < NEGLIGIBLE * NEGLIGIBLE {
                Vec3A::ZERO
            } else {
                offset * kept(time_constant)
            }
        };
        self.offset = faded(
            self.offset
                .clamp_length_max(self.permitted(settings.max_offset)),
            settings.location_time,
        );
        self.turn = faded(self.turn.into(), settings.rotation_time).into();
        self.stair *= match settings.enabled && self.stair.length() > NEGLIGIBLE {
            true => (-frame.div_duration_f32(STAIR_TIME)).exp(),
            false => 0.0,
        };
        self.allowance = self.allowance.min(self.offset.length());
        self.fading_for += frame;
        self.wall = self.wall.take().and_then(|mut wall| {
            wall.left = wall.left.checked_sub(frame)?;
            Some(wall)
        });
        self.slow_for = self.slow_for.saturating_sub(frame);
    }

    /// The pose to draw when `share` of a step has passed since `step`.
    pub fn drawn(&self, step: u64, share: f32) -> Isometry3d {
        let base = self.between_steps(step, share);
        let overshoot = self.wall.as_ref().map_or(Vec3A::ZERO, |wall| {
            let room = (wall.point - self.centre_at(base))
                .dot(wall.inwards)
                .max(0.0);
            wall.inwards * (self.offset.dot(wall.inwards) - room).max(0.0)
        });
        let rotation = turned(base.rotation, self.turn);
        let swing = Vec3A::from(arm(base.rotation, self.centre) - arm(rotation, self.centre));
        Isometry3d::new(
            base.translation + self.offset + Vec3A::from(self.stair) - overshoot + swing,
            rotation,
        )
    }

    fn between_steps(&self, step: u64, share: f32) -> Isometry3d {
        if step != self.step || share >= 1.0 || self.previous == self.current {
            return self.current;
        }
        self.pose_about(
            (self.centre_at(self.previous)).lerp(self.centre_at(self.current), share),
            self.previous.rotation.lerp(self.current.rotation, share),
        )
    }

    /// Whether the mesh sits on its latest pose, and will until it is given another.
    pub fn is_settled(&self, step: u64) -> bool {
        step != self.step
            && self.coasting == 0
            && self.offset == Vec3A::ZERO
            && self.turn == Vec3::ZERO
            && self.stair == Vec3::ZERO
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f32) -> Isometry3d {
        Isometry3d::from_translation(Vec3::X * x)
    }

    fn moving() -> MeshSmoothing {
        let mut smoother = MeshSmoothing::default();
        smoother.record_step(at(1.0), 1);
        smoother.record_step(at(2.0), 2);
        smoother
    }

    #[test]
    fn a_jump_leaves_the_mesh_and_then_fades() {
        let mut smoother = moving();
        smoother.jump_to(at(3.0));
        assert_eq!(smoother.drawn(2, 0.25), at(1.25));

        smoother.fade(&default(), Duration::from_millis(60), Duration::ZERO);
        assert!((smoother.drawn(2, 0.25).translation.x - (2.25 - 0.367_88)).abs() < 1e-4);
    }

    #[test]
    fn smoothing_ends_once_the_offset_is_gone() {
        let mut smoother = moving();
        smoother.jump_to(at(3.0));
        assert!(!smoother.is_settled(3));
        (0..60).for_each(|_| smoother.fade(&default(), Duration::from_millis(20), Duration::ZERO));
        assert!(smoother.is_settled(3) && !smoother.is_settled(2));
    }

    #[test]
    fn a_cut_draws_nothing_in_between() {
        let mut smoother = moving();
        smoother.jump_to(at(3.0));
        smoother.teleport(at(2.5));
        assert_eq!(smoother.drawn(2, 0.25), at(2.5));
    }
}
