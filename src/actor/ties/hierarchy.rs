//! Computes current world poses from `Transform`s, since `GlobalTransform` is a step or a frame
//! old.

use bevy::ecs::{entity::EntityHashMap, entity_disabling::Disabled};
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;
use smallvec::{SmallVec, smallvec};

use crate::actor::net_actor::NetActor;
use crate::core::hierarchy::{MAX_DEPTH, MAX_LEVELS, below, with_carriers};
use crate::core::motion::pose::{out_of, with_pose};
use crate::core::param::with_param;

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
        self.parents.iter_ancestors(entity).take(MAX_LEVELS)
    }

    /// Whether any actor at or below `entity` is deeper than the limits, once `entity` is a child of `parent`.
    pub fn is_too_deep(&self, entity: Entity, parent: Entity) -> bool {
        if !self.actors.contains(entity) && !self.children.contains(entity) {
            return false;
        }
        let count =
            |(actors, levels), own| (actors + usize::from(self.actors.contains(own)), levels + 1);
        let above = self.ancestors(parent).fold(count((0, 0), parent), count);
        let mut open: SmallVec<[_; 8]> = smallvec![(entity, above)];
        while let Some((own, above @ (actors, levels))) = open.pop() {
            if self.actors.contains(own) && (actors > MAX_DEPTH || levels > MAX_LEVELS) {
                return true;
            }
            let children = self.children.get(own).into_iter().flatten();
            let children = children.filter(|&&child| child != entity);
            open.extend(children.map(|&child| (child, count(above, own))));
        }
        false
    }

    /// The actor that carries this one: its nearest actor ancestor. A dynamic body has no carrier.
    pub fn carrier(&self, actor: Entity) -> Option<Entity> {
        let carrier = self
            .ancestors(actor)
            .find(|&ancestor| self.actors.contains(ancestor))?;
        (self.actors.get(actor).ok()? != Some(&RigidBody::Dynamic)).then_some(carrier)
    }

    /// The actors that move with this entity: those below it, down to any dynamic body or any child to `skip`.
    pub fn carried_by(
        &self,
        entity: Entity,
        skip: impl Fn(Entity) -> bool,
    ) -> SmallVec<[Entity; 8]> {
        let ends = |child| skip(child) || self.actors.get(child) == Ok(Some(&RigidBody::Dynamic));
        let mut found = below(entity, |parent| self.children.get(parent).ok(), ends);
        found.retain(|&mut child| self.actors.contains(child));
        found
    }

    /// The outermost actor that carries this one, or else itself.
    pub fn root(&self, actor: Entity) -> Entity {
        let carriers = with_carriers(Some(actor), |&actor| self.carrier(actor));
        carriers.last().unwrap_or(actor)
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

/// Remembers the world transform of each parent, so that the poses of a whole tree take one visit to each entity. It is
/// valid only while no `Transform` changes.
#[derive(Default)]
pub(crate) struct Spaces(EntityHashMap<GlobalTransform>);

impl Spaces {
    /// The same as [`Hierarchy::world_pose`].
    pub fn world_pose(
        &mut self,
        entity: Entity,
        hierarchy: &Hierarchy,
        transforms: &Transforms,
    ) -> Isometry3d {
        let local = |entity| transforms.get(entity).copied().unwrap_or_default();
        if hierarchy.parent(entity).is_none() {
            return local(entity).to_isometry();
        }
        let (mut space, mut unknown) = (GlobalTransform::IDENTITY, SmallVec::<[_; 8]>::new());
        for above in hierarchy.ancestors(entity) {
            if let Some(&known) = self.0.get(&above) {
                space = known;
                break;
            }
            unknown.push(above);
        }
        for above in unknown.into_iter().rev() {
            space = space * local(above);
            self.0.insert(above, space);
        }
        out_of(&space, local(entity).to_isometry())
    }
}

/// [`Hierarchy::is_too_deep`], from a command.
pub(crate) fn is_too_deep(world: &mut World, entity: Entity, parent: Entity) -> bool {
    with_hierarchy(world, |hierarchy, _| hierarchy.is_too_deep(entity, parent))
}

/// Tells the game why `entity` is not a child of `parent`.
pub(crate) fn too_deep_message(entity: Entity, parent: Entity) -> String {
    format!(
        "{entity} was not attached to {parent}: actors may be attached {MAX_DEPTH} deep, and lie under {MAX_LEVELS} \
         entities in all. Attach it nearer the root, or use joints for a long chain."
    )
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
