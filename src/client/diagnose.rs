//! Finds out why an actor keeps being corrected. What the client cannot see for itself, it describes to the server.

pub(crate) mod inquire;
pub(crate) mod mismatch;
pub(crate) mod setup;
pub(crate) mod suspects;
pub(crate) mod writes;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::link::updates;
use super::sets::{OnRep, connected, per_connection};
use crate::core::stages::Stage;
use crate::simulation::sets::StepSystems;

pub(crate) fn plugin(app: &mut App) {
    let any = |suspects: Res<suspects::Suspects>| suspects.watched().next().is_some();
    let after_frame = (suspects::note_corrections, mismatch::watch, setup::check);
    app.add_plugins((
        per_connection::<suspects::Suspects>,
        per_connection::<setup::Pending>,
    ))
    .add_systems(
        OnEnter(ClientState::Connected),
        setup::note_own_actors.ambiguous_with_all(),
    )
    .add_systems(
        Stage::FrameEnd,
        after_frame.chain().run_if(connected()).ambiguous_with_all(),
    )
    .add_systems(
        Stage::OnRep,
        setup::note_meshes.after(OnRep::Adopt).before(OnRep::Decode),
    )
    .add_systems(
        Stage::Correct,
        (writes::count.before(StepSystems::Reconcile).run_if(any)).ambiguous_with_all(),
    )
    .add_systems(
        Stage::AfterFrame,
        (inquire::inquire.after(updates::send_receipt).run_if(any)).ambiguous_with_all(),
    );
}
