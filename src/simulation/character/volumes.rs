//! The sensors that change how a character moves.

use bevy::prelude::*;
use bevy_rapier3d::prelude::Sensor;
use serde::{Deserialize, Serialize};

/// Makes a collider a body of water, in which characters swim. It brings `Sensor`, and replicates.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::character::volumes"]
#[reflect(Component)]
#[require(Sensor)]
#[non_exhaustive]
pub struct Water {
    /// The velocity at which it carries a swimmer, in metres a second in the world's axes.
    pub current: Vec3,
}

impl Water {
    /// Water that flows.
    pub fn flowing(current: Vec3) -> Self {
        Self { current }
    }
}

/// Makes a collider a ladder. It brings `Sensor`, and replicates.
///
/// Put it against something solid, facing that: moving along its forward direction, −Z, climbs it.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::character::volumes"]
#[reflect(Component)]
#[require(Sensor)]
#[non_exhaustive]
pub struct Ladder {}
