//! The connection to the server: the clock, the snapshot stream, and the player's inputs.

pub(crate) mod clock;
pub(crate) mod input;
pub(crate) mod refusal;
pub(crate) mod stats;
pub(crate) mod stream;
pub(crate) mod updates;
pub(crate) mod view;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use self::clock::slew;
use super::sets::{Disconnect, JoinSlices, connected, per_connection};
use crate::authority::time::KeepTime;
use crate::core::stages::Stage;
use crate::simulation::sets::{NotePresses, StepSystems};
use crate::smoothing::time::Delays;

pub(crate) fn plugin(app: &mut App) {
    let queue_input = input::queue.before(StepSystems::Reconcile);
    let send = (
        view::note_frame.after(NotePresses),
        // On a frame with no input, the message would cost an acknowledgement of the transport's as well.
        view::send_overrides.run_if(input::is_due),
        input::send,
        updates::send_receipt,
    );
    let set_pace = (slew::slew, input::note_speed);
    let advance = stream::advance.after(crate::core::time::clock::advance);
    app.add_plugins((
        per_connection::<slew::ServerClock>,
        per_connection::<stats::ServerReport>,
        per_connection::<stats::SnapshotStats>,
        per_connection::<input::InputQueue>,
        per_connection::<stream::SnapshotStream>,
        per_connection::<updates::Slices>,
        per_connection::<view::ViewReport>,
        per_connection::<Delays>,
    ))
    .add_observer(refusal::explain)
    .add_systems(Stage::BeforeReceive, updates::join.in_set(JoinSlices))
    // Replicon also receives on connecting, which is after `PreUpdate`.
    .add_systems(
        OnEnter(ClientState::Connected),
        updates::join.before(ClientSystems::Receive),
    )
    .add_systems(
        Stage::SetPace,
        set_pace.chain().before(KeepTime).run_if(connected()),
    )
    .add_systems(Stage::StepStart, advance.run_if(connected()))
    .add_systems(
        Stage::Correct,
        queue_input.after(StepSystems::Sample).run_if(connected()),
    )
    .add_systems(Stage::AfterFrame, send.chain().run_if(connected()))
    .add_systems(
        OnExit(ClientState::Connected),
        (refusal::suspect, slew::release_time)
            .chain()
            .in_set(Disconnect::Link),
    );
}
