//! The connection to each client: acknowledgements, inputs and the bandwidth budget.

pub(crate) mod ack_tracker;
pub(crate) mod bodies;
pub(crate) mod budget;
pub(crate) mod congestion;
pub(crate) mod connection;
pub(crate) mod flight_limit;
pub(crate) mod input;
pub(crate) mod input_buffer;
pub(crate) mod metering;
pub(crate) mod pace;
pub(crate) mod replicon_rate;
pub(crate) mod update_stream;
pub(crate) mod updates;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::ties::apply_attachment::ApplyAttachments;
use crate::authority::time::KeepTime;
use crate::core::stages::Stage;
use crate::simulation::sets::ApplyArrived;

pub(crate) fn plugin(app: &mut App) {
    let running = || in_state(ServerState::Running);
    let take_inputs = (input::assign, input::take_due)
        .chain()
        .after(ApplyAttachments)
        .before(ApplyArrived);
    let set_pace = (pace::advance, pace::find_earliest_tick)
        .chain()
        .after(KeepTime);
    let between_steps = (
        input::assign.before(KeepTime),
        pace::tick_replicon.after(KeepTime),
    );
    app.init_resource::<pace::SteadyClock>()
        .init_resource::<updates::ChangedBodies>()
        .add_plugins(replicon_rate::plugin)
        .add_observer(updates::note_body)
        .add_observer(connection::add_connection)
        .add_observer(input::release_actors)
        .add_systems(
            Stage::Receive,
            (
                connection::receive,
                input::receive_overrides,
                metering::refill,
            )
                .chain(),
        )
        .add_systems(Stage::SetPace, set_pace.run_if(running()))
        .add_systems(Stage::BeforeStep, take_inputs.run_if(running()))
        .add_systems(Stage::BetweenSteps, between_steps.run_if(running()))
        .add_systems(
            Stage::AfterSend,
            (
                updates::queue_bodies,
                updates::tell_bodies,
                updates::queue,
                updates::send,
                metering::meter_others,
            )
                .chain(),
        );
}
