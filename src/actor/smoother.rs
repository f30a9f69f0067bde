//! One actor's drawn pose: interpolated between two steps, plus an offset that hides corrections.

use std::time::Duration;

use bevy::prelude::*;

use crate::core::{
    correction::CorrectionReason,
    motion::pose::{arm, turn_between, turned},
    smoothing::{SmoothingMode, SmoothingSettings},
};

/// Offsets under a tenth of a millimetre, or of a milliradian, are dropped.
const NEGLIGIBLE: f32 = 1e-4;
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

/// An actor's smoothing state, in the space of its own pose: see
/// [`PoseWriter`](super::set_pose::PoseWriter).
#[derive(Component, Debug, Clone, Default)]
// Large, like `Gathered`, and so kept out of the tables.
#[component(storage = "SparseSet")]
pub(crate) struct Smoother {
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
    /// The parent that the poses are relative to. The outer `None` means that there is no pose yet.
    space: Option<Option<Entity>>,
    /// Frames left to extrapolate the drawn pose after reparenting, until it can interpolate again.
    pub coasting: u8,
    /// How fast the drawn pose moved in each of the last two frames, in the world.
    drawn_velocities: [Vec3; 2],
    /// Whether the actor is in presentation's `Active` list.
    pub listed: bool,
    /// This frame's corrections: the reason for the largest, and their distance and angle.
    pub corrected: Option<(CorrectionReason, f32, f32)>,
    /// Set while the actor is drawn at a time before it was spawned.
    pub hidden: bool,
    /// The time since the last jump.
    fading_for: Duration,
    /// For how much longer the offset fades slowly.
    slow_for: Duration,
    /// The translation and rotation of the previous step.
    last_step: (Vec3A, Vec3),
    /// Boxed, since few actors ever have one.
    wall: Option<Box<Wall>>,
    /// How far corrections have moved the actor since the latest step.
    jumped: Vec3,
    /// How many metres of the offset come from a change of velocity, and so are not a jump.
    allowance: f32,
    /// What is drawn instead, while the actor is drawn behind its own simulation.
    pub lagged: Option<Box<Self>>,
}

impl Smoother {
    /// Teleports to `pose`, dropping the offset and the previous pose.
    pub fn teleport(&mut self, pose: Isometry3d, space: Option<Entity>) {
        self.note_in(space, pose, CorrectionReason::Teleported);
        *self = Self {
            corrected: self.corrected,
            previous: pose,
            current: pose,
            space: Some(space),
            listed: self.listed,
            hidden: self.hidden,
            centre: self.centre,
            // It teleports when its own time reaches this one.
            lagged: self.lagged.take().filter(|_| self.space == Some(space)),
            ..default()
        };
    }

    /// The smoother whose pose is drawn.
    pub fn shown(&mut self) -> &mut Self {
        match self.lagged {
            Some(ref mut lagged) => lagged,
            None => self,
        }
    }

    /// Starts drawing other poses than the actor's own, from where its mesh is. Returns their smoother,
    /// unless the actor is carried.
    pub fn lag(&mut self) -> Option<&mut Self> {
        if self.space != Some(None) {
            return None;
        }
        if self.lagged.is_none() {
            self.lagged = Some(Box::new(Self {
                corrected: None,
                ..self.clone()
            }));
        }
        let lagged = self.lagged.as_mut()?;
        lagged.centre = self.centre;
        Some(lagged)
    }

    /// Goes back to drawing the actor's own poses, from where its mesh is.
    pub fn stop_lagging(&mut self) {
        if let Some(mut lagged) = self.lagged.take() {
            lagged.jump_to(self.current);
            *self = Self {
                listed: self.listed,
                hidden: self.hidden,
                ..*lagged
            };
        }
    }

    /// Whether it has taken no step since it was spawned or teleported.
    pub fn is_fresh(&self) -> bool {
        self.step == 0
    }

    /// Excuses this many metres of the latest correction from `max_offset` and `snap_distance`.
    pub fn allow_for(&mut self, metres: f32) {
        self.allowance += metres;
    }

    /// The offset's length that a `limit` permits.
    fn permitted(&self, limit: f32) -> f32 {
        limit + self.allowance.min(limit * MAX_ALLOWANCE)
    }

    /// Adds a correction towards a world `pose` to this frame's `ActorCorrected` message.
    pub fn note_correction(&mut self, pose: Isometry3d, reason: CorrectionReason) {
        self.note_in(None, pose, reason);
    }

    fn note_in(&mut self, space: Option<Entity>, pose: Isometry3d, reason: CorrectionReason) {
        let (distance, angle) = (
            pose.translation.distance(self.current.translation),
            turn_between(self.current.rotation, pose.rotation).length(),
        );
        if self.space != Some(space) || distance + angle < 10.0 * NEGLIGIBLE {
            return;
        }
        let (earlier, metres, radians) = self.corrected.unwrap_or((reason, 0.0, 0.0));
        let stands =
            metres > distance && !reason.is_snap() || earlier == CorrectionReason::Teleported;
        self.corrected = Some((
            if stands { earlier } else { reason },
            metres + distance,
            radians + angle,
        ));
    }

    /// A [`jump_to`](Self::jump_to) a world `pose` that is reported to the game as a correction.
    pub fn correct_to(&mut self, pose: Isometry3d, reason: CorrectionReason) {
        self.correct_in(None, pose, reason);
    }

    /// The same, to a pose in `space`. Just after reparenting there is no pose to compare it with,
    /// and coasting hides the change instead.
    pub fn correct_in(
        &mut self,
        space: Option<Entity>,
        pose: Isometry3d,
        reason: CorrectionReason,
    ) {
        if self.space.is_none_or(|own| own == space) {
            self.note_in(space, pose, reason);
            // A rider that is carried with its reference frame passes nothing on it.
            if self.space == Some(None) && reason != CorrectionReason::Carried {
                self.jumped += Vec3::from(pose.translation - self.current.translation);
            }
            self.jump_to(pose);
        }
    }

    /// Restates the latest pose in `space`, if it is in another and `convert` can take it from there.
    pub fn restate(
        &mut self,
        space: Option<Entity>,
        convert: impl FnOnce(Option<Entity>, Isometry3d) -> Option<Isometry3d>,
    ) {
        if let Some(old) = self.space.filter(|&old| old != space)
            && let Some(pose) = convert(old, self.current)
        {
            self.enter(space, pose);
        }
    }

    /// How far corrections have moved the actor since the latest step, if at all, and how far that
    /// step did.
    pub fn take_jump(&mut self) -> Option<(Vec3, Vec3)> {
        let stride = self.current.translation - self.previous.translation;
        (self.jumped != Vec3::ZERO).then(|| (std::mem::take(&mut self.jumped), stride.into()))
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

    /// For a while, the offset will not carry the mesh past `point`, going along `heading`.
    pub fn stop_at(&mut self, point: Vec3, heading: Vec3) {
        self.shown().wall = Some(Box::new(Wall {
            point: point.into(),
            inwards: heading.normalize_or_zero().into(),
            left: WALL_MEMORY,
        }));
    }

    pub fn shift(&mut self, by: Vec3A) {
        if let Some(lagged) = &mut self.lagged {
            lagged.shift(by);
        }
        if let Some(wall) = &mut self.wall {
            wall.point += by;
        }
        if self.space == Some(None) {
            self.previous.translation += by;
            self.current.translation += by;
        }
    }

    pub fn record_step(&mut self, pose: Isometry3d, space: Option<Entity>, step: u64) {
        self.enter(space, pose);
        (self.previous, self.current, self.step) = (self.current, pose, step);
        self.jumped = Vec3::ZERO;
    }

    /// Records the pose in a rendered frame. Movement made outside fixed steps is already smooth,
    /// so it is drawn without interpolation.
    pub fn record_frame(&mut self, pose: Isometry3d, space: Option<Entity>) {
        self.enter(space, pose);
        let near = pose
            .translation
            .abs_diff_eq(self.current.translation, NEGLIGIBLE)
            && pose.rotation.abs_diff_eq(self.current.rotation, NEGLIGIBLE);
        if !near {
            (self.previous, self.current) = (pose, pose);
        }
    }

    fn enter(&mut self, space: Option<Entity>, pose: Isometry3d) {
        if self.space != Some(space) {
            self.stop_lagging();
            self.coasting = if self.space.replace(space).is_some() {
                2
            } else {
                0
            };
            (self.previous, self.current) = (pose, pose);
        }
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
        let overshoot = self
            .wall
            .as_ref()
            .filter(|_| self.space == Some(None))
            .map_or(Vec3A::ZERO, |wall| {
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

    /// Whether the mesh sits on the actor, and will until the actor moves.
    pub fn is_complete(&self, step: u64) -> bool {
        step != self.step
            && self.lagged.is_none()
            && self.coasting == 0
            && !self.hidden
            && self.offset == Vec3A::ZERO
            && self.turn == Vec3::ZERO
            && self.stair == Vec3::ZERO
    }
}

/// Where an actor is drawn in the world, for cameras and effects.
/// Read it after [`Smooth`](crate::ActorSystems::Smooth).
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
// Beside `Smoother`, with which it is always written.
#[component(storage = "SparseSet")]
#[non_exhaustive]
pub struct DrawnPose {
    /// Metres.
    pub translation: Vec3,
    /// A unit quaternion.
    pub rotation: Quat,
}

impl DrawnPose {
    pub(crate) fn pose(&self) -> Isometry3d {
        Isometry3d::new(self.translation, self.rotation)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(x: f32) -> Isometry3d {
        Isometry3d::from_translation(Vec3::X * x)
    }

    fn moving() -> Smoother {
        let mut smoother = Smoother::default();
        smoother.record_step(at(1.0), None, 1);
        smoother.record_step(at(2.0), None, 2);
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
        assert!(!smoother.is_complete(3));
        (0..60).for_each(|_| smoother.fade(&default(), Duration::from_millis(20), Duration::ZERO));
        assert!(smoother.is_complete(3) && !smoother.is_complete(2));
    }

    #[test]
    fn a_cut_draws_nothing_in_between() {
        let mut smoother = moving();
        smoother.jump_to(at(3.0));
        smoother.teleport(at(2.5), None);
        assert_eq!(smoother.drawn(2, 0.25), at(2.5));
    }
}
