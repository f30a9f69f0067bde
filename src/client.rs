//! Receives the server's movement.

mod control;
pub(crate) mod follower;
pub(crate) mod on_rep;
pub(crate) mod proxies;
pub(crate) mod receive;
mod refusal;
pub(crate) mod reparent;
pub(crate) mod timeline;
pub(crate) mod track;
mod view;
mod walls;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use crate::{
    ActorSystems, LocallyControlled,
    clock::slew::{self, ServerClock},
    control::{Control, input::NotePresses},
    correction,
    drawn::{Due, departure},
    payload::Unpack,
    predicted_spawn::pending,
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
                departure::stay,
                proxies::adopt,
                receive::receive,
                pending::resolve,
                walls::limit_paths,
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
            .init_resource::<receive::ServerReport>()
            .add_systems(
                Last,
                crate::diagnostics::mismatch::watch.run_if(connected()),
            )
            .init_resource::<control::Outbox>()
            .init_resource::<timeline::Timeline>()
            .add_observer(proxies::note_spawn)
            .add_observer(proxies::forget)
            .add_observer(refusal::explain)
            .add_observer(pending::expect)
            .add_observer(pending::leave_stand_in)
            .init_resource::<view::Viewing>()
            .add_systems(Startup, departure::intercept_despawns)
            .add_systems(
                RunFixedMainLoop,
                (
                    proxies::announce_appearances
                        .before(Due::Events)
                        .in_set(RunFixedMainLoopSystems::AfterFixedMainLoop),
                    departure::depart.in_set(Due::Despawns),
                )
                    .run_if(connected()),
            )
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
                (view::stamp_inputs, control::queue)
                    .chain()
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
                (
                    view::note_frame.after(NotePresses),
                    view::send_overrides.run_if(any_with_component::<LocallyControlled>),
                    receive::acknowledge,
                    control::send,
                )
                    .chain()
                    .after(CheckSettings)
                    .before(ClientSystems::Send)
                    .run_if(connected()),
            )
            .add_systems(
                OnExit(ClientState::Connected),
                (refusal::suspect, pending::abandon, proxies::clear_session)
                    .chain()
                    .after(ClientSystems::Reset),
            )
            .add_plugins(correction::plugin);
    }
}
