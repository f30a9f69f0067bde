//! The client: receives snapshots, and makes its proxies of the server's actors follow them.
//!
//! 1. `link` keeps the client's clock and delays in line with the server, and sends the player's inputs.
//! 2. `life` turns the actors that replicon spawns into proxies, and ends them.
//! 3. `receive` decodes snapshots into each `SnapshotBuffer`, chooses each `Plan`, and routes the new states.
//! 4. `correct` moves each proxy on a fixed step as its `Plan` says, and keeps its `History`.
//! 5. `lag` chooses how late each actor is drawn, and hands that pose to the smoothing.
//! 6. `diagnose` looks for the cause when an actor keeps being corrected.
//!
//! All of them ask the `Sampler` where an actor was.

pub(crate) mod correct;
pub(crate) mod diagnose;
pub(crate) mod drawn_values;
pub(crate) mod guess_error;
pub(crate) mod history;
pub(crate) mod lag;
pub(crate) mod life;
pub(crate) mod link;
pub(crate) mod proxies;
pub(crate) mod proxy_state;
pub(crate) mod receive;
pub(crate) mod sampler;
pub(crate) mod sets;
pub(crate) mod snapshot_buffer;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use self::link::stats::SnapshotStats;
use self::sets::{Disconnect, OnRep, RecordHistory, connected};
use crate::actor::replication::extra_values::Unpack;
use crate::actor::replication::protocol::{Channels, NextToBackend};
use crate::core::{runner::runner, sets::ActorSystems, stages::Stage};

/// Receives actors' movement, and makes the client's copies follow it.
#[derive(Default)]
pub struct ActorClientPlugin;

impl Plugin for ActorClientPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<SnapshotStats>();
        if app.world().contains_resource::<Channels>() {
            app.add_plugins((
                add_stages,
                link::plugin,
                life::plugin,
                receive::plugin,
                correct::plugin,
                lag::plugin,
                drawn_values::plugin,
                diagnose::plugin,
            ));
        }
    }
}

/// Runs the client's own stages from Bevy's schedules, and orders its folders within them.
fn add_stages(app: &mut App) {
    let mut on_rep =
        || runner(app, &[Stage::CheckSettings, Stage::OnRep]).in_set(ActorSystems::OnRep);
    let (each_frame, on_connecting) = (on_rep(), on_rep());
    let before_receiving = runner(app, &[Stage::BeforeReceive]);
    let after_replicon = || ActorSystems::OnRep.after(ClientSystems::Receive);
    let parts = (
        OnRep::Adopt,
        OnRep::Decode,
        OnRep::Confirm,
        OnRep::Route,
        OnRep::Lag,
        OnRep::Join,
    );
    let disconnect = (Disconnect::Link, Disconnect::Life, Disconnect::Reset);
    app.add_systems(
        PreUpdate,
        before_receiving.in_set(NextToBackend).run_if(connected()),
    )
    .configure_sets(PreUpdate, after_replicon().run_if(connected()))
    .add_systems(PreUpdate, each_frame)
    // Replicon also receives on connecting, which is after `PreUpdate`.
    .configure_sets(OnEnter(ClientState::Connected), after_replicon())
    .add_systems(OnEnter(ClientState::Connected), on_connecting)
    .configure_sets(Stage::OnRep, parts.chain().before(Unpack))
    .configure_sets(
        Stage::AfterStep,
        RecordHistory.after(ActorSystems::PreReplication),
    )
    .configure_sets(
        OnExit(ClientState::Connected),
        disconnect.chain().after(ClientSystems::Reset),
    );
}
