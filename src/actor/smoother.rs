//! Follows the steps and corrections of one actor's body, and passes them on to the smoothing of its mesh.

pub(crate) mod mesh;

use bevy::prelude::*;

use self::mesh::{Corrections, MeshSmoothing};
use crate::core::{correction::CorrectionReason, motion::pose::is_near};

/// An actor's smoothing state, in the space of its own pose: see [`PoseWriter`](super::set_pose::PoseWriter).
///
/// The mesh follows the body, except while the actor is *lagged*. `client/lag` then gives the mesh earlier poses.
#[derive(Component, Debug, Clone, Default)]
// Large, so it is stored outside the archetype tables.
#[component(storage = "SparseSet")]
pub(crate) struct Smoother {
    pub mesh: MeshSmoothing,
    /// The body's latest pose.
    pose: Isometry3d,
    /// The parent that the poses are relative to. The outer `None` means that there is no pose yet.
    space: Option<Option<Entity>>,
    /// How far the latest step moved the body. `None` if it has taken none since it was spawned or teleported.
    stride: Option<Vec3>,
    /// How far corrections have moved the body since the latest step.
    jumped: Vec3,
    /// While the actor is lagged: the body's corrections in this frame, which are not drawn and so not reported.
    unseen: Option<Corrections>,
    /// Whether the actor is in the `Active` list of `smoothing/draw.rs`.
    pub listed: bool,
    /// Set while the actor is drawn at a time before it was spawned.
    pub hidden: bool,
}

impl Smoother {
    pub fn is_lagged(&self) -> bool {
        self.unseen.is_some()
    }

    /// The mesh's smoothing while the mesh follows the body. `None` while the actor is lagged.
    pub fn following(&mut self) -> Option<&mut MeshSmoothing> {
        self.unseen.is_none().then_some(&mut self.mesh)
    }

    /// Stops the mesh from following the body. Returns `false` for a carried actor, which cannot be lagged.
    pub fn lag(&mut self) -> bool {
        let can_lag = self.space == Some(None);
        if can_lag && self.unseen.is_none() {
            self.unseen = Some(std::mem::take(&mut self.mesh.corrected));
        }
        can_lag
    }

    /// Why the body of a lagged actor was corrected in this frame, if it was.
    pub fn unseen_reason(&self) -> Option<CorrectionReason> {
        self.unseen?.0.map(|(reason, ..)| reason)
    }

    /// Makes the mesh follow the body again, starting from where the mesh is.
    pub fn stop_lagging(&mut self) {
        if self.unseen.take().is_some() {
            self.mesh.jump_to(self.pose);
            self.jumped = Vec3::ZERO;
        }
    }

    /// Whether the body has taken no step since it was spawned or teleported.
    pub fn is_fresh(&self) -> bool {
        self.stride.is_none()
    }

    /// Teleports the body to `pose`. A lagged mesh stays, and teleports when its drawn time reaches this tick.
    pub fn teleport(&mut self, pose: Isometry3d, space: Option<Entity>) {
        self.note_in(space, pose, CorrectionReason::Teleported);
        if self.space.replace(space) != Some(space) {
            self.unseen = None;
        }
        (self.pose, self.stride, self.jumped) = (pose, None, Vec3::ZERO);
        if let Some(mesh) = self.following() {
            mesh.reset(pose);
        }
    }

    /// Slows the fade of the next corrections, unless the actor is lagged.
    pub fn fade_slowly(&mut self) {
        self.following()
            .into_iter()
            .for_each(MeshSmoothing::fade_slowly);
    }

    /// Adds a correction towards a world `pose` to this frame's `ActorCorrected` message.
    pub fn note_correction(&mut self, pose: Isometry3d, reason: CorrectionReason) {
        self.note_in(None, pose, reason);
    }

    fn note_in(&mut self, space: Option<Entity>, pose: Isometry3d, reason: CorrectionReason) {
        if self.space == Some(space) {
            let corrections = self.unseen.as_mut().unwrap_or(&mut self.mesh.corrected);
            corrections.add(self.pose, pose, reason);
        }
    }

    /// Takes the corrections to report for this frame.
    pub fn take_corrections(&mut self) -> Corrections {
        self.unseen = self.unseen.map(|_| default());
        std::mem::take(&mut self.mesh.corrected)
    }

    /// Moves the body to a world `pose` as of the latest step, and reports the correction. The mesh follows smoothly.
    pub fn correct_to(&mut self, pose: Isometry3d, reason: CorrectionReason) {
        self.correct_in(None, pose, reason);
    }

    /// Like [`correct_to`](Self::correct_to), with a pose in `space`. Does nothing just after reparenting, when the
    /// stored pose is in another space. `DrawFrame::coast` hides that change instead.
    pub fn correct_in(
        &mut self,
        space: Option<Entity>,
        pose: Isometry3d,
        reason: CorrectionReason,
    ) {
        if self.space.is_none_or(|own| own == space) {
            self.note_in(space, pose, reason);
            // `jumped` finds the sensors that a correction crossed. A rider that is corrected along with its platform
            // crosses none of the platform's sensors.
            if self.space == Some(None) && reason != CorrectionReason::Carried {
                self.jumped += Vec3::from(pose.translation - self.pose.translation);
            }
            self.pose = pose;
            if let Some(mesh) = self.following() {
                mesh.jump_to(pose);
            }
        }
    }

    /// Converts the latest pose into `space`, if it is stored in another space and `convert` succeeds.
    pub fn restate(
        &mut self,
        space: Option<Entity>,
        convert: impl FnOnce(Option<Entity>, Isometry3d) -> Option<Isometry3d>,
    ) {
        if let Some(old) = self.space.filter(|&old| old != space)
            && let Some(pose) = convert(old, self.pose)
        {
            self.enter(space, pose);
        }
    }

    /// Takes the displacement from corrections since the latest step, if any, along with that step's displacement.
    pub fn take_jump(&mut self) -> Option<(Vec3, Vec3)> {
        let stride = self.stride.unwrap_or_default();
        (self.jumped != Vec3::ZERO).then(|| (std::mem::take(&mut self.jumped), stride))
    }

    /// For a while, the mesh's offset will not carry it past `point` in the world, going along `heading`.
    pub fn stop_at(&mut self, point: Vec3, heading: Vec3) {
        if self.space.flatten().is_none() {
            self.mesh.stop_at(point, heading);
        }
    }

    /// Applies an origin shift.
    pub fn shift(&mut self, by: Vec3A) {
        if self.space == Some(None) {
            self.pose.translation += by;
            self.mesh.shift(by);
        }
    }

    pub fn record_step(&mut self, pose: Isometry3d, space: Option<Entity>, step: u64) {
        self.enter(space, pose);
        self.stride = Some((pose.translation - self.pose.translation).into());
        (self.pose, self.jumped) = (pose, Vec3::ZERO);
        if let Some(mesh) = self.following() {
            mesh.record_step(pose, step);
        }
    }

    /// Records the pose in a rendered frame. Movement made outside fixed steps is already smooth, so it is drawn
    /// without interpolation.
    pub fn record_frame(&mut self, pose: Isometry3d, space: Option<Entity>) {
        self.enter(space, pose);
        if !is_near(pose, self.pose) {
            self.pose = pose;
            if let Some(mesh) = self.following() {
                mesh.place(pose);
            }
        }
    }

    fn enter(&mut self, space: Option<Entity>, pose: Isometry3d) {
        if self.space != Some(space) {
            self.stop_lagging();
            self.mesh.coasting = if self.space.replace(space).is_some() {
                2
            } else {
                0
            };
            self.mesh.forget_wall();
            self.mesh.place(pose);
            self.pose = pose;
        }
    }

    /// Whether the mesh is at the body's pose, and needs no update until the body moves.
    pub fn is_complete(&self, step: u64) -> bool {
        self.mesh.is_settled(step) && !self.is_lagged() && !self.hidden
    }
}

/// Where an actor is drawn in the world, for cameras and effects.
/// Read it after [`Smooth`](crate::ActorSystems::Smooth).
#[derive(Component, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
// Stored like `Smoother`, with which it is always written.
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
