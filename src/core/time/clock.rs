//! The tick that all peers share.

use std::ops::RangeInclusive;
use std::{
    ops::{Add, Sub},
    time::Duration,
};

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

/// The fixed steps that a peer takes over, from the server or from Rapier's settings.
pub(crate) const STEPS: RangeInclusive<Duration> =
    Duration::from_micros(500)..=Duration::from_secs(1);

/// The number of one of the server's fixed steps. It wraps, so compare with [`since`](Self::since).
#[derive(Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
#[serde(rename = "ActorTick")]
pub struct Tick(u32);

impl Tick {
    /// The type's serde name, by which a saved world finds the ticks in a game's values.
    pub(crate) const SERDE_NAME: &str = "ActorTick";

    /// The tick with this number.
    pub const fn new(number: u32) -> Self {
        Self(number)
    }

    /// The tick's number.
    pub const fn get(self) -> u32 {
        self.0
    }

    /// How many ticks after `other` this is; negative if before.
    pub const fn since(self, other: Self) -> i32 {
        self.0.wrapping_sub(other.0) as i32
    }

    pub(crate) fn earlier(self, other: Self) -> Self {
        if self.since(other) <= 0 { self } else { other }
    }

    pub(crate) fn later(self, other: Self) -> Self {
        if self.since(other) >= 0 { self } else { other }
    }
}

impl Add<i32> for Tick {
    type Output = Self;

    fn add(self, ticks: i32) -> Self {
        Self(self.0.wrapping_add_signed(ticks))
    }
}

impl Sub<i32> for Tick {
    type Output = Self;

    fn sub(self, ticks: i32) -> Self {
        Self(self.0.wrapping_sub_signed(ticks))
    }
}

/// The server's physics tick, or a client's estimate of it.
///
/// A client stays in sync by running its fixed steps slightly sooner or later. The timestep never changes.
#[derive(Resource, Reflect, Debug, Default)]
#[type_path = "bevy_replicon_actors::clock"]
#[reflect(Resource)]
pub struct ActorClock {
    pub(crate) tick: Tick,
    pub(crate) round_trip: Duration,
    /// The send interval: the ticks between the snapshots that a client receives.
    pub(crate) interval: u8,
}

impl ActorClock {
    /// A clock whose next step follows `tick`. Insert it before any actor exists.
    #[cfg(feature = "testing")]
    pub fn starting_at(tick: Tick) -> Self {
        Self { tick, ..default() }
    }

    /// Within a fixed step, that step's tick. Elsewhere, the latest step's.
    pub fn tick(&self) -> Tick {
        self.tick
    }

    /// A client's round trip to the server. Zero on the authority.
    pub fn round_trip(&self) -> Duration {
        self.round_trip
    }
}

pub(crate) fn advance(mut clock: ResMut<ActorClock>) {
    clock.tick = clock.tick + 1;
}

/// A time on the server's clock, between ticks.
#[derive(Reflect, Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct TickTime {
    /// The latest whole tick.
    pub tick: Tick,
    /// The share of the next tick that has passed, from 0 to 1.
    pub fraction: f32,
}

impl TickTime {
    /// The time a fractional number of `ticks` before `tick`.
    pub(crate) fn before(tick: Tick, ticks: f32) -> Self {
        Self {
            tick: tick - ticks.ceil() as i32,
            fraction: ticks.ceil() - ticks,
        }
    }

    /// The start of a step that ends at `self`: the previously `shown` time, or one tick before `self` if time jumped.
    pub(crate) fn step_from(self, shown: Self) -> Self {
        match self.since(shown.tick) - shown.fraction {
            -0.5..1.5 => shown,
            _ => Self {
                tick: self.tick - 1,
                ..self
            },
        }
    }

    /// How many ticks after `tick` this is; negative if before.
    pub fn since(self, tick: Tick) -> f32 {
        self.tick.since(tick) as f32 + self.fraction
    }
}

/// The whole number of fixed steps that is nearest to `time`.
pub(crate) fn ticks_in(time: Duration, step: Duration) -> i32 {
    time.div_duration_f32(step).round() as i32
}
