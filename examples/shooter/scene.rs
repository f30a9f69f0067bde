//! The `[scene]` table of the settings file.

use bevy::prelude::*;
use serde::{Deserialize, Deserializer};

use crate::common::config::within;

#[derive(Resource, Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct ShooterScene {
    /// The side of the square floor.
    #[serde(deserialize_with = "floor")]
    pub floor: f32,
    #[serde(default)]
    pub barrels: Vec<Place>,
    #[serde(default)]
    pub blocks: Vec<BlockPlan>,
}

impl ShooterScene {
    /// Players start around a ring. Consecutive numbers are far apart.
    pub fn start(&self, number: u16) -> Vec3 {
        Quat::from_rotation_y(2.4 * f32::from(number)) * vec3(0.0, 1.0, 0.4 * self.floor)
    }
}

#[derive(Deserialize, Clone, Copy)]
#[serde(deny_unknown_fields)]
pub struct BlockPlan {
    pub at: Place,
    pub size: [Length; 3],
}

/// The middle of a thing's underside.
#[derive(Deserialize, Clone, Copy)]
pub struct Place(#[serde(deserialize_with = "place")] pub Vec3);

#[derive(Deserialize, Clone, Copy)]
pub struct Length(#[serde(deserialize_with = "length")] pub f32);

fn floor<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, 10.0..=200.0, "the floor's side")
}

fn length<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, 0.01..=200.0, "a length")
}

fn place<'de, D: Deserializer<'de>>(input: D) -> Result<Vec3, D::Error> {
    let place = <[f32; 3]>::deserialize(input)?;
    for part in place {
        within(part, -100.0..=100.0, "a coordinate")?;
    }
    Ok(place.into())
}
