//! Predicted spawns: actors that the owner's client spawns at once, without waiting for the server.
//!
//! Both copies get the same replicon `Signature`, so the server's spawn lands on the client's entity.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::net_actor::NetActor;
use crate::wire::{extra_values::Key, id::ActorId};

/// The key of the extra value that holds the number of an owner's latest spawn on the server.
pub(crate) const LATEST_KEY: Key = 1;

/// Marks an actor, such as a rocket, that both the server and its owner's client spawn.
///
/// Spawn it with the same `owner` and `number` on both, most easily from an event that
/// [`MovementRules`](crate::MovementRules) raise. The client's copy simulates at once, and becomes the proxy of the
/// server's actor when that arrives. If the server spawns none, the client's copy is despawned.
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
    /// `owner` is the actor that the client controls. `number` counts the owner's spawns: keep the
    /// count in the state of the owner's rules, so that both peers agree on it.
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
