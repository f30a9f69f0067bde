//! Sends gathered movement to clients.

mod atlas;
pub(crate) mod budget;
mod congestion;
mod control;
mod enrol;
mod interest;
mod jointed;
mod ledger;
mod memo;
mod metering;
mod priority;
pub(crate) mod recipient;
pub(crate) mod relevancy;
mod roster;
mod round;
mod send;
pub(crate) mod visibility;

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};
use serde::{Deserialize, Serialize};

use crate::{
    ActorSystems,
    control::input::ApplyArrived,
    gather::Gather,
    protocol::{Channels, Tap},
    settings::{CheckSettings, Setting, SettingError, add_setting, check, seconds},
};

/// Sends actors' movement to each authorized client.
#[derive(Default)]
pub struct ActorServerPlugin;

impl Plugin for ActorServerPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<SendSettings>(app);
        add_setting::<budget::BudgetSettings>(app);
        add_setting::<relevancy::RelevancySettings>(app);
        if !app.world().contains_resource::<Channels>() {
            return;
        }
        let running = || in_state(ServerState::Running);
        app.init_resource::<roster::Roster>()
            .init_resource::<send::Cadence>()
            .init_resource::<relevancy::RelevancyBit>()
            .init_resource::<visibility::Hiding>()
            .add_observer(recipient::welcome)
            .add_observer(enrol::dismiss)
            .add_observer(enrol::retire)
            .add_observer(control::vacate)
            .add_observer(crate::predicted_spawn::offer)
            .add_systems(
                FixedPreUpdate,
                (control::assign, control::hand_out)
                    .chain()
                    .after(crate::frames::Seat)
                    .before(ApplyArrived)
                    .run_if(running()),
            )
            .add_systems(
                PreUpdate,
                (
                    recipient::receive,
                    control::receive_overrides,
                    metering::refill,
                    enrol::forget_the_gone,
                )
                    .chain()
                    .after(CheckSettings)
                    .after(ServerSystems::Receive)
                    .run_if(running()),
            )
            .add_systems(
                FixedPostUpdate,
                (
                    send::keep_cadence,
                    enrol::pack,
                    send::send_round.run_if(send::round_is_due),
                )
                    .chain()
                    .after(ActorSystems::PreReplication)
                    .run_if(running()),
            )
            .add_systems(
                PostUpdate,
                (
                    (enrol::enlist, jointed::mirror_joints)
                        .chain()
                        .after(Gather)
                        .in_set(ActorSystems::PreReplication),
                    (relevancy::find_viewers, relevancy::show_relevant)
                        .chain()
                        .after(ActorSystems::PreReplication)
                        .after(ServerSystems::IncrementTick)
                        .before(ActorSystems::Smooth)
                        .before(ServerSystems::Send)
                        .run_if(resource_changed::<ServerTick>),
                    (visibility::note_appearances, metering::meter_others)
                        .chain()
                        .in_set(Tap),
                )
                    .run_if(running()),
            )
            .add_systems(OnExit(ServerState::Running), enrol::dismiss_all);
    }
}

/// When the server sends an actor's state.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::server"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct SendSettings {
    /// Rounds of snapshots a second, from 4 to 240, and at most one for each fixed step.
    pub rate: f32,
    /// An actor is sent once it is this many metres off the path that its last state implies,
    /// counting velocity and rotation too. Zero sends every change. Up to 1.
    pub tolerance: f32,
    /// A moving actor is sent at least this often regardless. Up to 2 s.
    #[serde(with = "seconds")]
    pub refresh: Duration,
}

impl Default for SendSettings {
    fn default() -> Self {
        Self {
            rate: 20.0,
            tolerance: 0.03,
            refresh: Duration::from_secs(1),
        }
    }
}

impl Setting for SendSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, rate in 4.0..=240.0, tolerance in 0.0..=1.0, refresh in crate::settings::up_to(2))
    }
}

#[cfg(all(test, feature = "client"))]
mod tests;
