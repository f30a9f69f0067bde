//! The `[scene]` table of the settings file, which the files in `assets/` explain key by key.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Deserializer, de::Error};

use crate::common::config::within;

#[derive(Resource, Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct ArenaScene {
    #[serde(default)]
    pub seed: u64,
    #[serde(deserialize_with = "length")]
    pub floor: f32,
    #[serde(default, rename = "block")]
    pub blocks: Vec<Block>,
    #[serde(default, rename = "stack")]
    pub stacks: Vec<Stack>,
    #[serde(default, rename = "ball")]
    pub balls: Vec<Ball>,
    #[serde(default, rename = "launcher")]
    pub launchers: Vec<Launcher>,
    #[serde(default, rename = "chain")]
    pub chains: Vec<Chain>,
    #[serde(default, rename = "ragdoll")]
    pub ragdolls: Vec<Exhibit>,
    #[serde(default, rename = "arch")]
    pub arches: Vec<Exhibit>,
    #[serde(default, rename = "car")]
    pub cars: Vec<ParkedCar>,
    #[serde(default, rename = "field")]
    pub fields: Vec<Field>,
    #[serde(default, rename = "plough")]
    pub ploughs: Vec<Plough>,
    #[serde(default, rename = "course")]
    pub courses: Vec<Course>,
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Course {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Block {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(deserialize_with = "size")]
    pub size: Vec3,
    #[serde(default, deserialize_with = "angle")]
    pub turn: f32,
    #[serde(default, deserialize_with = "angle")]
    pub tilt: f32,
    #[serde(default, deserialize_with = "spin")]
    pub spin: f32,
    #[serde(default, deserialize_with = "some_point")]
    pub turret: Option<Vec3>,
    pub lift: Option<Lift>,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Component, Deserialize, Clone, Copy)]
#[serde(deny_unknown_fields)]
pub struct Lift {
    #[serde(deserialize_with = "length")]
    pub rise: f32,
    #[serde(deserialize_with = "period")]
    pub every: Duration,
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct ParkedCar {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(default, deserialize_with = "angle")]
    pub turn: f32,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Stack {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(default, deserialize_with = "angle")]
    pub turn: f32,
    #[serde(deserialize_with = "rows")]
    pub rows: Vec<u32>,
    #[serde(deserialize_with = "length")]
    pub size: f32,
    #[serde(deserialize_with = "period")]
    pub rebuild_every: Duration,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Ball {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(deserialize_with = "length")]
    pub radius: f32,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Launcher {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(deserialize_with = "point")]
    pub target: Vec3,
    #[serde(deserialize_with = "length")]
    pub scatter: f32,
    #[serde(deserialize_with = "period")]
    pub flight: Duration,
    #[serde(deserialize_with = "period")]
    pub every: Duration,
    #[serde(deserialize_with = "period")]
    pub lifetime: Duration,
    #[serde(deserialize_with = "length")]
    pub radius: f32,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Chain {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(deserialize_with = "links")]
    pub links: usize,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Field {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(deserialize_with = "side")]
    pub side: u32,
    #[serde(deserialize_with = "length")]
    pub spacing: f32,
    #[serde(deserialize_with = "length")]
    pub size: f32,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Plough {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(deserialize_with = "length")]
    pub size: f32,
    #[serde(deserialize_with = "length")]
    pub roam: f32,
    #[serde(deserialize_with = "length")]
    pub reach: f32,
    #[serde(deserialize_with = "period")]
    pub every: Duration,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

/// A ragdoll or an arch.
#[derive(Deserialize, Clone)]
#[serde(deny_unknown_fields)]
pub struct Exhibit {
    #[serde(deserialize_with = "point")]
    pub at: Vec3,
    #[serde(default, deserialize_with = "angle")]
    pub turn: f32,
    #[serde(deserialize_with = "period")]
    pub rebuild_every: Duration,
    #[serde(deserialize_with = "colour")]
    pub colour: [u8; 3],
}

impl Exhibit {
    pub fn pose(&self) -> Transform {
        Transform::from_translation(self.at).with_rotation(Quat::from_rotation_y(self.turn))
    }
}

fn checked_length<E: Error>(metres: f32) -> Result<f32, E> {
    within(metres, 0.05..=500.0, "a length in metres")
}

fn length<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    checked_length(f32::deserialize(input)?)
}

fn size<'de, D: Deserializer<'de>>(input: D) -> Result<Vec3, D::Error> {
    vector(input, checked_length)
}

fn point<'de, D: Deserializer<'de>>(input: D) -> Result<Vec3, D::Error> {
    vector(input, |metres| {
        within(metres, -500.0..=500.0, "a coordinate in metres")
    })
}

fn some_point<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec3>, D::Error> {
    point(input).map(Some)
}

fn vector<'de, D: Deserializer<'de>>(
    input: D,
    check: impl Fn(f32) -> Result<f32, D::Error>,
) -> Result<Vec3, D::Error> {
    match Vec::<f32>::deserialize(input)?[..] {
        [x, y, z] => Ok(Vec3::new(check(x)?, check(y)?, check(z)?)),
        _ => Err(D::Error::custom("expected three numbers: [x, y, z]")),
    }
}

fn angle<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, -6.3..=6.3, "an angle in radians")
}

fn spin<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    let what = "a spin in radians a second";
    within(f32::deserialize(input)?, -20.0..=20.0, what)
}

fn period<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    within(f64::deserialize(input)?, 0.1..=600.0, "a time in seconds").map(Duration::from_secs_f64)
}

fn rows<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<u32>, D::Error> {
    let rows = Vec::<u32>::deserialize(input)?;
    within(rows.len(), 1..=30, "the number of rows")?;
    rows.into_iter()
        .map(|crates| within(crates, 1..=30, "the number of crates in a row"))
        .collect()
}

fn side<'de, D: Deserializer<'de>>(input: D) -> Result<u32, D::Error> {
    within(u32::deserialize(input)?, 1..=100, "the cubes along a side")
}

fn links<'de, D: Deserializer<'de>>(input: D) -> Result<usize, D::Error> {
    within(usize::deserialize(input)?, 1..=30, "the number of links")
}

fn colour<'de, D: Deserializer<'de>>(input: D) -> Result<[u8; 3], D::Error> {
    let text = String::deserialize(input)?;
    text.strip_prefix('#')
        .filter(|digits| digits.len() == 6 && !digits.starts_with('+'))
        .and_then(|digits| u32::from_str_radix(digits, 16).ok())
        .map(u32::to_be_bytes)
        .map(|[_, red, green, blue]| [red, green, blue])
        .ok_or_else(|| {
            D::Error::custom(format!("expected a colour like \"#ff8800\", not {text:?}"))
        })
}
