//! The client: receives snapshots, and makes its proxies of the server's actors follow them.
//!
//! Each frame, `receive` decodes snapshots into each actor's `snapshot_buffer`, `proxy_state`
//! chooses what moves the actor, and `on_rep` applies the new states. `clock` and `timeline` keep
//! the client's tick and interpolation delay in line with the server.
//!
//! Each fixed step, `interpolate` moves the proxies that are not simulated, and `input` queues the
//! player's inputs. `steer`, `predict` and `rest` then correct the simulated proxies before the
//! physics step, and `record` saves its result in `history` for later comparison.

pub(crate) mod correct;
pub(crate) mod drawn_values;
pub(crate) mod history;
pub(crate) mod lag;
pub(crate) mod life;
pub(crate) mod link;
pub(crate) mod proxies;
pub(crate) mod proxy_state;
pub(crate) mod receive;
pub(crate) mod sampler;
pub(crate) mod snapshot_buffer;

use std::time::Duration;

use bevy::{prelude::*, time::common_conditions::on_real_timer};
use bevy_rapier3d::prelude::{ActiveEvents, Sensor};
use bevy_replicon::prelude::*;

use self::{
    correct::{
        collisions, lent, mismatch, path, pause,
        predict::{
            self,
            mispredictions::{Mispredictions, find_mispredictions},
        },
        record_history, rest, riding, steer, substeps,
    },
    life::{adopt, despawn, events, joints, level, names, predicted_spawn, stand_ins},
    link::{
        clock::slew::{self, ServerClock},
        input, refusal,
        stats::{ServerReport, SnapshotStats},
        stream, view,
    },
    receive::{decode, relay, reparent, requests, route, walls},
};
use crate::actor::{
    life::clear_at_end,
    replication::{
        extra_values::Unpack,
        protocol::{Channels, NextToBackend},
    },
    ties::apply_attachment::ApplyAttachments,
};
use crate::authority::time::KeepTime;
use crate::core::{runner::runner, sets::ActorSystems, stages::Stage};
use crate::physics::{live::has_substeps, origin};
use crate::simulation::{
    character::events::Incident,
    control::LocallyControlled,
    sets::{NotePresses, StepSystems},
};
use crate::smoothing::{draw::RecordStep, time::DrawnSystems};

/// Receives actors' movement, and makes the client's copies follow it.
#[derive(Default)]
pub struct ActorClientPlugin;

impl Plugin for ActorClientPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<SnapshotStats>();
        if !app.world().contains_resource::<Channels>() {
            return;
        }
        events::register::<Incident>(app);
        let connected = || in_state(ClientState::Connected);
        let on_rep = (
            (
                stand_ins::fill,
                names::find_names,
                (names::prune, stand_ins::expire)
                    .chain()
                    .run_if(on_real_timer(Duration::from_secs(1))),
                despawn::restart_respawned,
            )
                .chain(),
            (adopt::adopt, adopt::review_unsent, level::apply_notices).chain_ignore_deferred(),
            (decode::receive, requests::expire, adopt::stop_withheld).chain(),
            predicted_spawn::resolve,
            walls::limit_paths,
            input::learn_roles,
            proxy_state::choose_mover,
            reparent::reparent,
            proxy_state::keep_body_types,
            route::route,
            lag::draw::begin,
            route::offer_extras,
            relay::take_inputs,
            joints::rebuild,
        )
            .chain();
        let mut run_on_rep =
            || runner(app, &[Stage::CheckSettings, Stage::OnRep]).in_set(ActorSystems::OnRep);
        let (each_frame, on_connecting) = (run_on_rep(), run_on_rep());
        let before_receiving = runner(app, &[Stage::BeforeReceive]);
        app.init_resource::<ServerClock>()
            .init_resource::<proxies::Proxies>()
            .init_resource::<decode::AckState>()
            .init_resource::<ServerReport>()
            .add_systems(Stage::FrameEnd, mismatch::watch.run_if(connected()))
            .init_resource::<input::InputQueue>()
            .init_resource::<stream::SnapshotStream>()
            .add_observer(adopt::note_spawn)
            .add_observer(adopt::forget)
            .add_observer(requests::predict)
            .add_observer(adopt::resume)
            .add_observer(level::replace)
            .add_observer(refusal::explain)
            .add_observer(predicted_spawn::expect)
            .add_observer(predicted_spawn::leave_stand_in)
            .init_resource::<view::ViewReport>()
            .init_resource::<names::Names>()
            .init_resource::<stand_ins::Mentioned>()
            .add_systems(
                Startup,
                (
                    despawn::intercept_despawns,
                    names::list_types,
                    stand_ins::register_reservation,
                )
                    .chain()
                    .ambiguous_with_all(),
            )
            .add_systems(
                PreUpdate,
                before_receiving.in_set(NextToBackend).run_if(connected()),
            )
            .add_systems(
                Stage::BeforeReceive,
                (names::keep_received, stand_ins::receive_mentions).chain(),
            )
            .add_systems(
                OnExit(ClientState::Connected),
                (stand_ins::clear_session, names::prune)
                    .chain()
                    .before(ClientSystems::Reset)
                    .ambiguous_with_all(),
            )
            .add_systems(
                RunFixedMainLoop,
                (
                    adopt::announce_appearances
                        .before(DrawnSystems::Events)
                        .in_set(RunFixedMainLoopSystems::AfterFixedMainLoop),
                    despawn::despawn_due.in_set(DrawnSystems::Despawns),
                )
                    .run_if(connected()),
            )
            .configure_sets(
                PreUpdate,
                ActorSystems::OnRep
                    .after(ClientSystems::Receive)
                    .run_if(connected()),
            )
            .add_systems(PreUpdate, each_frame)
            .add_systems(Stage::OnRep, on_rep.before(Unpack))
            .add_systems(
                Stage::Correct,
                (lent::sample, input::queue)
                    .chain()
                    .after(StepSystems::Sample)
                    .before(StepSystems::Reconcile)
                    .run_if(connected()),
            )
            // Replicon also receives on connecting, which is after `PreUpdate`.
            .configure_sets(
                OnEnter(ClientState::Connected),
                ActorSystems::OnRep.after(ClientSystems::Receive),
            )
            .add_systems(OnEnter(ClientState::Connected), on_connecting)
            .init_resource::<pause::Pause>()
            .add_observer(pause::restart_proxies)
            .add_systems(
                Stage::SetPace,
                (
                    slew::slew,
                    pause::switch,
                    pause::place_proxies,
                    input::note_speed,
                )
                    .chain()
                    .before(KeepTime)
                    .run_if(connected()),
            )
            .add_systems(
                Stage::StepStart,
                stream::advance
                    .after(crate::core::time::clock::advance)
                    .run_if(connected()),
            )
            .add_systems(
                Stage::AfterFrame,
                (
                    view::note_frame.after(NotePresses),
                    view::send_overrides.run_if(any_with_component::<LocallyControlled>),
                    decode::acknowledge,
                    input::send,
                    level::ask,
                )
                    .chain()
                    .run_if(connected()),
            )
            .add_systems(
                OnExit(ClientState::Connected),
                (
                    refusal::suspect,
                    slew::release_time,
                    predicted_spawn::abandon,
                    adopt::clear_session,
                    level::clear_session,
                )
                    .chain()
                    .after(ClientSystems::Reset),
            )
            .add_plugins((
                add_corrections,
                drawn_values::plugin,
                clear_at_end::<adopt::ProxyComponents>,
            ));
    }
}

/// Adds the fixed-step systems that move and correct proxies.
fn add_corrections(app: &mut App) {
    let connected = || in_state(ClientState::Connected);
    let any_mispredicted = |mispredictions: Res<Mispredictions>| !mispredictions.list.is_empty();
    let correct = (
        proxy_state::choose_stepping,
        riding::carry,
        riding::rest_frames,
        steer::steer,
        find_mispredictions,
        predict::predict.run_if(any_mispredicted),
        predict::pull,
        rest::keep_rest,
        // Only a game that asks for events pays for them.
        (
            collisions::touch_as_dynamic,
            collisions::cross_sensors.run_if(any_with_component::<Sensor>),
        )
            .chain()
            .run_if(any_with_component::<ActiveEvents>),
        substeps::begin.run_if(has_substeps),
    );
    app.init_resource::<rest::LockedBodies>()
        .init_resource::<rest::Lifted>()
        .init_resource::<Mispredictions>()
        .init_resource::<lag::choose::Movers>()
        .init_resource::<lag::behind::Behind>()
        .init_resource::<relay::Inbox>()
        .init_resource::<substeps::Glides>()
        .init_resource::<predict::ReplayCost>()
        .add_observer(record_history::shift)
        .add_observer(rest::note_pushed)
        .add_systems(Stage::FrameStart, predict::begin_frame)
        .add_systems(
            Stage::BeforeStep,
            (reparent::reparent, path::follow_paths)
                .chain()
                .before(ApplyAttachments)
                .run_if(connected()),
        )
        .add_systems(
            Stage::Correct,
            (rest::release, correct.chain().run_if(connected()))
                .chain()
                .in_set(StepSystems::Reconcile),
        )
        .add_systems(
            Stage::Correct,
            rest::lift_sleepers
                .after(StepSystems::Drive)
                .in_set(ActorSystems::Correct)
                .run_if(connected()),
        )
        .add_systems(
            Stage::AfterPhysics,
            (
                substeps::end.run_if(has_substeps),
                rest::restore_weight.run_if(connected()),
            )
                .chain()
                .before(origin::settle),
        )
        .add_systems(
            Stage::AfterStep,
            (
                lag::choose::find_movers,
                lag::choose::choose_lags,
                record_history::record_step,
                lag::draw::record_step,
            )
                .chain()
                .after(ActorSystems::PreReplication)
                .before(RecordStep)
                .run_if(connected()),
        );
}
