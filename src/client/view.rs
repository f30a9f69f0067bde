//! Tells the server which ticks this client is rendering, for lag compensation.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::{protocol::Channels, spawn::Spawn};
use crate::core::clock::{ActorClock, Tick};
use crate::core::{correction::Correction, settings::ActorOverride};
use crate::presentation::time::Delays;
use crate::simulation::{
    character::settings::CharacterSettings, control::LocallyControlled, input::Sampled,
};
use crate::wire::view::{VIEW_KEY, View};
use crate::wire::{id::ActorId, view};

/// A view is sent with every input that has a button press, and with one in this many otherwise.
const EVERY: u32 = 20;
const OVERRIDES_INTERVAL: Duration = Duration::from_millis(100);

/// What the player has seen, kept until it is reported to the server.
#[derive(Resource, Debug, Default)]
pub(crate) struct ViewReport {
    /// The view of the last rendered frame, with its tick.
    drawn: (Tick, View),
    /// The view that was on screen at a button press which has not been sampled yet.
    at_press: Option<(Tick, View)>,
    /// The per-actor correction overrides last sent to the server.
    overrides: Vec<(ActorId, Correction)>,
    overrides_checked: Duration,
}

/// Records the view of this rendered frame.
pub(crate) fn note_frame(
    mut report: ResMut<ViewReport>,
    controlled: Query<&Sampled, With<LocallyControlled>>,
    (delays, clock, fixed): (Res<Delays>, Res<ActorClock>, Res<Time<Fixed>>),
    (correction, characters): (Res<Correction>, Res<CharacterSettings>),
) {
    // The player aimed a press made during this frame at the previous frame's image.
    if controlled.iter().any(|sampled| sampled.press_waiting) {
        report.at_press = report.at_press.or(Some(report.drawn));
    }
    let lag = |correction| delays.of(correction) + 1.0 - fixed.overstep_fraction();
    report.drawn = (
        clock.tick(),
        View::new(*correction, !characters.simulate_to_present, lag),
    );
}

/// Attaches the view to this tick's outgoing inputs, when one is due.
pub(crate) fn stamp_inputs(
    mut report: ResMut<ViewReport>,
    mut controlled: Query<&mut Sampled, With<LocallyControlled>>,
    clock: Res<ActorClock>,
) {
    let (tick, view) = report.at_press.take().unwrap_or(report.drawn);
    let bytes = view.later(clock.tick().since(tick)).to_bytes();
    for mut sampled in &mut controlled {
        let wanted =
            std::mem::take(&mut sampled.pressed) || clock.tick().get().is_multiple_of(EVERY);
        sampled.press_waiting = false;
        sampled.outgoing.set(VIEW_KEY, wanted.then_some(&bytes));
    }
}

/// Reports which actors use a non-default correction, since those are drawn with another delay.
pub(crate) fn send_overrides(
    mut report: ResMut<ViewReport>,
    mut messages: ResMut<ClientMessages>,
    actors: Query<(&Spawn, &ActorOverride<Correction>)>,
    (correction, channels, time): (Res<Correction>, Res<Channels>, Res<Time<Real>>),
) {
    if time.elapsed() < report.overrides_checked + OVERRIDES_INTERVAL {
        return;
    }
    report.overrides_checked = time.elapsed();
    let different = actors.iter().filter(|(_, own)| own.0 != *correction);
    let mut overrides: Vec<_> = different.map(|(spawn, own)| (spawn.id, own.0)).collect();
    overrides.sort_unstable_by_key(|&(id, _)| id);
    if overrides != report.overrides {
        messages.send(channels.overrides, view::write_overrides(&overrides));
        report.overrides = overrides;
    }
}
