//! The pose of one actor's mesh: between two steps, plus an offset that hides corrections and fades.

use std::time::Duration;

use bevy::prelude::*;

use crate::core::correction::CorrectionReason;
use crate::core::motion::pose::{arm, turn_between, turned};
use crate::core::smoothing::{SmoothingMode, SmoothingSettings};

/// Offsets under a tenth of a millimetre, or of a milliradian, are dropped.
const NEGLIGIBLE: f32 = 1e-4;
/// How long fading stays slow after the actor switches to another `Correction`.
const SLOW_FADE: Duration = Duration::from_secs(1);

/// The time constant with which a mesh follows its character up a stair.
const STAIR_TIME: Duration = Duration::from_millis(100);
/// The most that `allowance` may raise a limit on the offset, as a multiple of that limit.
const MAX_ALLOWANCE: f32 = 4.0;
/// A mesh may always catch up at this many metres a second, which is too slow to look like a leap.
const LEAST_CATCH_UP: f32 = 2.0;
/// How long a mesh takes to cover an excused offset.
const EXCUSED_SECONDS: f32 = 0.3;
/// A character's up axis that turns by more than about 15° in one step is smoothed.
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

/// One frame's corrections, merged: the reason for the largest, and their total distance and angle.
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

/// The smoothing that only a character needs.
#[derive(Debug, Clone, Copy, Default)]
struct CharacterSmoothing {
    /// How far the mesh trails the stairs that a character has taken. It fades to zero.
    stair: Vec3,
    /// A rotation to turn a character's mesh towards, and the most radians that it may turn about its up axis for that.
    /// It lasts for one frame.
    facing: Option<(Quat, f32)>,
    /// The translation and rotation of the previous step.
    last_step: (Vec3A, Vec3),
}

/// Smooths a stream of poses, which are either the body's current poses or its lagged ones.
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
    /// The visual error in rotation, as a scaled axis.
    turn: Vec3,
    /// Frames left to extrapolate the drawn pose after reparenting, until it can interpolate again.
    pub coasting: u8,
    /// How fast the drawn pose moved in each of the last two frames, in the world.
    drawn_velocities: [Vec3; 2],
    /// The corrections to report in this frame's `ActorCorrected` message.
    pub corrected: Corrections,
    /// The time since the last `jump_to`.
    fading_for: Duration,
    /// For how much longer the offset fades slowly.
    slow_for: Duration,
    /// Boxed, since few actors ever have one.
    wall: Option<Box<Wall>>,
    /// How many metres of the offset come from a mispredicted velocity, such as a knock-back. They raise its limits.
    allowance: f32,
    /// How many metres of this frame's corrections a change of the present velocity explains. They are
    /// [excused](Self::excuse), as when a replay finds that the actor has been flung since the server's state.
    pub flung: f32,
    /// Boxed, since most actors are not characters.
    character: Option<Box<CharacterSmoothing>>,
    /// The largest such change of velocity, in metres a second. That part of the offset fades no faster.
    catch_up: f32,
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

    /// The latest correction made up for a change of velocity by `speed` that came `seconds` ago. That distance is
    /// exempt from `max_offset` and `snap_distance`, and the mesh covers it at no more than `speed`, unless that is very low.
    pub fn allow_for(&mut self, speed: f32, seconds: f32) {
        self.allowance += speed * seconds;
        self.catch_up = self.catch_up.max(speed).max(LEAST_CATCH_UP);
    }

    /// Exempts up to this many `metres` of the offset from its limits, if it has passed `max_offset`.
    pub fn excuse(&mut self, metres: f32, settings: &SmoothingSettings) {
        if self.offset.length() > self.permitted(settings.max_offset) {
            self.allow_for(metres / EXCUSED_SECONDS, EXCUSED_SECONDS);
        }
    }

    /// The longest offset that `limit` permits, including the `allowance`.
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

    /// Treats the change in motion between the last two steps as a correction, so that it fades in.
    pub fn smooth_uneven_step(&mut self) {
        let last_step = (
            self.current.translation - self.previous.translation,
            turn_between(self.previous.rotation, self.current.rotation),
        );
        let (before, current) = (
            std::mem::replace(
                &mut self.character.get_or_insert_default().last_step,
                last_step,
            ),
            self.current,
        );
        self.current = Isometry3d::new(
            self.previous.translation + before.0,
            turned(self.previous.rotation, before.1),
        );
        self.jump_to(current);
    }

    /// Takes a stair's sudden `rise` out of the latest step, so that the mesh rises gradually.
    pub fn ease_stair(&mut self, rise: Vec3) {
        self.previous.translation += Vec3A::from(rise);
        self.character.get_or_insert_default().stair -= rise;
    }

    /// Takes a sudden change of a character's up axis out of the latest step, so that the mesh tilts gradually.
    pub fn ease_tilt(&mut self) {
        let (before, now) = (self.previous.rotation, self.current.rotation);
        if (before * Vec3::Y).dot(now * Vec3::Y) < SUDDEN_TILT_COSINE {
            self.turn = turn_between(now, turned(before, self.turn));
            self.previous.rotation = now;
        }
    }

    /// Draws a character turned towards a rotation in this frame, by at most this many radians.
    pub fn face(&mut self, rotation: Quat, most: f32) {
        self.character.get_or_insert_default().facing = Some((rotation, most));
    }

    pub fn end_frame(&mut self) {
        self.character.iter_mut().for_each(|own| own.facing = None);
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
        let offset = self
            .offset
            .clamp_length_max(self.permitted(settings.max_offset));
        self.offset = faded(offset, settings.location_time);
        if settings.mode == SmoothingMode::Exponential && !settings.location_time.is_zero() {
            // A long offset would fade so fast at first that the mesh leapt.
            let allowed = self.allowance.min(offset.length());
            let excess = allowed * (1.0 - kept(settings.location_time))
                - self.catch_up * frame.as_secs_f32();
            self.offset += offset.normalize_or_zero() * excess.max(0.0);
        }
        self.turn = faded(self.turn.into(), settings.rotation_time).into();
        if let Some(own) = &mut self.character {
            own.stair *= match settings.enabled && own.stair.length() > NEGLIGIBLE {
                true => (-frame.div_duration_f32(STAIR_TIME)).exp(),
                false => 0.0,
            };
        }
        self.allowance = self.allowance.min(self.offset.length());
        if self.allowance < NEGLIGIBLE {
            (self.allowance, self.catch_up) = default();
        }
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
        let mut rotation = turned(base.rotation, self.turn);
        let CharacterSmoothing { stair, facing, .. } =
            self.character.as_deref().copied().unwrap_or_default();
        if let Some((facing, most)) = facing {
            let up = rotation * Vec3::Y;
            rotation = turned(
                rotation,
                up * turn_between(rotation, facing).dot(up).clamp(-most, most),
            );
        }
        let swing = Vec3A::from(arm(base.rotation, self.centre) - arm(rotation, self.centre));
        Isometry3d::new(
            base.translation + self.offset + Vec3A::from(stair) - overshoot + swing,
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

    /// Whether the mesh is at its latest pose, with nothing left to interpolate or fade.
    pub fn is_settled(&self, step: u64) -> bool {
        step != self.step
            && self.coasting == 0
            && self.offset == Vec3A::ZERO
            && self.turn == Vec3::ZERO
            && (self.character.as_ref())
                .is_none_or(|own| own.stair == Vec3::ZERO && own.facing.is_none())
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
