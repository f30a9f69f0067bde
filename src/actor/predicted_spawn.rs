//! Actors that their owner spawns at once, and the server's copy then takes over.
//!
//! Both copies get the same replicon `Signature`, so the server's spawn lands on the client's entity.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::net_actor::NetActor;
use crate::wire::id::ActorId;

/// The key of the extra value that holds the number of an owner's latest spawn on the server.
pub(crate) const LATEST_KEY: u8 = 1;

/// Marks an actor, such as a rocket, that both the server and its owner's client spawn.
///
/// Spawn it with the same `owner` and `number` on both, most easily from an event that
/// [`MovementRules`](crate::MovementRules) raise. The client's copy simulates at once, and becomes
/// the server's when that arrives. If the server makes none, it is despawned.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq, Eq)]
#[type_path = "bevy_replicon_actors::predicted_spawn"]
#[component(immutable)]
#[reflect(Component)]
#[require(NetActor)]
pub struct PredictedSpawn {
    pub(crate) owner: Entity,
    pub(crate) number: u32,
}

impl PredictedSpawn {
    /// `owner` is the actor that the client controls. `number` counts up with each of its spawns:
    /// keep it in the state of its rules, so that both peers agree on it.
    pub fn new(owner: Entity, number: u32) -> Self {
        Self { owner, number }
    }

    /// The actor that made this one.
    pub fn owner(&self) -> Entity {
        self.owner
    }

    pub(crate) fn signature(&self, owner: ActorId) -> Signature {
        Signature::from(("bevy_replicon_actors spawn", owner.0, self.number))
    }
}
