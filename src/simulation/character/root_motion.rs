//! Movement that follows a curve, a timed force or a straight line, in place of input.

use std::time::Duration;

use bevy::{platform::collections::HashMap, prelude::*};
use serde::{Deserialize, Serialize};

use crate::core::settings::{SettingError, within};
use crate::wire::quantize::Thousandths;

/// The longest that root motion lasts.
const LONGEST: Duration = Duration::from_secs(60);
const MAX_SAMPLES: usize = 65_536;

/// A displacement and a turn over time, such as an animation's root bone makes in a roll.
#[derive(Debug, Clone, PartialEq)]
pub struct RootMotionCurve {
    duration: Duration,
    samples: Vec<(Vec3, f32)>,
    /// Whether the curve changes height, and so replaces gravity.
    lifts: bool,
}

impl RootMotionCurve {
    /// A curve through 2 to 65,536 samples, evenly spaced over up to a minute. Each is a position in
    /// the character's own axes at the start, where forward is −Z, and a turn about its Y in radians.
    ///
    /// If the height never changes, the character keeps to the ground and falls as usual.
    pub fn new(
        duration: Duration,
        samples: impl IntoIterator<Item = (Vec3, f32)>,
    ) -> Result<Self, SettingError> {
        let samples: Vec<_> = samples.into_iter().take(MAX_SAMPLES + 1).collect();
        within("duration", duration, Duration::from_millis(1)..=LONGEST)?;
        within("samples", samples.len(), 2..=MAX_SAMPLES)?;
        for &(position, turn) in &samples {
            within("position", position.length(), 0.0..=1e4)?;
            within("turn", turn, -1e4..=1e4)?;
        }
        Ok(Self {
            duration,
            lifts: samples.iter().any(|sample| sample.0.y != samples[0].0.y),
            samples,
        })
    }

    /// How long it takes.
    pub fn duration(&self) -> Duration {
        self.duration
    }

    fn at(&self, time: Duration) -> (Vec3, f32) {
        let last = self.samples.len() - 1;
        let place = time.div_duration_f32(self.duration).min(1.0) * last as f32;
        let index = (place as usize).min(last - 1);
        let (from, to, share) = (
            self.samples[index],
            self.samples[index + 1],
            place - index as f32,
        );
        (from.0.lerp(to.0, share), from.1.lerp(to.1, share))
    }
}

/// The game's root motion curves, each under an id that the game chooses. Fill it identically on every peer.
#[derive(Resource, Debug, Default, Deref, DerefMut)]
pub struct RootMotionCurves(HashMap<u16, RootMotionCurve>);

/// A scripted movement for a character to [`play`](crate::CharacterMotion::play), and its elapsed time.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq, Eq)]
pub struct RootMotion {
    source: Source,
    elapsed_micros: u32,
}

#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq, Eq)]
enum Source {
    Curve(u16),
    Force { newtons: Thousandths, micros: u32 },
    Move { metres: Thousandths, micros: u32 },
}

/// What root motion asks of one step.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Drive {
    /// An impulse in newton seconds, on top of the usual movement.
    Impulse(Vec3),
    /// A displacement and a turn, in place of input. With `lifts`, in place of gravity too.
    Travel { by: Vec3, turn: f32, lifts: bool },
}

impl RootMotion {
    /// Follows one of the [`RootMotionCurves`], from where the character stands and faces.
    pub fn curve(id: u16) -> Self {
        Self::new(Source::Curve(id))
    }

    /// Pushes with this force, in newtons in the world's axes, for up to a minute. The character
    /// does not brake meanwhile.
    pub fn force(force: Vec3, duration: Duration) -> Self {
        Self::new(Source::Force {
            newtons: Thousandths::new(force),
            micros: micros(duration),
        })
    }

    /// Goes straight from one place in the world to another in up to a minute, with no gravity, and
    /// stops there.
    pub fn move_to(from: Vec3, to: Vec3, duration: Duration) -> Self {
        Self::new(Source::Move {
            metres: Thousandths::new(to - from),
            micros: micros(duration),
        })
    }

    /// Which curve this follows, if any.
    pub fn curve_id(&self) -> Option<u16> {
        match self.source {
            Source::Curve(id) => Some(id),
            _ => None,
        }
    }

    /// How long the root motion has played. Seek the animation to this time.
    pub fn elapsed(&self) -> Duration {
        Duration::from_micros(self.elapsed_micros.into())
    }

    fn new(source: Source) -> Self {
        Self {
            source,
            elapsed_micros: 0,
        }
    }

    /// Zeroes the force or displacement, for comparing predicted and received state. Rules may work that vector out
    /// from a pose, which peers agree on only to a millimetre.
    pub(super) fn without_vector(mut self) -> Self {
        if let Source::Force {
            newtons: vector, ..
        }
        | Source::Move { metres: vector, .. } = &mut self.source
        {
            *vector = default();
        }
        self
    }

    /// The share of its top speed that the character may keep when the root motion ends. `None` sets no limit.
    pub(super) fn exit_pace(self) -> Option<f32> {
        match self.source {
            Source::Curve(_) => Some(1.0),
            Source::Force { .. } => None,
            Source::Move { .. } => Some(0.0),
        }
    }

    /// Plays one step for a character with this rotation. Returns the step's movement, and the root motion that is left
    /// to play. `None` if the curve is unknown.
    pub(super) fn advance(
        self,
        step: Duration,
        rotation: Quat,
        curves: &RootMotionCurves,
    ) -> Option<(Drive, Option<Self>)> {
        let (from, to) = (self.elapsed(), self.elapsed() + step);
        let span = |micros: u32| {
            let duration = Duration::from_micros(micros.max(1).into());
            (duration, to.min(duration).saturating_sub(from))
        };
        let (drive, duration) = match self.source {
            Source::Curve(id) => {
                let curve = curves.get(&id)?;
                let [(start, turned), (end, turn)] = [from, to].map(|time| curve.at(time));
                let by = rotation * Quat::from_rotation_y(-turned) * (end - start);
                let (turn, lifts) = (turn - turned, curve.lifts);
                (Drive::Travel { by, turn, lifts }, curve.duration)
            }
            Source::Force { newtons, micros } => {
                let (duration, part) = span(micros);
                (Drive::Impulse(newtons.get() * part.as_secs_f32()), duration)
            }
            Source::Move { metres, micros } => {
                let (duration, part) = span(micros);
                let by = metres.get() * part.div_duration_f32(duration);
                (
                    Drive::Travel {
                        by,
                        turn: 0.0,
                        lifts: true,
                    },
                    duration,
                )
            }
        };
        let elapsed_micros = micros(to);
        Some((
            drive,
            (to < duration).then_some(Self {
                elapsed_micros,
                ..self
            }),
        ))
    }
}

fn micros(duration: Duration) -> u32 {
    (duration.min(LONGEST).as_secs_f64() * 1e6).round() as u32
}
