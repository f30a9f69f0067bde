//! The speed of the world's time, and the changes to it that are scheduled.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;

use super::clock::Tick;
use crate::core::settings::{SettingError, within};

/// The most changes that can wait for their tick.
const MAX_SCHEDULED: usize = 16;

/// The speed of the world's time, which is that of the authority's `Time<Virtual>`.
///
/// To change the speed at once, pause or scale the authority's `Time<Virtual>`. Clients follow with no
/// code of their own.
#[derive(Resource, Debug)]
pub struct WorldTime {
    pub(crate) speed: f32,
    /// Speed changes, in order of tick. A client knows only the first.
    pub(crate) scheduled: VecDeque<(Tick, f32)>,
    pub(crate) earliest: Tick,
    /// Whether Rapier's pipeline is switched off, which pauses the world while Bevy's fixed steps go on.
    pub(crate) is_halted: bool,
    /// Whether a client is smoothing its meshes back, after predicting past a change of speed.
    pub(crate) is_gliding: bool,
    /// Whether the world comes from a recording.
    pub(crate) is_played: bool,
}

impl Default for WorldTime {
    fn default() -> Self {
        Self {
            speed: 1.0,
            scheduled: VecDeque::new(),
            earliest: Tick::default(),
            is_halted: false,
            is_gliding: false,
            is_played: false,
        }
    }
}

impl WorldTime {
    /// World seconds per real second, on any peer. Zero while the world is paused.
    pub fn speed(&self) -> f32 {
        self.speed
    }

    /// Whether the world is paused. A client pausing its own `Time<Virtual>` does not count.
    pub fn is_paused(&self) -> bool {
        self.speed == 0.0
    }

    /// Makes every peer change to `speed` once it has run and drawn `tick`. Call it on the authority.
    ///
    /// The speed is from 0.05 to 4, or zero to pause. A tick that has passed means at once, and a
    /// second change for a tick replaces the first. Up to 16 changes can wait.
    pub fn schedule(&mut self, tick: Tick, speed: f32) -> Result<(), SettingError> {
        if speed != 0.0 {
            within("speed", speed, 0.05..=4.0)?;
        }
        self.scheduled.retain(|&(own, _)| own != tick);
        within(
            "scheduled changes",
            self.scheduled.len() + 1,
            0..=MAX_SCHEDULED,
        )?;
        let place = self
            .scheduled
            .partition_point(|&(own, _)| own.since(tick) < 0);
        self.scheduled.insert(place, (tick, speed));
        Ok(())
    }

    /// On the authority, the first tick for which a change would reach every client in time.
    pub fn earliest_tick(&self) -> Tick {
        self.earliest
    }

    /// The tick and speed of the next scheduled change, on any peer.
    pub(crate) fn next_change(&self) -> Option<(Tick, f32)> {
        self.scheduled.front().copied()
    }

    /// Drops every scheduled change. Call it on the authority.
    pub fn cancel(&mut self) {
        self.scheduled.clear();
    }

    /// The share of the latest step that is drawn. A pause shows all of it.
    pub(crate) fn drawn_share(&self, fixed: &Time<Fixed>) -> f32 {
        if self.is_paused() {
            1.0
        } else {
            fixed.overstep_fraction()
        }
    }

    /// Converts world time to real time when the world runs fast, and otherwise leaves it unchanged. Network delays are
    /// converted to ticks with this, and so keep their length in ticks in slow motion.
    pub(crate) fn hurried(&self, time: Duration) -> Duration {
        if self.speed > 1.0 {
            time.div_f32(self.speed)
        } else {
            time
        }
    }
}

/// How long a client takes to smooth its meshes back after predicting past a pause or change of speed.
/// The client overshot by about a round trip, so meshes return more slowly than they were moving.
pub(crate) fn glide_time(round_trip: Duration) -> Duration {
    let overrun = round_trip + Duration::from_millis(60);
    (overrun * 2).min(Duration::from_millis(750))
}

/// Sets the speed of `time`. Zero pauses it, and keeps its relative speed for when it resumes.
pub(crate) fn set_speed(time: &mut Time<Virtual>, speed: f32) {
    if speed == 0.0 {
        time.pause();
    } else {
        time.unpause();
        time.set_relative_speed(speed);
    }
}
