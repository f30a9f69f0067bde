//! Sets an actor's pose, keeping its `Transform`, its body and its smoothing consistent.

use bevy::ecs::{entity::EntityHashSet, entity_disabling::Disabled};
use bevy::{ecs::system::SystemParam, prelude::*};

use super::{
    smoother::Smoother,
    ties::hierarchy::{Hierarchy, Spaces},
};
use crate::core::correction::CorrectionReason;
use crate::core::motion::pose::{self, with_pose};
use crate::physics::{body::Body, live::PhysicsMut};

/// Writes poses. An actor's *own* pose is relative to its parent while another actor carries it,
/// and otherwise in world space.
#[derive(SystemParam)]
pub(crate) struct PoseWriter<'w, 's> {
    pub hierarchy: Hierarchy<'w, 's>,
    pub transforms: Query<'w, 's, &'static mut Transform, Allow<Disabled>>,
    smoothers: Query<'w, 's, &'static mut Smoother, Allow<Disabled>>,
    pub physics: Option<PhysicsMut<'w, 's>>,
}

impl PoseWriter<'_, '_> {
    pub fn world_pose(&self, entity: Entity) -> Isometry3d {
        self.hierarchy
            .world_pose(entity, &self.transforms.as_readonly())
    }

    pub fn own_pose(&self, actor: Entity) -> Isometry3d {
        self.hierarchy
            .own_pose(actor, &self.transforms.as_readonly())
            .0
    }

    /// Moves to an own pose as ordinary motion: a kinematic body sweeps there on the next step.
    pub fn move_to(&mut self, actor: Entity, own: Isometry3d) {
        let in_world =
            self.hierarchy.parent(actor).is_some() && self.hierarchy.carrier(actor).is_none();
        let local = if in_world {
            pose::into(&self.space(actor), own)
        } else {
            own
        };
        if let Ok(mut transform) = self.transforms.get_mut(actor)
            && transform.to_isometry() != local
        {
            *transform = with_pose(&transform, local);
        }
    }

    /// Sets the actor's scale: relative to its parent while another actor carries it, and otherwise in world space.
    pub fn resize(&mut self, actor: Entity, mut scale: Vec3) {
        let Ok(rotation) = self.transforms.get(actor).map(|local| local.rotation) else {
            return;
        };
        if self.hierarchy.parent(actor).is_some() && self.hierarchy.carrier(actor).is_none() {
            scale /= (self.space(actor) * Transform::from_rotation(rotation)).scale();
        }
        if let Ok(mut transform) = self.transforms.get_mut(actor)
            && transform.scale != scale
            && scale.is_finite()
        {
            transform.scale = scale;
        }
    }

    /// Moves the actor with no sweep, as a correction: the mesh catches up smoothly.
    pub fn jump_to(&mut self, actor: Entity, own: Isometry3d) {
        self.set(actor, own);
        let space = self.hierarchy.own_space(actor);
        if let Ok(mut smoother) = self.smoothers.get_mut(actor) {
            smoother.correct_in(space, own, CorrectionReason::NewPath);
        }
    }

    /// Teleports the actor and its mesh, with no sweep and no smoothing.
    pub fn teleport(&mut self, actor: Entity, own: Isometry3d) {
        self.move_to(actor, own);
        self.land(actor, own);
    }

    /// Teleports the actor's body and mesh to where its `Transform` is.
    pub fn teleport_in_place(&mut self, actor: Entity) {
        self.land(actor, self.own_pose(actor));
    }

    fn land(&mut self, actor: Entity, own: Isometry3d) {
        self.sync_body(actor);
        let (space, transforms) = (
            self.hierarchy.own_space(actor),
            self.transforms.as_readonly(),
        );
        let frame = |space: Option<Entity>| match space {
            Some(parent) => transforms
                .contains(parent)
                .then(|| self.hierarchy.world_transform(parent, &transforms).into()),
            None => Some(GlobalTransform::IDENTITY),
        };
        if let Ok(mut smoother) = self.smoothers.get_mut(actor) {
            // The teleport is reported with its length, even if the parent changed with it.
            smoother.restate(space, |old, pose| {
                Some(pose::into(&frame(space)?, pose::out_of(&frame(old)?, pose)))
            });
            smoother.teleport(own, space);
        }
    }

    /// Sets the point that the actor's mesh turns about.
    pub fn set_centre(&mut self, actor: Entity, centre: Vec3) {
        if let Ok(mut smoother) = self.smoothers.get_mut(actor) {
            smoother.mesh.centre = centre;
        }
    }

    /// Makes the actor's mesh follow its body again, from where the mesh is.
    pub fn stop_lagging(&mut self, actor: Entity) {
        if let Ok(mut smoother) = self.smoothers.get_mut(actor) {
            smoother.stop_lagging();
        }
    }

    pub fn is_hidden(&self, actor: Entity) -> bool {
        self.smoothers
            .get(actor)
            .is_ok_and(|smoother| smoother.hidden)
    }

    /// Hides or shows the actor's meshes.
    pub fn set_hidden(&mut self, actor: Entity, hidden: bool) {
        if let Ok(mut smoother) = self.smoothers.get_mut(actor) {
            smoother.hidden = hidden;
        }
    }

    /// Like [`teleport`](Self::teleport), with a pose in world space.
    pub fn teleport_in_world(&mut self, actor: Entity, pose: Isometry3d) {
        match self.hierarchy.carrier(actor) {
            Some(_) => self.teleport(actor, pose::into(&self.space(actor), pose)),
            None => self.teleport(actor, pose),
        }
    }

    fn space(&self, actor: Entity) -> GlobalTransform {
        self.hierarchy
            .space(actor, None, &self.transforms.as_readonly())
    }

    /// Moves the actor and its body to an own pose with no sweep. The mesh's smoothing offset is unchanged.
    pub fn set(&mut self, actor: Entity, own: Isometry3d) {
        self.move_to(actor, own);
        self.sync_body(actor);
    }

    /// Puts the actor's body where its `Transform` is, with no sweep, and likewise the bodies that it carries.
    /// Rapier would take their leap for a velocity, and fling whatever touches them.
    pub fn sync_body(&mut self, actor: Entity) {
        let mut spaces = Spaces::default();
        self.sync_own_body(actor, &mut spaces);
        for carried in self.hierarchy.carried_by(actor, |_| false) {
            self.sync_own_body(carried, &mut spaces);
        }
    }

    /// Like [`sync_body`](Self::sync_body) for each actor, but visits none twice when some carry others.
    pub fn sync_bodies<'a>(&mut self, actors: impl IntoIterator<Item = &'a Entity>) {
        let (mut spaces, mut done) = (Spaces::default(), EntityHashSet::new());
        for &actor in actors {
            if done.contains(&actor) {
                continue;
            }
            let carried = self.hierarchy.carried_by(actor, |own| done.contains(&own));
            for own in std::iter::once(actor).chain(carried) {
                done.insert(own);
                self.sync_own_body(own, &mut spaces);
            }
        }
    }

    fn sync_own_body(&mut self, actor: Entity, spaces: &mut Spaces) {
        // Marks the actor as moved, even if its pose is unchanged.
        if let Ok(mut transform) = self.transforms.get_mut(actor) {
            transform.set_changed();
        }
        if let Some(physics) = &mut self.physics
            && let Some(Body { id, .. }) = physics.body(actor)
        {
            let pose = spaces.world_pose(actor, &self.hierarchy, &self.transforms.as_readonly());
            physics.bodies().set_pose(id, pose);
        }
    }
}
