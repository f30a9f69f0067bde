//! The overlay's keys, and the values that each steps through.

use std::time::Duration;

use bevy::prelude::*;

use super::settings::DebugSettings;
use crate::core::{correction::Correction, smoothing::SmoothingSettings};
use crate::testing::{conditioner::Conditioner, link::Link};

const PRESETS: [(&str, Link); 3] = [
    ("perfect", Link::PERFECT),
    ("typical", Link::TYPICAL),
    ("bad", Link::BAD),
];
const DELAY_MILLIS: [u64; 6] = [0, 25, 50, 100, 150, 250];
const JITTER_MILLIS: [u64; 5] = [0, 10, 20, 40, 80];
/// Stops short of total loss, on which the backend would soon disconnect.
const LOSSES: [f32; 6] = [0.0, 0.02, 0.05, 0.1, 0.25, 0.5];

/// Applies this frame's presses of the overlay's keys.
pub(crate) fn obey(
    input: Res<ButtonInput<KeyCode>>,
    mut settings: ResMut<DebugSettings>,
    mut conditioner: ResMut<Conditioner>,
    mut correction: ResMut<Correction>,
    smoothing: Option<ResMut<SmoothingSettings>>,
) {
    let keys = settings.keys;
    let pressed = |key: Option<KeyCode>| key.is_some_and(|key| input.just_pressed(key));
    if pressed(keys.panel) {
        settings.panel ^= true;
    }
    if pressed(keys.gizmos) {
        settings.gizmos ^= true;
    }

    let link = &mut conditioner.link;
    if pressed(keys.link) {
        let next = preset(*link).map_or(0, |index| (index + 1) % PRESETS.len());
        *link = PRESETS[next].1;
    }
    if pressed(keys.delay) {
        link.delay = step_up(link.delay, DELAY_MILLIS.map(Duration::from_millis));
    }
    if pressed(keys.jitter) {
        link.jitter = step_up(link.jitter, JITTER_MILLIS.map(Duration::from_millis));
    }
    if pressed(keys.loss) {
        link.loss = step_up(link.loss, LOSSES);
    }

    if pressed(keys.correction) {
        *correction = match *correction {
            Correction::Predict => Correction::Interpolate,
            Correction::Interpolate => Correction::Steer,
            Correction::Steer => Correction::Auto,
            Correction::Auto => Correction::Predict,
        };
    }
    if let Some(mut smoothing) = smoothing.filter(|_| pressed(keys.smoothing)) {
        smoothing.enabled ^= true;
    }
}

/// The first step above `value`, or the lowest if there is none.
fn step_up<T: PartialOrd + Copy, const N: usize>(value: T, steps: [T; N]) -> T {
    let higher = steps.into_iter().find(|&step| step > value);
    higher.unwrap_or(steps[0])
}

fn preset(link: Link) -> Option<usize> {
    PRESETS.iter().position(|&(_, preset)| preset == link)
}

pub(crate) fn link_name(link: Link) -> &'static str {
    preset(link).map_or("custom", |index| PRESETS[index].0)
}

/// A key's label, or a dash for `None`.
pub(crate) fn key_name(key: Option<KeyCode>) -> String {
    let name = key.map_or("-".into(), |key| format!("{key:?}"));
    name.trim_start_matches("Key")
        .trim_start_matches("Digit")
        .into()
}
