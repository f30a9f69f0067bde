//! The settings file: a game's scene, the simulated link and the plugin's settings.

use std::{fmt::Display, fs, ops::RangeInclusive, path::Path, time::Duration};

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use clap::ValueEnum;
use serde::{
    Deserialize, Deserializer,
    de::{DeserializeOwned, Error},
};
use toml::de::DeTable;

pub const MAX_BOTS: u8 = 32;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config<S> {
    pub scene: S,
    #[serde(default, deserialize_with = "bots")]
    pub bots: u8,
    #[serde(default = "perfect", deserialize_with = "link")]
    pub link: Link,
    #[serde(default)]
    pub actors: ActorSettings,
}

impl<S: DeserializeOwned> Config<S> {
    /// Reads `file`, or the built-in text if there is none.
    pub fn load(file: Option<&Path>, built_in: &str) -> Result<Self, String> {
        let Some(file) = file else {
            return Self::parse("built-in settings", built_in);
        };
        let name = file.display().to_string();
        let text =
            fs::read_to_string(file).map_err(|error| format!("cannot read {name}: {error}"))?;
        Self::parse(&name, &text)
    }

    /// An error is one line: `name:line: cause`.
    pub fn parse(name: &str, text: &str) -> Result<Self, String> {
        let locate = |offset: Option<usize>, cause: &dyn Display| {
            let before = text.bytes().take(offset.unwrap_or(0));
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            format!("{name}:{line}: {cause}")
        };

        let config: Self = toml::from_str(text)
            .map_err(|error| locate(error.span().map(|span| span.start), &error.message()))?;
        for (table, result) in config.actors.validate() {
            result.map_err(|error| locate(offset_of(text, table, error.field), &error))?;
        }
        Ok(config)
    }
}

/// Where the value of `actors.<table>.<field>` starts, or else its table.
fn offset_of(text: &str, table: &str, field: &str) -> Option<usize> {
    let document = DeTable::parse(text).ok()?;
    let table = document.get_ref().get("actors")?.get_ref().get(table)?;
    Some(table.get_ref().get(field).unwrap_or(table).span().start)
}

/// The plugin's own resources, which come with serde support and defaults.
#[derive(Deserialize, Default)]
#[serde(default, deny_unknown_fields)]
pub struct ActorSettings {
    pub correction: Correction,
    pub input_delay: InputDelay,
    pub send: SendSettings,
    pub budget: BudgetSettings,
    pub relevancy: RelevancySettings,
    pub large_server: LargeServerSettings,
    pub rewind: RewindSettings,
    pub steer: SteerSettings,
    pub predict: PredictSettings,
    pub interpolate: InterpolateSettings,
    pub receive: ReceiveSettings,
    pub character: CharacterSettings,
    pub smoothing: SmoothingSettings,
}

impl ActorSettings {
    fn validate(&self) -> [(&str, Result<(), SettingError>); 12] {
        [
            ("input_delay", self.input_delay.validate()),
            ("send", self.send.validate()),
            ("budget", self.budget.validate()),
            ("relevancy", self.relevancy.validate()),
            ("large_server", self.large_server.validate()),
            ("rewind", self.rewind.validate()),
            ("steer", self.steer.validate()),
            ("predict", self.predict.validate()),
            ("interpolate", self.interpolate.validate()),
            ("receive", self.receive.validate()),
            ("character", self.character.validate()),
            ("smoothing", self.smoothing.validate()),
        ]
    }

    pub fn insert_into(&self, app: &mut App) {
        app.insert_resource(self.correction)
            .insert_resource(self.input_delay)
            .insert_resource(self.send)
            .insert_resource(self.budget)
            .insert_resource(self.relevancy)
            .insert_resource(self.large_server)
            .insert_resource(self.rewind)
            .insert_resource(self.steer)
            .insert_resource(self.predict)
            .insert_resource(self.interpolate)
            .insert_resource(self.receive)
            .insert_resource(self.character)
            .insert_resource(self.smoothing);
    }
}

/// Checks a number while it is being read, so that the error carries its line.
pub fn within<T: PartialOrd + Display, E: Error>(
    value: T,
    range: RangeInclusive<T>,
    what: &str,
) -> Result<T, E> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(E::custom(format!(
        "{what} must be from {least} to {most}, not {value}"
    )))
}

/// The links that flags and keys choose from.
#[derive(ValueEnum, Clone, Copy)]
pub enum LinkPreset {
    Perfect,
    Typical,
    Bad,
}

impl LinkPreset {
    pub fn link(self) -> Link {
        match self {
            Self::Perfect => Link::PERFECT,
            Self::Typical => Link::TYPICAL,
            Self::Bad => Link::BAD,
        }
    }
}

fn bots<'de, D: Deserializer<'de>>(input: D) -> Result<u8, D::Error> {
    within(u8::deserialize(input)?, 0..=MAX_BOTS, "the number of bots")
}

fn perfect() -> Link {
    Link::PERFECT
}

fn link<'de, D: Deserializer<'de>>(input: D) -> Result<Link, D::Error> {
    #[derive(Deserialize, Default)]
    #[serde(default, deny_unknown_fields)]
    struct Table {
        #[serde(deserialize_with = "delay")]
        delay: Duration,
        #[serde(deserialize_with = "delay")]
        jitter: Duration,
        #[serde(deserialize_with = "loss")]
        loss: f32,
    }

    Table::deserialize(input).map(|table| Link {
        delay: table.delay,
        jitter: table.jitter,
        loss: table.loss,
    })
}

fn delay<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    within(f64::deserialize(input)?, 0.0..=2.0, "a delay in seconds").map(Duration::from_secs_f64)
}

fn loss<'de, D: Deserializer<'de>>(input: D) -> Result<f32, D::Error> {
    within(f32::deserialize(input)?, 0.0..=1.0, "the share lost")
}
