//! Error and roughness, worked out from recorded positions.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

/// Frames recorded ahead of the measured ones, for a time shift to look back into.
pub const LEAD_IN: usize = 16;

/// Slower bodies are left out of the error, which the many at rest would otherwise water down.
pub const MOVING_METRES_A_SECOND: f32 = 0.1;

/// One body in one frame.
#[derive(Clone, Copy)]
pub struct Sample {
    /// Where it is on the server.
    pub truth: Vec3,
    /// Its speed on the server.
    pub speed: f32,
    /// Where the client draws it.
    pub drawn: Vec3,
    pub drawn_rotation: Quat,
}

impl Sample {
    /// Leaves the body out of the error, as one at rest is, unless it `counts`.
    pub fn counted_if(self, counts: bool) -> Self {
        let speed = if counts { self.speed } else { 0.0 };
        Self { speed, ..self }
    }
}

/// Every body in each frame, starting [`LEAD_IN`] frames before the measured ones.
#[derive(Default, Deref, DerefMut)]
pub struct Recording(Vec<Vec<Sample>>);

#[derive(Serialize, Deserialize, Clone, Copy)]
pub struct Error {
    pub mean_cm: f64,
    pub p99_cm: f64,
    /// How far back the server's positions were taken from.
    pub shift_ticks: f64,
}

impl Recording {
    /// The error at whichever shift, of up to `ticks` and in half ticks, gives the lowest mean.
    pub fn error_within(&self, ticks: usize) -> Error {
        (0..=2 * ticks)
            .map(|half_ticks| self.error_at(half_ticks))
            .min_by(|a, b| a.mean_cm.total_cmp(&b.mean_cm))
            .unwrap()
    }

    /// The error at the best shift either way. A negative shift means drawing ahead of the server.
    pub fn error_early_or_late(mut self) -> Error {
        let most = LEAD_IN - 1;
        let late = self.error_within(most);
        self.look_ahead(&vec![most; self.len() - most]);
        let mut early = self.error_within(most);
        early.shift_ticks -= most as f64;
        std::cmp::min_by(late, early, |a, b| a.mean_cm.total_cmp(&b.mean_cm))
    }

    /// Pairs what each frame drew with the server's bodies that many frames later, and drops the
    /// frames after the last lead.
    pub fn look_ahead(&mut self, leads: &[usize]) {
        for (now, lead) in leads.iter().enumerate() {
            for body in 0..self[now].len() {
                let Sample { truth, speed, .. } = self[now + lead][body];
                (self[now][body].truth, self[now][body].speed) = (truth, speed);
            }
        }
        self.truncate(leads.len());
    }

    fn error_at(&self, half_ticks: usize) -> Error {
        let mut errors = Vec::new();
        for now in LEAD_IN..self.len() {
            let earlier = &self[now - half_ticks.div_ceil(2)];
            let later = &self[now - half_ticks / 2];
            for ((shown, earlier), later) in self[now].iter().zip(earlier).zip(later) {
                if later.speed > MOVING_METRES_A_SECOND {
                    let truth = earlier.truth.midpoint(later.truth);
                    errors.push(f64::from(shown.drawn.distance(truth)) * 100.0);
                }
            }
        }
        Error {
            mean_cm: errors.iter().sum::<f64>() / errors.len() as f64,
            p99_cm: percentile(&mut errors, 99),
            shift_ticks: half_ticks as f64 / 2.0,
        }
    }

    /// Over all bodies, so that a mesh that trembles while its body rests counts too.
    pub fn roughness(&self) -> f64 {
        self.second_differences(|sample| sample.drawn)
            / self.second_differences(|sample| sample.truth)
    }

    fn second_differences(&self, position: fn(&Sample) -> Vec3) -> f64 {
        self[LEAD_IN - 2..]
            .windows(3)
            .flat_map(|frames| frames[0].iter().zip(&frames[1]).zip(&frames[2]))
            .map(|((a, b), c)| (position(c) - position(b)) - (position(b) - position(a)))
            .map(|change| f64::from(change.length()))
            .sum()
    }

    /// The largest distance from a mesh to its body, moving or not.
    pub fn worst_error_mm(&self) -> f64 {
        let gaps = self.iter().flatten().map(|s| s.drawn.distance(s.truth));
        f64::from(gaps.fold(0.0, f32::max)) * 1000.0
    }

    /// How many meshes ever moved or turned, by however little.
    pub fn meshes_that_moved(&self) -> usize {
        let pose = |sample: &Sample| (sample.drawn, sample.drawn_rotation);
        (0..self[0].len())
            .filter(|&body| self.iter().any(|f| pose(&f[body]) != pose(&self[0][body])))
            .count()
    }
}

pub fn percentile(values: &mut [f64], percent: usize) -> f64 {
    let rank = values.len() * percent / 100;
    *values.select_nth_unstable_by(rank, f64::total_cmp).1
}
