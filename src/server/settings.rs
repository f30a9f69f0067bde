//! When actors are sent, and to whom.

use std::time::Duration;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::core::settings::{Setting, SettingError, check, seconds, up_to};

/// When the server sends an actor's state.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::server"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct SendSettings {
    /// Send ticks a second, from 4 to 240, and at most one for each fixed step.
    pub rate: f32,
    /// An actor is sent once it is this many metres off the path that its last state implies,
    /// counting velocity and rotation too. Zero sends every change. Up to 1.
    pub tolerance: f32,
    /// A moving actor is sent at least this often regardless. Up to 2 s.
    #[serde(with = "seconds")]
    pub refresh: Duration,
}

impl Default for SendSettings {
    fn default() -> Self {
        Self {
            rate: 20.0,
            tolerance: 0.03,
            refresh: Duration::from_secs(1),
        }
    }
}

impl Setting for SendSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, rate in 4.0..=240.0, tolerance in 0.0..=1.0, refresh in up_to(2))
    }
}

/// How near to a client's viewers an actor must be for that client to have it.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::server::relevancy"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct RelevancySettings {
    /// In metres, from a viewer to the actor's edge. [`NetActor::relevancy`](crate::NetActor::relevancy) overrides this
    /// for one actor.
    pub range: f32,
    /// An actor that a client has stays relevant until it is this share beyond the range. Up to 1.
    pub hysteresis: f32,
    /// Makes every actor relevant, whatever its distance or its own range. Filters still apply.
    #[reflect(default)]
    pub everything: bool,
}

impl RelevancySettings {
    /// Shows a client every actor. Insert it as the resource, or in an
    /// [`ActorOverride`](crate::ActorOverride) on one client's entity.
    pub const EVERYTHING: Self = Self {
        everything: true,
        ..Self::DEFAULT
    };

    const DEFAULT: Self = Self {
        range: 150.0,
        hysteresis: 0.1,
        everything: false,
    };
}

impl Default for RelevancySettings {
    fn default() -> Self {
        Self::DEFAULT
    }
}

impl Setting for RelevancySettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, range in 0.0..=1e6, hysteresis in 0.0..=1.0)
    }
}

/// Spares a server with many clients most of replicon's work.
///
/// While it is enabled, an actor of which replicon has nothing to send has [`QuietActor`](crate::QuietActor) in place of
/// `Replicated`. Clients see no difference, but the server's own queries and observers of `Replicated` do.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::server"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct LargeServerSettings {
    /// Off by default. It can change at any time.
    pub enabled: bool,
    /// Replicon's ticks a second while this is enabled, from 4 to 240, and at most one for each fixed step. Spawns,
    /// components and messages wait for a tick, but movement does not. A game that sets `ServerPlugin::tick_schedule` to
    /// `None` keeps its own rate.
    pub replicon_rate: f32,
}

impl LargeServerSettings {
    /// Enabled, with replicon at 20 Hz.
    pub const ENABLED: Self = Self {
        enabled: true,
        replicon_rate: 20.0,
    };
}

impl Default for LargeServerSettings {
    fn default() -> Self {
        Self {
            enabled: false,
            replicon_rate: Self::ENABLED.replicon_rate,
        }
    }
}

impl Setting for LargeServerSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, replicon_rate in 4.0..=240.0)
    }
}

impl SendSettings {
    /// The time between send ticks.
    pub(crate) fn interval(&self) -> Duration {
        Duration::from_secs_f32(1.0 / self.rate)
    }
}
