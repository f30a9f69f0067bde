//! Finds the colliders that outline an actor.

use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_rapier3d::prelude::*;

use crate::actor::net_actor::NetActor;
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::physics::outline::Outline;

/// The most descendants that are searched for colliders. The limit also ends any cycle in the hierarchy.
const MAX_DESCENDANTS: usize = 1024;

#[derive(SystemParam)]
pub(crate) struct Outlines<'w, 's> {
    pub hierarchy: Hierarchy<'w, 's>,
    pub transforms: Transforms<'w, 's>,
    colliders: Query<'w, 's, &'static Collider>,
    children: Query<'w, 's, &'static Children>,
    actors: Query<'w, 's, (), With<NetActor>>,
}

impl Outlines<'_, '_> {
    pub fn pose(&self, entity: Entity) -> Isometry3d {
        self.hierarchy.world_pose(entity, &self.transforms)
    }

    /// The colliders of an actor and its descendants, but not those of the actors that it carries.
    pub fn of(&self, actor: Entity) -> Outline<'_> {
        let body = self.pose(actor);
        let owner = |entity| {
            let mut lineage = std::iter::once(entity).chain(self.hierarchy.ancestors(entity));
            lineage.find(|&entity| self.actors.contains(entity))
        };
        let parts = std::iter::once(actor)
            .chain(self.children.iter_descendants(actor).take(MAX_DESCENDANTS))
            .filter_map(|part| Some((part, self.colliders.get(part).ok()?)))
            .filter(|&(part, _)| owner(part) == Some(actor))
            .map(|(part, collider)| (body.inverse_mul(self.pose(part)), collider));
        Outline(parts.collect())
    }
}
