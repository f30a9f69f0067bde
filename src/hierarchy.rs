//! World poses as they are now. `GlobalTransform` is a step or a frame old.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::{
    NetActor,
    movement::{Pose, pose_of},
};

/// The deepest hierarchy that is followed, which also ends any cycle.
pub(crate) const MAX_DEPTH: usize = 256;

pub(crate) type Transforms<'w, 's> = Query<'w, 's, &'static Transform>;

#[derive(SystemParam)]
pub(crate) struct Hierarchy<'w, 's> {
    parents: Query<'w, 's, &'static ChildOf>,
    actors: Query<'w, 's, Option<&'static RigidBody>, With<NetActor>>,
}

impl Hierarchy<'_, '_> {
    pub fn parent(&self, entity: Entity) -> Option<Entity> {
        self.parents.get(entity).ok().map(ChildOf::parent)
    }

    pub fn ancestors(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        self.parents.iter_ancestors(entity).take(MAX_DEPTH)
    }

    /// The actor that carries this one: its nearest actor ancestor, unless it simulates by itself.
    pub fn carrier(&self, actor: Entity) -> Option<Entity> {
        let carrier = self
            .ancestors(actor)
            .find(|&ancestor| self.actors.contains(ancestor))?;
        (self.actors.get(actor).ok()? != Some(&RigidBody::Dynamic)).then_some(carrier)
    }

    /// The space that an entity's `Transform` is in, as seen from `within` or else from the world.
    pub fn space(
        &self,
        entity: Entity,
        within: Option<Entity>,
        transforms: &Transforms,
    ) -> GlobalTransform {
        self.ancestors(entity)
            .take_while(|&ancestor| Some(ancestor) != within)
            .filter_map(|ancestor| transforms.get(ancestor).ok())
            .fold(GlobalTransform::IDENTITY, |inner, &outer| outer * inner)
    }

    pub fn world_pose(&self, entity: Entity, transforms: &Transforms) -> Pose {
        let local = transforms.get(entity).map(pose_of).unwrap_or_default();
        match self.parent(entity) {
            Some(_) => out_of(&self.space(entity, None, transforms), local),
            None => local,
        }
    }
}

/// A pose within `space`, as seen from outside it.
pub(crate) fn out_of(space: &GlobalTransform, pose: Pose) -> Pose {
    let rotation = space.rotation().normalize() * pose.rotation;
    Pose::from_parts(space.transform_point(pose.translation), rotation)
}

/// A pose outside `space`, as seen from within it.
pub(crate) fn into(space: &GlobalTransform, pose: Pose) -> Pose {
    let rotation = space.rotation().normalize().inverse() * pose.rotation;
    Pose::from_parts(
        space.affine().inverse().transform_point3(pose.translation),
        rotation,
    )
}
