//! The server: sends each client the movement that it needs, within its bandwidth budget.
//!
//! `register` quantizes each actor's gathered state into the `registry`. `review` works out what each
//! client may know of each actor, from its `interest` and the game's `filters`, and stores that as its
//! `presence`. `bits` tells replicon, and `redaction` takes secrets out of a state.
//!
//! On each send tick, `send` goes through the connections:
//! `due` finds the actors that need a record and gives each a `priority`, `packing` fits them to
//! the `budget`, and `write` encodes the snapshots.
//!
//! In the other direction, `connection` receives each client's messages. Acknowledgements go to
//! `ack_tracker`, and inputs wait in `input_buffer` until `input` applies them on their tick.

pub(crate) mod interest;
pub(crate) mod link;
pub(crate) mod send;
pub(crate) mod settings;

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};

use self::{
    interest::{
        bits, filters, hurry, leaps, level, pooled_filters, predicted_spawn, presence, review,
        spawns, viewers,
    },
    link::{budget, connection, input, metering, pace},
    send::{events, joints, redaction, register, registry, tick, urgent},
    settings::{RelevancySettings, SendSettings},
};
use crate::actor::{
    life::Pooled,
    net_actor::NetActor,
    presence::KeepOnClients,
    replication::{
        protocol::{Channels, NextToBackend},
        spawn::Spawn,
    },
    ties::{apply_attachment::ApplyAttachments, joints::Joints},
};
use crate::authority::{gather::Gather, time::KeepTime};
use crate::core::{
    runner::runner,
    sets::ActorSystems,
    settings::{Overrides, add_setting},
    stages::Stage,
};
use crate::simulation::{character::events::Incident, control::ControlledBy, sets::ApplyArrived};

/// Sends actors' movement to each authorized client.
#[derive(Default)]
pub struct ActorServerPlugin;

impl Plugin for ActorServerPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<SendSettings>(app, Overrides::Nowhere);
        add_setting::<budget::BudgetSettings>(app, Overrides::OnClients);
        add_setting::<RelevancySettings>(app, Overrides::OnClients);
        if !app.world().contains_resource::<Channels>() {
            return;
        }
        events::register::<Incident>(app);
        let running = || in_state(ServerState::Running);
        let send = || {
            // A client's viewer may have leapt along with what it sees.
            let viewers = viewers::find_viewers.run_if(leaps::any_leaps);
            (viewers, review::revoke, tick::send_snapshots).chain()
        };
        app.init_resource::<registry::ActorRegistry>()
            .init_resource::<tick::SendTimer>()
            .init_resource::<urgent::UrgentUpdates>()
            .init_resource::<pace::SteadyClock>()
            .init_resource::<presence::Changes>()
            .init_resource::<filters::Filters>()
            .init_resource::<pooled_filters::Enabled>()
            .init_resource::<redaction::Secrets>()
            .add_observer(connection::add_connection)
            .add_observer(register::unregister)
            .add_observer(input::release_actors)
            .add_observer(predicted_spawn::offer)
            .add_observer(level::note_despawn)
            .add_observer(
                bits::note_change::<Add, (Replicated, NetActor, Pooled, KeepOnClients, Joints)>,
            )
            .add_observer(
                bits::note_change::<Remove, (Replicated, NetActor, Spawn, KeepOnClients, ChildOf)>,
            )
            .add_observer(bits::note_change::<Insert, (ChildOf, ControlledBy)>)
            .add_observer(bits::note_change::<Discard, (ControlledBy, Joints)>)
            .add_observer(bits::unhide_ended)
            .add_observer(bits::unhide_unreplicated)
            .add_observer(bits::forget_despawned)
            .add_observer(pooled_filters::note_enabled)
            .add_systems(
                PreStartup,
                (bits::claim_bits, redaction::find_secrets)
                    .chain()
                    .ambiguous_with_all(),
            )
            .add_plugins(add_stages)
            .add_systems(
                Stage::BeforeStep,
                (
                    input::assign,
                    urgent::collect_inputs,
                    input::take_due,
                    tick::request_ticks,
                )
                    .chain()
                    .after(ApplyAttachments)
                    .before(ApplyArrived)
                    .run_if(running()),
            )
            .add_systems(
                Stage::Receive,
                (
                    connection::receive,
                    input::receive_overrides,
                    level::receive_queries,
                    level::answer,
                    metering::refill,
                    register::free_expired,
                )
                    .chain(),
            )
            .add_systems(
                Stage::AfterStep,
                (
                    tick::advance_timer,
                    register::pack,
                    register::pack_sudden_changes,
                    send().run_if(tick::has_work),
                )
                    .chain()
                    .after(ActorSystems::PreReplication)
                    .run_if(running()),
            )
            .add_systems(
                Stage::AfterFrame,
                (
                    (register::register_new, bits::mark_lasting),
                    leaps::find_leaps,
                    joints::mirror_joints,
                )
                    .chain()
                    .after(Gather)
                    .in_set(ActorSystems::PreReplication)
                    .run_if(running()),
            )
            .add_systems(
                Stage::SetVisibility,
                (
                    (filters::probe_new, pooled_filters::refresh)
                        .chain()
                        .before(filters::Widen),
                    // A send tick between steps may have stored an older place since.
                    leaps::find_leaps.run_if(leaps::any_leaps),
                    viewers::find_viewers,
                    review::settle.after(filters::Widen),
                    spawns::redact,
                    review::end_tick,
                )
                    .chain()
                    .run_if(running()),
            )
            .add_systems(
                Stage::AfterSend,
                (
                    (hurry::hold_messages, spawns::start_records)
                        .chain()
                        .run_if(resource_changed::<ServerTick>),
                    metering::meter_others,
                )
                    .chain(),
            )
            .add_systems(
                Stage::SetPace,
                (pace::advance, pace::find_earliest_tick)
                    .chain()
                    .after(KeepTime)
                    .run_if(running()),
            )
            .add_systems(
                Stage::BetweenSteps,
                (
                    input::assign.before(KeepTime),
                    (
                        pace::tick_replicon,
                        tick::check_between_steps,
                        (register::pack, send()).chain().run_if(tick::has_work),
                    )
                        .chain()
                        .after(KeepTime),
                )
                    .run_if(running()),
            )
            .add_systems(OnExit(ServerState::Running), register::unregister_all);
    }
}

/// Runs the server's own stages from Bevy's schedules.
fn add_stages(app: &mut App) {
    let running = || in_state(ServerState::Running);
    let run = runner(app, &[Stage::CheckSettings, Stage::Receive]);
    app.add_systems(
        PreUpdate,
        run.after(ServerSystems::Receive).run_if(running()),
    );
    let run = runner(app, &[Stage::SetVisibility])
        .after(ActorSystems::PreReplication)
        .after(ServerSystems::IncrementTick)
        .before(ActorSystems::Smooth)
        .before(ServerSystems::Send)
        .run_if(resource_changed::<ServerTick>);
    app.add_systems(PostUpdate, run);
    let run = runner(app, &[Stage::AfterSend]);
    app.add_systems(PostUpdate, run.in_set(NextToBackend).run_if(running()));
}
