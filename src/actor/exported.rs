//! An actor in the plain form that files hold.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::precision::Precision;

/// The fields of a `NetActor`. Their names are in recordings, and in games' exported worlds.
#[derive(Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::export"]
pub(crate) struct ActorSettings {
    pub precision: Precision,
    pub replicate_movement: bool,
    pub priority: f32,
    /// The range of its relevancy: `None` for the default, and `f32::MAX` for every client.
    pub range: Option<f32>,
}

/// What replicon's export of a world holds of an actor.
#[derive(Component, Reflect, Debug, Clone, Default)]
#[type_path = "bevy_replicon_actors::export"]
#[reflect(Component)]
pub(crate) struct ExportedActor {
    /// False until the actor has been gathered or received.
    pub is_known: bool,
    pub settings: ActorSettings,
    /// In the world, or relative to its carrier.
    pub transform: Transform,
    /// Linear and angular.
    pub velocity: [Vec3; 2],
    #[entities]
    pub carrier: Option<Entity>,
    pub socket: Option<String>,
    pub is_welded: bool,
}
