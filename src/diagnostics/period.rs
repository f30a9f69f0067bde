//! The period over which diagnostics are measured.

use std::time::Duration;

use bevy::prelude::*;

pub(crate) const PERIOD: Duration = Duration::from_millis(250);

/// Runs at the end of each period.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Measure;

#[derive(Resource, Debug, Default)]
pub(crate) struct Period {
    began: Duration,
    /// The length of the period that ends with this frame, or zero if none does.
    pub seconds: f32,
}

pub(crate) fn keep_period(mut period: ResMut<Period>, time: Res<Time<Real>>) {
    let length = time.elapsed() - period.began;
    period.seconds = 0.0;
    if length >= PERIOD {
        *period = Period {
            began: time.elapsed(),
            seconds: length.as_secs_f32(),
        };
    }
}
