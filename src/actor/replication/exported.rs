//! An actor in the plain form that files hold.

use bevy::{ecs::entity::MapEntities, prelude::*};
use serde::{Deserialize, Serialize};

use crate::actor::body::StoredBody;
use crate::core::motion::precision::Precision;

/// The fields of a `NetActor`. Their names are in recordings, and in games' exported worlds.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct ActorSettings {
    pub precision: Precision,
    pub replicate_movement: bool,
    pub priority: f32,
    /// The actor's relevancy range: `None` for the default, and `f32::MAX` for every client.
    pub range: Option<f32>,
}

/// An actor as it appears in replicon's export of a world.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Default)]
#[type_path = "bevy_replicon_actors::export"]
#[component(map_entities)]
#[reflect(opaque, Component, Clone, Serialize, Deserialize)]
pub(crate) struct ExportedActor {
    /// In the world, or relative to the actor's carrier.
    pub position: Vec3,
    /// A quaternion. An actor whose rotation is zero is not loaded.
    pub rotation: [f32; 4],
    /// Linear and angular.
    pub velocity: [Vec3; 2],
    /// `None` stands for [`Details::DEFAULT`].
    pub details: Option<Box<Details>>,
}

#[derive(Serialize, Deserialize, Debug, Clone, PartialEq)]
pub(crate) struct Details {
    /// `None` for a default `NetActor`.
    pub settings: Option<ActorSettings>,
    pub scale: Vec3,
    pub carrier: Option<Entity>,
    pub socket: Option<String>,
    pub is_welded: bool,
    #[serde(default)]
    pub body: Option<StoredBody>,
}

impl Details {
    pub const DEFAULT: Self = Self {
        settings: None,
        scale: Vec3::ONE,
        carrier: None,
        socket: None,
        is_welded: false,
        body: None,
    };
}

impl MapEntities for ExportedActor {
    fn map_entities<E: EntityMapper>(&mut self, mapper: &mut E) {
        if let Some(details) = &mut self.details {
            details.carrier.map_entities(mapper);
        }
    }
}
