//! Finds leaps: actors that have teleported, strayed far from their extrapolated path or changed carrier since their
//! `Place` was stored. That is only as new as the last send tick, and range checks need the current position.

use bevy::ecs::{entity_disabling::Disabled, system::SystemParam};
use bevy::{math::DVec3, prelude::*};

use super::spatial_grid::{LEAP, Place};
use crate::actor::origin::WorldOrigin;
use crate::actor::ties::hierarchy::{Hierarchy, Transforms};
use crate::actor::{dirty::DirtyActors, gathered::Gathered, net_actor::NetActor};
use crate::core::time::clock::ActorClock;
use crate::server::send::registry::{ActorRegistry, Leap};
use crate::wire::rounding::MAX_DISTANCE;

#[derive(SystemParam)]
pub(crate) struct Locator<'w, 's> {
    pub hierarchy: Hierarchy<'w, 's>,
    transforms: Transforms<'w, 's>,
    actors: Query<'w, 's, (&'static NetActor, &'static Gathered), Allow<Disabled>>,
    clock: Res<'w, ActorClock>,
    time: Res<'w, Time<Fixed>>,
    origin: Res<'w, WorldOrigin>,
}

impl Locator<'_, '_> {
    /// An entity's position in shared coordinates. `None` if that is outside the range that the wire can encode.
    pub fn position(&self, entity: Entity) -> Option<DVec3> {
        let pose = self.hierarchy.world_pose(entity, &self.transforms);
        let position = self.origin.to_shared(pose.translation.into());
        (position.abs().cmple(DVec3::splat(MAX_DISTANCE)).all()).then_some(position)
    }

    /// The current position of the actor's attachment root, if the actor has teleported, strayed far from its stored
    /// path or changed its carrier.
    pub fn leap(&self, actor: Entity, registry: &ActorRegistry) -> Option<DVec3> {
        let id = registry.id_of(actor)?;
        let place = registry.grid.get(id)?;
        let carrier = self.hierarchy.carrier(actor);
        if carrier.map(|carrier| registry.id_of(carrier)) != place.parent.map(Some) {
            return self.position(self.hierarchy.root(actor));
        }
        let (settings, gathered) = self.actors.get(actor).ok()?;
        if carrier.is_some() || !settings.replicate_movement {
            return None;
        }
        let (position, entry) = (self.position(actor)?, registry.get(id)?);
        let is_off_path = || {
            let state = &entry.state;
            let age =
                self.clock.tick().since(state.tick) as f32 * self.time.timestep().as_secs_f32();
            let expected = state.path(place.position).at(age).position.as_dvec3();
            state.meta.frame.is_some() || expected.distance(position - place.position) > LEAP
        };
        let is_teleported = gathered.teleports != place.teleports;
        (is_teleported || place.is_leap_from(position) && is_off_path()).then_some(position)
    }

    /// The current `Place` of an unattached actor, whether or not it is registered.
    pub fn place(&self, root: Entity, registry: &ActorRegistry) -> Option<Place> {
        let known = registry.id_of(root).and_then(|id| registry.grid.get(id));
        Some(Place {
            position: self.position(root)?,
            reach: known.map_or(0.0, |place| place.reach),
            relevancy: self.actors.get(root).ok()?.0.relevancy,
            parent: None,
            teleports: known.map_or(0, |place| place.teleports),
        })
    }
}

pub(crate) fn any_leaps(registry: Res<ActorRegistry>) -> bool {
    !registry.leaps.is_empty() || !registry.leapt.is_empty()
}

/// Brings [`ActorRegistry::leaps`] up to date with this frame's moves.
pub(crate) fn find_leaps(
    mut registry: ResMut<ActorRegistry>,
    dirty: Res<DirtyActors>,
    locator: Locator,
) {
    let earlier = std::mem::take(&mut registry.leaps);
    let leapers = (earlier.keys()).filter_map(|&id| Some(registry.get(id)?.entity));
    registry.leaps = (leapers.chain(dirty.moved.iter().copied()))
        .filter_map(|actor| {
            let (position, id) = (locator.leap(actor, &registry)?, registry.id_of(actor)?);
            let has_landed = earlier.get(&id).is_some_and(|leap| leap.has_landed);
            Some((
                id,
                Leap {
                    position,
                    has_landed,
                },
            ))
        })
        .collect();
}
