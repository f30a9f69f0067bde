//! Estimates a steady force that only the server applies, so that it does not cause endless
//! corrections.

use bevy::prelude::*;

use crate::core::time::clock::Tick;

/// The most ticks over which a velocity error is assumed to have built up.
const MAX_GAP: i32 = 40;
/// In metres a second squared. Less is quantization noise, and more is an impact.
const PLAUSIBLE: std::ops::Range<f32> = 0.5..40.0;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ForceEstimate {
    /// The acceleration that prediction adds.
    pub pull: Vec3,
    /// The last correction's tick, and the acceleration that would have explained it.
    last: Option<(Tick, Vec3)>,
}

impl ForceEstimate {
    /// Learns from a velocity error of `miss`. A single error may be a collision, so it takes two
    /// similar errors in a row to start an estimate.
    pub fn learn(&mut self, tick: Tick, miss: Vec3, step: f32) {
        let gap = self
            .last
            .map(|(then, _)| tick.since(then))
            .filter(|&gap| gap > 0);
        let unexplained = gap.map_or(Vec3::ZERO, |gap| miss / (gap.min(MAX_GAP) as f32 * step));
        let is_repeat = self
            .last
            .is_some_and(|(_, before)| before.distance(unexplained) < 0.25 * unexplained.length());
        let is_trim = unexplained.length() < 0.7 * self.pull.length();
        let pull = if is_repeat || is_trim {
            self.pull + unexplained
        } else {
            Vec3::ZERO
        };
        self.pull = if PLAUSIBLE.contains(&pull.length()) {
            pull
        } else {
            Vec3::ZERO
        };
        self.last = Some((tick, unexplained));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pulls<const N: usize>(misses: [f32; N]) -> [f32; N] {
        let (mut force, mut tick) = (ForceEstimate::default(), Tick::default());
        misses.map(|miss| {
            tick = tick + 5;
            force.learn(tick, Vec3::X * miss, 0.02);
            force.pull.x.round()
        })
    }

    #[test]
    fn a_steady_force_is_learnt_trimmed_and_dropped() {
        assert_eq!(pulls([0.4, 0.4, 0.4, 0.1, -0.5]), [0.0, 0.0, 4.0, 5.0, 0.0]);
    }

    #[test]
    fn bumps_teach_nothing() {
        assert_eq!(pulls([0.4, 2.0, 0.3, -0.3, 1.0]), [0.0; 5]);
    }
}
