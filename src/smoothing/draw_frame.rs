//! Updates one actor's drawn pose for one rendered frame.

use std::time::Duration;

use bevy::prelude::*;

use super::joints::Pivot;
use crate::actor::smoother::mesh::MeshSmoothing;
use crate::actor::smoother::{DrawnPose, Smoother};
use crate::core::{correction::ActorCorrected, motion::pose, smoothing::SmoothingSettings};

/// The inputs for drawing one actor in one rendered frame.
pub(crate) struct DrawFrame<'a> {
    pub settings: &'a SmoothingSettings,
    /// The latest fixed step.
    pub step: u64,
    /// The fraction of the next step that has passed.
    pub share: f32,
    pub delta: Duration,
    pub between_updates: Duration,
    /// For a carried actor, the drawn world transform of its parent.
    pub space: Option<GlobalTransform>,
    /// How many metres from its body the carrier is drawn.
    pub carrier_offset: f32,
}

impl DrawFrame<'_> {
    /// Keeps the mesh moving at its drawn velocity just after reparenting, until there are poses to interpolate
    /// between.
    pub fn coast(&self, mesh: &mut MeshSmoothing, drawn: &DrawnPose) {
        if mesh.coasting > 0 {
            mesh.coasting -= 1;
            let onward = drawn.translation + mesh.drawn_velocity() * self.delta.as_secs_f32();
            let onward = Isometry3d::new(onward, drawn.rotation);
            let own = self
                .space
                .map_or(onward, |space| pose::into(&space, onward));
            mesh.hold_at(own, self.step, self.share);
            // An actor is taken by the carrier's body, so it may be far from a mesh that is still catching up.
            mesh.excuse(self.carrier_offset, self.settings);
        }
    }

    /// Takes all of this frame's corrections, merged into one message.
    pub fn take_correction(
        &self,
        smoother: &mut Smoother,
        entity: Entity,
    ) -> Option<ActorCorrected> {
        let (reason, distance, angle) = smoother.take_corrections().0?;
        let flung = std::mem::take(&mut smoother.mesh.flung);
        smoother.mesh.excuse(flung, self.settings);
        let snapped = reason.is_snap() || smoother.mesh.is_too_far(self.settings);
        Some(ActorCorrected {
            entity,
            reason,
            distance,
            angle,
            snapped,
        })
    }

    /// Fades the offset, and returns the pose to draw after `drawn`. A jointed actor has a `pivot`,
    /// with the drawn pose of the body at its other end.
    pub fn advance(
        &self,
        mesh: &mut MeshSmoothing,
        drawn: &DrawnPose,
        pivot: Option<(&Pivot, Isometry3d)>,
    ) -> DrawnPose {
        mesh.fade(self.settings, self.delta, self.between_updates);
        let own = mesh.drawn(self.step, self.share);
        let pose = self.space.map_or(own, |space| pose::out_of(&space, own));
        // An actor at rest is drawn at the server's pose, even if that stretches the joint.
        let pivot = pivot.filter(|_| self.settings.enabled && !mesh.is_settled(self.step));
        let translation: Vec3 = pivot
            .map_or(pose.translation, |(pivot, parent)| pivot.hold(parent, pose))
            .into();
        let seconds = self.delta.as_secs_f32().max(1e-6);
        mesh.note_drawn_velocity((translation - drawn.translation) / seconds);
        DrawnPose {
            translation,
            rotation: pose.rotation,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::correction::CorrectionReason;

    fn at(x: f32) -> Isometry3d {
        Isometry3d::from_xyz(x, 0.0, 0.0)
    }

    /// Half way through the step after one that went from 1 m to 2 m.
    fn moving(settings: &SmoothingSettings) -> (DrawFrame<'_>, Smoother) {
        let mut smoother = Smoother::default();
        smoother.record_step(at(1.0), None, 1);
        smoother.record_step(at(2.0), None, 2);
        let frame = DrawFrame {
            settings,
            step: 2,
            share: 0.5,
            delta: Duration::from_millis(250),
            between_updates: Duration::ZERO,
            space: None,
            carrier_offset: 0.0,
        };
        (frame, smoother)
    }

    #[test]
    fn a_carried_actor_is_drawn_between_its_steps_where_its_carrier_is_drawn() {
        let settings = default();
        let (mut frame, mut smoother) = moving(&settings);
        frame.space = Some(GlobalTransform::from_xyz(0.0, 7.0, 0.0));
        assert_eq!(
            frame
                .advance(&mut smoother.mesh, &default(), None)
                .translation,
            Vec3::new(1.5, 7.0, 0.0)
        );
    }

    #[test]
    fn a_joint_is_drawn_closed_while_it_moves_and_as_it_is_at_rest() {
        let settings = default();
        let (mut frame, mut smoother) = moving(&settings);
        let pivot = Pivot {
            parent: Entity::PLACEHOLDER,
            anchors: [Vec3::X, Vec3::ZERO],
        };
        let pivot = Some((&pivot, at(0.0)));
        assert!(
            (frame
                .advance(&mut smoother.mesh, &default(), pivot)
                .translation
                .x
                - 1.01)
                .abs()
                < 1e-5
        );
        frame.step += 1;
        assert_eq!(
            frame
                .advance(&mut smoother.mesh, &default(), pivot)
                .translation
                .x,
            2.0
        );
    }

    #[test]
    fn a_mesh_keeps_its_velocity_when_its_actor_gets_a_parent() {
        let settings = default();
        let (frame, mut smoother) = moving(&settings);
        smoother.mesh.note_drawn_velocity(Vec3::X * 4.0);
        smoother.mesh.note_drawn_velocity(Vec3::X * 4.0);
        smoother.record_frame(at(9.0), Some(Entity::PLACEHOLDER));
        frame.coast(&mut smoother.mesh, &default());
        assert_eq!(smoother.mesh.drawn(frame.step, frame.share), at(1.0));
    }

    #[test]
    fn a_load_does_not_leap_to_a_carrier_that_is_drawn_far_from_its_body() {
        let settings = default();
        let (mut frame, mut smoother) = moving(&settings);
        frame.space = Some(GlobalTransform::from_xyz(20.0, 0.0, 0.0));
        (frame.carrier_offset, frame.delta) = (20.0, Duration::from_millis(16));
        smoother.record_frame(at(0.0), Some(Entity::PLACEHOLDER));
        frame.coast(&mut smoother.mesh, &default());
        let drawn = frame.advance(&mut smoother.mesh, &default(), None);
        assert!((0.5..1.5).contains(&drawn.translation.x), "{drawn:?}");
    }

    #[test]
    fn corrections_are_reported_once_and_as_a_snap_only_when_far() {
        let settings = default();
        for (to, snapped) in [(3.0, false), (30.0, true)] {
            let (frame, mut smoother) = moving(&settings);
            smoother.correct_to(at(to), CorrectionReason::Mispredicted);
            let report = frame
                .take_correction(&mut smoother, Entity::PLACEHOLDER)
                .unwrap();
            assert_eq!((report.distance, report.snapped), (to - 2.0, snapped));
            assert_eq!(
                frame.take_correction(&mut smoother, Entity::PLACEHOLDER),
                None
            );
        }
    }
}
