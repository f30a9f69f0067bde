//! The sensors that change how a character moves.

use bevy::prelude::*;
use bevy_rapier3d::prelude::Sensor;
use serde::{Deserialize, Serialize};

/// Makes a collider a body of water, in which characters swim. It adds `Sensor`, and replicates.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::character::volumes"]
#[reflect(Component)]
#[require(Sensor)]
#[non_exhaustive]
pub struct Water {
    /// The velocity at which the water carries a swimmer, in metres a second in the world's axes.
    pub current: Vec3,
}

impl Water {
    /// Water that flows.
    pub fn flowing(current: Vec3) -> Self {
        Self { current }
    }
}

/// Makes a collider a ladder. It adds `Sensor`, and replicates.
///
/// Put the ladder against a solid wall, with its forward direction, −Z, into the wall. Moving that way climbs it.
#[derive(Component, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq)]
#[type_path = "bevy_replicon_actors::simulation::character::volumes"]
#[reflect(Component)]
#[require(Sensor)]
#[non_exhaustive]
pub struct Ladder {}
