//! Computes current world poses from `Transform`s, since `GlobalTransform` is a step or a frame
//! old.

use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;
use smallvec::SmallVec;

use crate::actor::net_actor::NetActor;
use crate::core::motion::pose::{out_of, with_pose};
use crate::core::{hierarchy::MAX_DEPTH, hierarchy::below, param::with_param};

pub(crate) type Transforms<'w, 's> = Query<'w, 's, &'static Transform, Allow<Disabled>>;

/// Finds an entity's ancestors, the actor that carries it, and its world pose.
#[derive(SystemParam)]
pub(crate) struct Hierarchy<'w, 's> {
    parents: Query<'w, 's, &'static ChildOf, Allow<Disabled>>,
    children: Query<'w, 's, &'static Children, Allow<Disabled>>,
    actors: Query<'w, 's, Option<&'static RigidBody>, (With<NetActor>, Allow<Disabled>)>,
}

impl Hierarchy<'_, '_> {
    pub fn parent(&self, entity: Entity) -> Option<Entity> {
        self.parents.get(entity).ok().map(ChildOf::parent)
    }

    pub fn ancestors(&self, entity: Entity) -> impl Iterator<Item = Entity> {
        self.parents.iter_ancestors(entity).take(MAX_DEPTH)
    }

    /// The actor that carries this one: its nearest actor ancestor. A dynamic body has no carrier.
    pub fn carrier(&self, actor: Entity) -> Option<Entity> {
        let carrier = self
            .ancestors(actor)
            .find(|&ancestor| self.actors.contains(ancestor))?;
        (self.actors.get(actor).ok()? != Some(&RigidBody::Dynamic)).then_some(carrier)
    }

    /// The actors that move with this entity: those below it, down to any dynamic body.
    pub fn carried_by(&self, entity: Entity) -> SmallVec<[Entity; 8]> {
        let is_dynamic = |child| self.actors.get(child) == Ok(Some(&RigidBody::Dynamic));
        let mut found = below(entity, |parent| self.children.get(parent).ok(), is_dynamic);
        found.retain(|&mut child| self.actors.contains(child));
        found
    }

    /// The outermost actor that carries this one, or else itself.
    pub fn root(&self, actor: Entity) -> Entity {
        let carriers = std::iter::successors(Some(actor), |&actor| self.carrier(actor));
        carriers.take(MAX_DEPTH).last().unwrap_or(actor)
    }

    /// The transform of the entity's parent: relative to the ancestor `within`, or else in world space.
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

    /// The entity's transform in the world, without any shear.
    pub fn world_transform(&self, entity: Entity, transforms: &Transforms) -> Transform {
        let local = transforms.get(entity).copied().unwrap_or_default();
        if self.parent(entity).is_none() {
            return local;
        }
        let space = self.space(entity, None, transforms);
        with_pose(&local, out_of(&space, local.to_isometry())).with_scale((space * local).scale())
    }

    /// The actor's parent while another actor carries it. Otherwise `None`, and the actor's pose is in world space.
    pub fn own_space(&self, actor: Entity) -> Option<Entity> {
        self.parent(actor).filter(|_| self.carrier(actor).is_some())
    }

    /// An actor's pose and the parent that it is relative to, or `None` for a pose in world space.
    pub fn own_pose(&self, actor: Entity, transforms: &Transforms) -> (Isometry3d, Option<Entity>) {
        match (self.own_space(actor), transforms.get(actor)) {
            (Some(parent), Ok(local)) => (local.to_isometry(), Some(parent)),
            (space, _) => (self.world_pose(actor, transforms), space),
        }
    }

    pub fn world_pose(&self, entity: Entity, transforms: &Transforms) -> Isometry3d {
        let local = transforms
            .get(entity)
            .map(Transform::to_isometry)
            .unwrap_or_default();
        match self.parent(entity) {
            Some(_) => out_of(&self.space(entity, None, transforms), local),
            None => local,
        }
    }
}

/// Reads the hierarchy from a command.
pub(crate) fn with_hierarchy<T>(
    world: &mut World,
    read: impl FnOnce(&Hierarchy, &Transforms) -> T,
) -> T {
    with_param::<(Hierarchy, Transforms), _>(world, |(hierarchy, transforms)| {
        read(&hierarchy, &transforms)
    })
}
