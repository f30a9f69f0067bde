//! The client: receives snapshots, and makes its proxies of the server's actors follow them.
//!
//! Each frame, `receive` decodes snapshots into each actor's `snapshot_buffer`, `proxy_state`
//! chooses what moves the actor, and `on_rep` applies the new states. `clock` and `timeline` keep
//! the client's tick and interpolation delay in line with the server.
//!
//! Each fixed step, `interpolate` moves the proxies that are not simulated, and `input` queues the
//! player's inputs. `steer`, `predict` and `rest` then correct the simulated proxies before the
//! physics step, and `record` saves its result in `history` for later comparison.

pub(crate) mod clock;
pub(crate) mod collisions;
pub(crate) mod despawn;
pub(crate) mod drawn_values;
pub(crate) mod events;
pub(crate) mod force_estimate;
pub(crate) mod history;
pub(crate) mod input;
pub(crate) mod interpolate;
pub(crate) mod joints;
pub(crate) mod lag;
pub(crate) mod level;
pub(crate) mod life;
pub(crate) mod loan;
pub(crate) mod mismatch;
pub(crate) mod names;
pub(crate) mod on_rep;
pub(crate) mod pause;
pub(crate) mod predict;
pub(crate) mod predicted_spawn;
pub(crate) mod proxies;
pub(crate) mod proxy_state;
pub(crate) mod receive;
pub(crate) mod record_history;
pub(crate) mod reference_frames;
pub(crate) mod refusal;
pub(crate) mod relay;
pub(crate) mod reparent;
pub(crate) mod requests;
pub(crate) mod rest;
pub(crate) mod rest_rule;
pub(crate) mod riding;
pub(crate) mod snapshot_buffer;
pub(crate) mod stand_ins;
pub(crate) mod stats;
pub(crate) mod steer;
pub(crate) mod substeps;
pub(crate) mod timeline;
pub(crate) mod view;
pub(crate) mod walls;

use std::time::Duration;

use bevy::{prelude::*, time::common_conditions::on_real_timer};
use bevy_rapier3d::prelude::{ActiveEvents, Sensor};
use bevy_replicon::prelude::*;

use self::clock::slew::{self, ServerClock};
use self::predict::mispredictions::{Mispredictions, find_mispredictions};
use self::stats::{ServerReport, SnapshotStats};
use crate::actor::{
    apply_attachment::ApplyAttachments,
    extra_values::Unpack,
    life::clear_at_end,
    protocol::{Channels, NextToBackend},
};
use crate::authority::time::KeepTime;
use crate::core::runner::runner;
use crate::core::sets::ActorSystems;
use crate::core::stages::Stage;
use crate::physics::{live::has_substeps, origin};
use crate::presentation::{draw::RecordStep, time::DrawnSystems};
use crate::simulation::sets::{NotePresses, StepSystems};
use crate::simulation::{character::events::Incident, control::LocallyControlled};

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
            (life::adopt, life::review_unsent, level::apply_notices).chain_ignore_deferred(),
            (receive::receive, requests::expire, life::stop_withheld).chain(),
            predicted_spawn::resolve,
            walls::limit_paths,
            input::learn_roles,
            proxy_state::choose_mover,
            reparent::reparent,
            proxy_state::keep_body_types,
            on_rep::route,
            lag::draw::begin,
            on_rep::offer_extras,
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
            .init_resource::<receive::AckState>()
            .init_resource::<ServerReport>()
            .add_systems(Stage::FrameEnd, mismatch::watch.run_if(connected()))
            .init_resource::<input::InputQueue>()
            .init_resource::<timeline::Timeline>()
            .add_observer(life::note_spawn)
            .add_observer(life::forget)
            .add_observer(requests::predict)
            .add_observer(life::resume)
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
                    life::announce_appearances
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
                (loan::sample, input::queue)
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
                timeline::advance
                    .after(crate::core::clock::advance)
                    .run_if(connected()),
            )
            .add_systems(
                Stage::AfterFrame,
                (
                    view::note_frame.after(NotePresses),
                    view::send_overrides.run_if(any_with_component::<LocallyControlled>),
                    receive::acknowledge,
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
                    life::clear_session,
                    level::clear_session,
                )
                    .chain()
                    .after(ClientSystems::Reset),
            )
            .add_plugins((
                add_corrections,
                drawn_values::plugin,
                clear_at_end::<life::ProxyComponents>,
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
    app.init_resource::<rest::Held>()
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
            (reparent::reparent, interpolate::follow_paths)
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
