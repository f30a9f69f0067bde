//! Tracks the speed of the server's world time, for pauses and slow motion.
//!
//! The clock estimate follows a steady clock, which runs at full speed even while the world is slow or paused.
//! `KnownPace` converts that clock's readings to the world's time.

use crate::core::time::clock::Tick;
use crate::wire::{pace::Pace, stamp::Stamp};

/// The pace as of the newest header. Times are in seconds since the client's epoch.
#[derive(Debug, Default)]
pub(crate) struct KnownPace {
    block: Option<Pace>,
    /// The header's tick.
    pub tick: Tick,
    /// The world's time when the header was written.
    world: f64,
    /// The steady clock's reading minus the world's time, when the header was written.
    skew: f64,
}

impl KnownPace {
    pub fn note(&mut self, block: Option<Pace>, tick: Tick, world: f64) {
        if let Some(new) = block {
            let before = self.block.filter(|old| old.spell == new.spell);
            let gained = new.skew.wrapping_sub(before.map_or(0, |old| old.skew)) as i32;
            self.skew += f64::from(gained) * Stamp::UNIT.as_secs_f64();
        }
        (self.block, self.tick, self.world) = (block, tick, world);
    }

    /// The steady clock's reading when the header was written.
    pub fn steady(&self) -> f64 {
        self.world + self.skew
    }

    pub fn speed(&self) -> f32 {
        self.block.map_or(1.0, |block| block.speed.get())
    }

    pub fn next_change(&self) -> Option<(Tick, f32)> {
        self.block?.next.map(|(tick, speed)| (tick, speed.get()))
    }

    /// The world's time at a reading of the steady clock. `change` is the world's time of the next
    /// change, and the speed after it.
    pub fn world_at(&self, steady: f64, change: Option<(f64, f32)>) -> f64 {
        let speed = f64::from(self.speed());
        let world = self.world + (steady - self.steady()) * speed;
        match change {
            Some((at, next)) if world > at && speed > 0.0 => {
                at + (world - at) / speed * f64::from(next)
            }
            _ => world,
        }
    }
}
