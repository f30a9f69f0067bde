//! Curves through one quantity of one actor: fitting them to samples, and reading them back.

use std::f32::consts::TAU;

use bevy::math::{DVec3, I64Vec3, IVec3, Quat, Vec3};
use serde::{Deserialize, Serialize};

use crate::core::motion::pose::{turn_between, turned};

/// How far a curve may be from a sample, in the units of its track.
const TOLERANCE: f32 = 3.5;
pub(crate) const MAX_FINENESS: u8 = 10;

/// The quantity that a track holds.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Channel {
    Position,
    Rotation,
    Velocity,
    Acceleration,
    /// A character's yaw and pitch.
    View,
}

impl Channel {
    pub const ALL: [Self; 5] = [
        Self::Position,
        Self::Rotation,
        Self::Velocity,
        Self::Acceleration,
        Self::View,
    ];

    /// The size of a unit. Each step of `fineness` halves it.
    pub fn unit(self, fineness: u8) -> f64 {
        let coarsest = match self {
            Self::Position => 0.002,
            Self::Rotation => 0.004,
            Self::Velocity => 0.05,
            Self::Acceleration => 0.5,
            Self::View => 0.001,
        };
        coarsest / f64::from(1u32 << fineness)
    }
}

/// The fineness of rotation that keeps a point `reach` metres from the centre within a centimetre.
pub(crate) fn fineness_for(reach: f32) -> u8 {
    let swing = reach * TOLERANCE * Channel::Rotation.unit(0) as f32;
    ((swing / 0.0125).log2().ceil() as u8).min(MAX_FINENESS)
}

/// A kind of value that a curve can run through.
pub(crate) trait Value: Copy {
    fn from_vector(vector: DVec3) -> Self;
    fn to_vector(self) -> DVec3;
    fn moved(self, by: Vec3) -> Self;
    /// The displacement to `other`. A rotation has several, whole turns apart, and this picks the nearest to `hint`.
    fn way_to(self, other: Self, hint: Vec3) -> Vec3;
}

impl Value for DVec3 {
    fn from_vector(vector: DVec3) -> Self {
        vector
    }

    fn to_vector(self) -> DVec3 {
        self
    }

    fn moved(self, by: Vec3) -> Self {
        self + by.as_dvec3()
    }

    fn way_to(self, other: Self, _: Vec3) -> Vec3 {
        (other - self).as_vec3()
    }
}

impl Value for Quat {
    fn from_vector(vector: DVec3) -> Self {
        Self::from_scaled_axis(vector.as_vec3()).normalize()
    }

    fn to_vector(self) -> DVec3 {
        turn_between(Self::IDENTITY, self).as_dvec3()
    }

    fn moved(self, by: Vec3) -> Self {
        turned(self, by)
    }

    fn way_to(self, other: Self, hint: Vec3) -> Vec3 {
        let shortest = turn_between(self, other);
        if hint.length_squared() < 4.0 {
            return shortest;
        }
        let axis = shortest.normalize_or(hint.normalize());
        shortest + axis * TAU * ((hint - shortest).dot(axis) / TAU).round()
    }
}

/// One piece of a curve: a parabola, which a body in flight follows exactly.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Key {
    pub steps: u8,
    /// The displacement from the piece's start to its end, in the track's units.
    pub delta: IVec3,
    /// How far the piece's middle is from that straight line, in the track's units.
    pub bow: IVec3,
}

impl Key {
    fn at<V: Value>(&self, from: V, share: f32, unit: f64) -> V {
        let units =
            self.delta.as_vec3() * share + self.bow.as_vec3() * (4.0 * share * (1.0 - share));
        from.moved(units * unit as f32)
    }
}

/// A curve over consecutive steps. The value stays at its end until the next track begins.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Track {
    pub channel: Channel,
    pub fineness: u8,
    /// The step at which the curve has the value `start`, which is in units of `Channel::unit`.
    pub first: u32,
    pub start: I64Vec3,
    pub keys: Vec<Key>,
}

impl Track {
    /// Fits a curve to 1 to 256 `values`, one for each step from `first` on.
    pub fn fit<V: Value>(channel: Channel, fineness: u8, first: u32, values: &[V]) -> Self {
        let unit = channel.unit(fineness);
        let start = (values[0].to_vector() / unit).round();
        let mut travelled = vec![Vec3::ZERO];
        for (index, pair) in values.windows(2).enumerate() {
            travelled.push(travelled[index] + pair[0].way_to(pair[1], Vec3::ZERO));
        }
        let (mut keys, mut from, mut done) = (Vec::new(), V::from_vector(start * unit), 0);
        while done + 1 < values.len() {
            let key = longest_key(from, &values[done..], &travelled[done..], unit);
            (from, done) = (key.at(from, 1.0, unit), done + usize::from(key.steps));
            keys.push(key);
        }
        Self {
            channel,
            fineness,
            first,
            start: start.as_i64vec3(),
            keys,
        }
    }

    pub fn last(&self) -> u32 {
        self.first
            + self
                .keys
                .iter()
                .map(|key| u32::from(key.steps))
                .sum::<u32>()
    }

    /// The value at a time in steps.
    pub fn at<V: Value>(&self, time: f64) -> V {
        let unit = self.channel.unit(self.fineness);
        let mut value = V::from_vector(self.start.as_dvec3() * unit);
        let mut left = (time - f64::from(self.first)) as f32;
        for key in &self.keys {
            if left <= 0.0 {
                break;
            }
            value = key.at(value, (left / f32::from(key.steps)).min(1.0), unit);
            left -= f32::from(key.steps);
        }
        value
    }

    /// A track that holds this one's last value from `step` on.
    pub fn end(&self, step: u32) -> Self {
        let value = match self.channel {
            Channel::Rotation => self.at::<Quat>(f64::MAX).to_vector(),
            _ => self.at(f64::MAX),
        };
        let start = (value / self.channel.unit(self.fineness))
            .round()
            .as_i64vec3();
        Self {
            first: step,
            start,
            keys: Vec::new(),
            ..*self
        }
    }
}

/// A key that begins at `from`, in place of the first of `values`, and covers as many as it can.
fn longest_key<V: Value>(from: V, values: &[V], travelled: &[Vec3], unit: f64) -> Key {
    let way = |to: usize| from.way_to(values[to], travelled[to] - travelled[0]) / unit as f32;
    let through = |steps: usize| {
        let (delta, middle) = (way(steps).round(), steps.div_ceil(2));
        let share = middle as f32 / steps as f32;
        let off = way(middle) - delta * share;
        let bow = match steps == 1 || off.length() < TOLERANCE * 0.6 {
            true => Vec3::ZERO,
            false => off / (4.0 * share * (1.0 - share)),
        };
        Key {
            steps: steps as u8,
            delta: delta.as_ivec3(),
            bow: bow.round().as_ivec3(),
        }
    };
    let fits = |key: &Key| {
        let steps = usize::from(key.steps);
        // A parabola through both ends and the middle is furthest off near the quarters.
        [steps / 4, steps * 3 / 4]
            .into_iter()
            .chain(1..steps)
            .all(|step| {
                let curve = key.at(from, step as f32 / steps as f32, unit);
                curve.way_to(values[step], Vec3::ZERO).length() <= TOLERANCE * unit as f32
            })
    };
    let (mut best, mut too_many, mut tried) = (through(1), values.len(), values.len() - 1);
    while tried > usize::from(best.steps) {
        match Some(through(tried)).filter(fits) {
            Some(key) => best = key,
            None => too_many = tried,
        }
        tried = usize::from(best.steps).midpoint(too_many);
    }
    best
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fitted<V: Value>(channel: Channel, at: impl Fn(f32) -> V) -> Track {
        let values: Vec<_> = (0..=60).map(|step| at(step as f32 / 60.0)).collect();
        let track = Track::fit(channel, 0, 100, &values);
        for (step, &value) in (100..).zip(&values) {
            let gap = track
                .at::<V>(step.into())
                .way_to(value, Vec3::ZERO)
                .length();
            assert!(gap <= TOLERANCE * channel.unit(0) as f32, "{gap} at {step}");
        }
        track
    }

    #[test]
    fn a_throw_far_from_zero_and_a_fast_spin_take_one_key() {
        let throw = |t: f32| Vec3::new(9.0 * t, 5.0 * t - 4.9 * t * t, 0.0).as_dvec3() + 1e6;
        assert_eq!(fitted(Channel::Position, throw).keys.len(), 1);
        let spin = |t: f32| Quat::from_axis_angle(Vec3::new(0.6, 0.0, 0.8), 27.0 * t);
        assert_eq!(fitted(Channel::Rotation, spin).keys.len(), 1);
    }

    #[test]
    fn bounces_and_tumbling_stay_within_the_tolerance() {
        let bounce = |t: f32| DVec3::Y * f64::from((t * 11.0).sin().abs());
        assert!(fitted(Channel::Position, bounce).keys.len() < 20);
        fitted(Channel::Rotation, |t| {
            Quat::from_rotation_x(t * 9.0) * Quat::from_rotation_y(t * t * 20.0)
        });
    }
}
