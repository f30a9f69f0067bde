//! Receives the server's movement.

mod control;
pub(crate) mod follower;
pub(crate) mod on_rep;
pub(crate) mod proxies;
pub(crate) mod receive;
pub(crate) mod reparent;
pub(crate) mod timeline;
pub(crate) mod track;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::{
    ActorSystems,
    clock::slew::{self, ServerClock},
    control::Control,
    correction,
    payload::Unpack,
    protocol::Channels,
    settings::CheckSettings,
};

/// Receives actors' movement, and makes the client's copies follow it.
#[derive(Default)]
pub struct ActorClientPlugin;

impl Plugin for ActorClientPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<receive::SnapshotStats>();
        if !app.world().contains_resource::<Channels>() {
            return;
        }
        let connected = || in_state(ClientState::Connected);
        let on_rep = || {
            (
                proxies::adopt,
                receive::receive,
                control::learn_roles,
                follower::choose_follow,
                reparent::reparent,
                follower::keep_body_types,
                on_rep::route,
                on_rep::show_slots,
                crate::joints::rebuild::rebuild,
            )
                .chain()
                .in_set(ActorSystems::OnRep)
        };
        app.init_resource::<ServerClock>()
            .init_resource::<proxies::Proxies>()
            .init_resource::<receive::Inbox>()
            .init_resource::<control::Outbox>()
            .init_resource::<timeline::Timeline>()
            .add_observer(proxies::note_spawn)
            .add_observer(proxies::forget)
            .configure_sets(
                PreUpdate,
                ActorSystems::OnRep
                    .after(ClientSystems::Receive)
                    .after(CheckSettings)
                    .run_if(connected()),
            )
            .configure_sets(PreUpdate, Unpack.in_set(ActorSystems::OnRep))
            .add_systems(PreUpdate, on_rep().before(Unpack))
            .add_systems(
                FixedUpdate,
                control::queue
                    .after(Control::Sample)
                    .before(Control::Reconcile)
                    .run_if(connected()),
            )
            // Replicon also receives on connecting, which is after `PreUpdate`.
            .configure_sets(
                OnEnter(ClientState::Connected),
                ActorSystems::OnRep.after(ClientSystems::Receive),
            )
            .add_systems(OnEnter(ClientState::Connected), on_rep())
            .add_systems(
                RunFixedMainLoop,
                (
                    slew::slew
                        .after(RunFixedMainLoopSystems::BeforeFixedMainLoop)
                        .before(RunFixedMainLoopSystems::FixedMainLoop),
                    (slew::restore_frame, slew::restore_generic)
                        .chain()
                        .after(RunFixedMainLoopSystems::FixedMainLoop)
                        .before(RunFixedMainLoopSystems::AfterFixedMainLoop),
                )
                    .run_if(connected()),
            )
            .add_systems(
                FixedFirst,
                (
                    slew::restore_frame,
                    timeline::advance
                        .after(crate::clock::advance)
                        .after(CheckSettings),
                )
                    .chain()
                    .run_if(connected()),
            )
            .add_systems(
                PostUpdate,
                (receive::acknowledge, control::send)
                    .chain()
                    .after(CheckSettings)
                    .before(ClientSystems::Send)
                    .run_if(connected()),
            )
            .add_systems(
                OnExit(ClientState::Connected),
                proxies::clear_session.after(ClientSystems::Reset),
            )
            .add_plugins(correction::plugin);
    }
}
