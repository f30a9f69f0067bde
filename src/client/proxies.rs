//! Finds a client's copy of an actor by its id.

use bevy::{ecs::entity::EntityHashMap, platform::collections::HashMap, prelude::*};

use crate::wire::id::ActorId;

/// Maps actor ids to this client's entities, and back.
#[derive(Resource, Debug, Default)]
pub(crate) struct Proxies {
    pub entities: HashMap<ActorId, Entity>,
    pub ids: EntityHashMap<ActorId>,
    /// Actors that replicon has spawned, and `life::adopt` has not set up yet.
    pub arrived: Vec<Entity>,
    /// The ids that gained or lost their entity since joints were last rebuilt.
    pub came_or_went: Vec<ActorId>,
}

impl Proxies {
    pub fn get(&self, id: ActorId) -> Option<Entity> {
        self.entities.get(&id).copied()
    }
}
