//! Decodes snapshots, plans how each proxy follows them, and routes each new state.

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
use crate::core::stages::Stage;

pub(crate) fn plugin(app: &mut App) {
    let decode = (decode::receive, requests::expire, adopt::stop_withheld);
    let route = (
        walls::limit_paths,
        plan::learn_roles,
        plan::choose_plans,
        reparent::reparent,
        plan::keep_body_types,
        route::route,
        route::offer_extras,
        relay::take_inputs,
    );
    // An actor on a delayed timeline reaches a new attachment between snapshots too.
    let reparent = reparent::reparent.before(path::follow_paths);
    let acknowledge = decode::acknowledge
        .after(view::send_overrides)
        .before(input::send);
    app.add_plugins(per_connection::<decode::AckState>)
        .init_resource::<relay::Inbox>()
        .add_observer(requests::predict)
        .add_systems(Stage::OnRep, decode.chain().in_set(OnRep::Decode))
        .add_systems(Stage::OnRep, route.chain().in_set(OnRep::Route))
        .add_systems(Stage::BeforeStep, reparent.run_if(connected()))
        .add_systems(Stage::AfterFrame, acknowledge.run_if(connected()));
}
