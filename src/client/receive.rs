//! Decodes snapshots, plans how each proxy follows them, and routes each new state.

pub(crate) mod ageing;
pub(crate) mod decode;
pub(crate) mod plan;
pub(crate) mod relay;
pub(crate) mod reparent;
pub(crate) mod requests;
pub(crate) mod route;
pub(crate) mod walls;

use bevy::prelude::*;

use super::link::{input, view};
use super::sets::{OnRep, connected, per_connection};
use super::{correct::path, life::adopt};
use crate::actor::dirty;
use crate::authority::bodies::SyncBodies;
use crate::core::{stages::Stage, time::clock, time::fixed_loop};

pub(crate) fn plugin(app: &mut App) {
    let decode = (
        decode::receive,
        ageing::forget_ancient,
        requests::expire,
        adopt::stop_withheld,
    );
    let apply_states = || {
        (
            plan::learn_roles,
            plan::choose_plans,
            reparent::reparent,
            plan::keep_body_types,
            route::route,
        )
            .chain()
    };
    let route = (
        walls::limit_paths,
        apply_states(),
        route::offer_extras,
        relay::take_inputs,
    );
    // A state that the player's rules predicted on one step applies from the next, even within the same frame.
    let apply_predicted = apply_states()
        .before(clock::advance)
        .before(dirty::count_step)
        .before(fixed_loop::restore_frame)
        .run_if(any_with_component::<requests::Requested>);
    // An actor on a delayed timeline reaches a new attachment between snapshots too.
    let reparent = reparent::reparent
        .after(SyncBodies)
        .before(path::follow_paths);
    let acknowledge = decode::acknowledge
        .after(view::send_overrides)
        .before(input::send);
    app.add_plugins(per_connection::<decode::AckState>)
        .init_resource::<relay::Inbox>()
        .add_observer(requests::predict)
        .add_systems(Stage::OnRep, decode.chain().in_set(OnRep::Decode))
        .add_systems(Stage::OnRep, route.chain().in_set(OnRep::Route))
        .add_systems(Stage::StepStart, apply_predicted.run_if(connected()))
        .add_systems(Stage::BeforeStep, reparent.run_if(connected()))
        .add_systems(Stage::AfterFrame, acknowledge.run_if(connected()));
}
