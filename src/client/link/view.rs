//! Tells the server which ticks this client is rendering, for lag compensation.

use std::{collections::BTreeMap, time::Duration};

use bevy::math::FloatOrd;
use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::replication::{protocol::Channels, spawn::Spawn};
use crate::client::{lag::search::MovingActors, snapshot_buffer::SnapshotBuffer};
use crate::core::time::clock::{ActorClock, Tick};
use crate::core::{correction::Correction, settings::ActorOverride};
use crate::simulation::{character::settings::CharacterSettings, control::LocallyControlled};
use crate::simulation::{input::components::Sampled, rules::history::StepHistory};
use crate::smoothing::time::Delays;
use crate::wire::id::ActorId;
use crate::wire::view::{self, MAX_OWN_LAGS, View};

/// A view is sent with every input that has a button press, and this often otherwise.
const INTERVAL: Duration = Duration::from_millis(333);
/// How often a view is sent while a character's or a vehicle's lag changes, for weapons that fire while a key is held.
const CHANGING_INTERVAL: Duration = Duration::from_millis(67);
/// A view without a press lists only this many actors, or all the actors with rules if those are more.
const FEW: usize = 6;
const OVERRIDES_INTERVAL: Duration = Duration::from_millis(100);

/// What the player has seen, kept until it is reported to the server.
#[derive(Resource, Debug, Default)]
pub(crate) struct ViewReport {
    /// The view of the last rendered frame, with its tick.
    drawn: (Tick, View),
    /// The view that was on screen at a button press which has not been sampled yet.
    at_press: Option<(Tick, View)>,
    /// Whether the lag of an actor with rules has changed since a view was last sent.
    is_changing: bool,
    /// How many of the actors in the last frame's `own_lags` have rules. Those are sorted first.
    driven: usize,
    since_sent: Duration,
    /// The per-actor correction overrides last sent to the server.
    overrides: BTreeMap<ActorId, Correction>,
    overrides_checked: Duration,
}

/// Records the view of this rendered frame.
pub(crate) fn note_frame(
    mut report: ResMut<ViewReport>,
    controlled: Query<&Sampled, With<LocallyControlled>>,
    actors: Query<(&Spawn, &SnapshotBuffer, Has<StepHistory>)>,
    (delays, all_moving, clock, fixed): (
        Res<Delays>,
        Res<MovingActors>,
        Res<ActorClock>,
        Res<Time<Fixed>>,
    ),
    (correction, characters): (Res<Correction>, Res<CharacterSettings>),
) {
    // The player aimed a press made during this frame at the previous frame's image.
    if report.at_press.is_none() && controlled.iter().any(|sampled| sampled.press_waiting) {
        report.at_press = Some(report.drawn.clone());
    }
    let lag = |timeline| delays.of(timeline) + 1.0 - fixed.overstep_fraction();
    let mut view = View::new(*correction, !characters.simulate_to_present, lag);
    let share = |lag: f32| lag / delays.max_lag.max(0.01);
    view.players = share(delays.max_player_lag);

    // A stationary actor is in the same place at any lag, so only moving actors are listed.
    let mut own_lags = Vec::new();
    for (&actor, moving) in all_moving.iter() {
        let lag = delays.lag(actor);
        if lag != delays.max_lag
            && let Ok((spawn, buffer, has_rules)) = actors.get(actor)
            && (buffer.newest().meta.controller == 0 || (lag - delays.max_player_lag).abs() > 0.1)
        {
            report.is_changing |= has_rules
                && moving
                    .lag_before
                    .is_some_and(|before| (before - lag).abs() > 0.05);
            own_lags.push((!has_rules, FloatOrd(share(lag)), spawn.id));
        }
    }
    own_lags.sort_unstable();
    report.driven = own_lags.partition_point(|&(is_loose, ..)| !is_loose);
    view.own_lags.extend(
        own_lags
            .iter()
            .take(MAX_OWN_LAGS)
            .map(|&(_, share, id)| (id, share.0)),
    );
    report.drawn = (clock.tick(), view);
}

impl ViewReport {
    /// The encoded view for the input that applies on `tick`, if one is due after this `step`.
    pub fn take(&mut self, tick: Tick, has_press: bool, step: Duration) -> Option<Vec<u8>> {
        let at_press = self.at_press.take();
        self.since_sent += step;
        if !has_press
            && self.since_sent
                < if self.is_changing {
                    CHANGING_INTERVAL
                } else {
                    INTERVAL
                }
        {
            return None;
        }
        (self.since_sent, self.is_changing) = default();
        let (drawn_on, mut view) = at_press.unwrap_or_else(|| self.drawn.clone());
        view.has_press = has_press;
        view.own_lags.truncate(if has_press {
            MAX_OWN_LAGS
        } else {
            FEW.max(self.driven)
        });
        Some(view.later(tick.since(drawn_on)).to_bytes())
    }
}

/// Reports each actor that begins or ceases to use a non-default correction, since it is drawn with another delay.
pub(crate) fn send_overrides(
    mut report: ResMut<ViewReport>,
    mut messages: ResMut<ClientMessages>,
    actors: Query<(&Spawn, &ActorOverride<Correction>)>,
    (correction, channels, time): (Res<Correction>, Res<Channels>, Res<Time<Real>>),
) {
    let now = time.elapsed();
    if now < report.overrides_checked + OVERRIDES_INTERVAL {
        return;
    }
    report.overrides_checked = now;
    let different = actors.iter().filter(|(_, own)| own.0 != *correction);
    let mut overrides = BTreeMap::new();
    view::change_overrides(
        &mut overrides,
        different.map(|(spawn, own)| (spawn.id, Some(own.0))),
    );
    let changes = view::override_changes(&report.overrides, &overrides);
    if !changes.is_empty() {
        messages.send(channels.overrides, view::write_overrides(&changes));
        report.overrides = overrides;
    }
}
