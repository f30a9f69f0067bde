//! The server: sends each client the movement that it needs, within its bandwidth budget.
//!
//! 1. `link` reads each client's acknowledgements and inputs, and keeps its budget.
//! 2. `interest` works out what each client may know of each actor, stores that as its `Presence`, and tells replicon.
//! 3. `send` quantizes each gathered state once, and writes each client's snapshots.
//! 4. `quiet` keeps the actors of which replicon has nothing to send out of its loop, on a large server.
//! 5. `diagnose` names the cause when a client keeps correcting an actor.

pub(crate) mod diagnose;
pub(crate) mod interest;
pub(crate) mod link;
pub(crate) mod quiet;
pub(crate) mod send;
pub(crate) mod settings;

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};

use self::link::budget::BudgetSettings;
use self::settings::{LargeServerSettings, RelevancySettings, SendSettings};
use crate::actor::replication::protocol::{Channels, NextToBackend};
use crate::core::settings::{Overrides, add_setting};
use crate::core::{runner::runner, sets::ActorSystems, stages::Stage};

/// Sends actors' movement to each authorized client.
#[derive(Default)]
pub struct ActorServerPlugin;

impl Plugin for ActorServerPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<SendSettings>(app, Overrides::Nowhere);
        add_setting::<BudgetSettings>(app, Overrides::OnClients);
        add_setting::<RelevancySettings>(app, Overrides::OnClients);
        add_setting::<LargeServerSettings>(app, Overrides::Nowhere);
        if app.world().contains_resource::<Channels>() {
            app.add_plugins((
                add_stages,
                link::plugin,
                interest::plugin,
                send::plugin,
                quiet::plugin,
                diagnose::plugin,
            ));
        }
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
    let run = runner(app, &[Stage::Send]).in_set(ActorSystems::Send);
    app.add_systems(FixedPostUpdate, run.run_if(running()));
    let run = runner(app, &[Stage::SendBetweenSteps]).in_set(ActorSystems::Send);
    app.add_systems(PostUpdate, run.run_if(running()));
    let run = runner(app, &[Stage::SetVisibility])
        .after(ActorSystems::Send)
        .after(ServerSystems::IncrementTick)
        .before(ActorSystems::Smooth)
        .before(ServerSystems::Send)
        .run_if(resource_changed::<ServerTick>);
    app.add_systems(PostUpdate, run);
    let run = runner(app, &[Stage::AfterSend]);
    app.add_systems(PostUpdate, run.in_set(NextToBackend).run_if(running()));
}
