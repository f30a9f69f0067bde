//! [`Correction::Auto`](crate::Correction::Auto): how far behind the client's present each actor is
//! drawn.
//!
//! An actor's *lag* is zero at the player, and grows with the time that the actor would need to touch the player, up to
//! `Delays::max_lag`. The same rule holds between any two actors, so actors that touch have the same lag. `reach` has
//! the rule, `choose` and `search` apply it after each step, and `draw` takes the lagged poses from each actor's
//! history.
//!
//! A body with the longest lag is not simulated at all, unless something that is could touch it. `in_reach` decides
//! that, and `handover` carries it out.

pub(crate) mod choose;
pub(crate) mod choose_reach;
pub(crate) mod draw;
pub(crate) mod handover;
pub(crate) mod in_reach;
mod neighbourhoods;
pub(crate) mod reach;
pub(crate) mod search;
pub(crate) mod turn;

use bevy::prelude::*;

use super::sets::{OnRep, RecordHistory, connected, per_connection};
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::smoothing;
use crate::smoothing::draw::{Draw, RecordStep};

pub(crate) fn plugin(app: &mut App) {
    let choose = (
        choose::find_moving,
        choose::choose_lags,
        choose_reach::choose_reach,
        handover::enter,
    )
        .chain();
    let after_step = (
        choose
            .after(ActorSystems::PreReplication)
            .before(RecordHistory),
        draw::record_step.after(RecordHistory).before(RecordStep),
        handover::leave.after(draw::record_step).after(RecordStep),
    );
    app.add_plugins((
        per_connection::<search::MovingActors>,
        per_connection::<in_reach::InReach>,
    ))
    .add_systems(Stage::OnRep, draw::begin.in_set(OnRep::Lag))
    .add_systems(
        Stage::Smooth,
        turn::steady_turns
            .before(smoothing::draw::draw)
            .in_set(Draw::Poses),
    )
    .add_systems(Stage::AfterStep, after_step.run_if(connected()));
}
