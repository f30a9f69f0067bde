//! The ferry's course, which is the `[scene]` table of the settings file.

use std::{f64::consts::TAU, time::Duration};

use bevy::prelude::*;
use serde::{Deserialize, Deserializer};

use crate::common::config::within;

#[derive(Resource, Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Voyage {
    #[serde(deserialize_with = "speed")]
    speed: f64,
    #[serde(deserialize_with = "radius")]
    pub radius: f64,
    #[serde(deserialize_with = "roll")]
    roll: f64,
    #[serde(deserialize_with = "period")]
    roll_period: f64,
    #[serde(deserialize_with = "crates")]
    pub loose_crates: u8,
}

impl Voyage {
    /// The middle of the deck, this long after the start. The bow is towards -Z.
    pub fn pose(&self, time: Duration) -> Transform {
        let seconds = time.as_secs_f64();
        let heading = (seconds * self.speed / self.radius % TAU) as f32;
        let roll = (self.roll * (seconds * TAU / self.roll_period).sin()) as f32;
        let turn = Quat::from_rotation_y(heading);
        Transform::from_translation(turn * Vec3::X * self.radius as f32)
            .with_rotation(turn * Quat::from_rotation_z(roll))
    }

    /// The velocity of a point that is given in the deck's axes.
    pub fn velocity(&self, time: Duration, point: Vec3) -> Vec3 {
        let moment = Duration::from_millis(20);
        (self.pose(time + moment) * point - self.pose(time) * point) / moment.as_secs_f32()
    }
}

fn speed<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 0.0..=20.0, "the speed")
}

fn radius<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 50.0..=300.0, "the radius")
}

fn roll<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 0.0..=0.3, "the roll")
}

fn period<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 2.0..=60.0, "the roll's period")
}

fn crates<'de, D: Deserializer<'de>>(input: D) -> Result<u8, D::Error> {
    within(u8::deserialize(input)?, 0..=16, "the number of crates")
}
