//! Takes quiet actors out of replicon's loop, which visits each entity that has `Replicated` for each client.
//!
//! An actor is quiet while replicon has nothing to send of it. It may still move, since movement travels in snapshots.
//! Just before replicon sends, `wake` gives `Replicated` back to the actors that need it. Just after, `rest` swaps it for
//! `QuietActor` again. Replicon's observers miss a despawn or a removal in between, so `swap` and `removals` repeat those.
//!
//! A quiet actor that sleeps is left out of Rapier's write-back too.

mod mutations;
pub(crate) mod removals;
mod rest;
mod swap;
mod wake;

use bevy::ecs::schedule::{InternedSystemSet, NodeId};
use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};

use super::{link::metering, settings::LargeServerSettings};
use crate::actor::replication::quiet::QuietActor;
use crate::core::stages::Stage;
use crate::physics::writeback;

pub(crate) fn plugin(app: &mut App) {
    removals::reserve_marker(app.world_mut());
    let is_ticking = || in_state(ServerState::Running).and_then(resource_changed::<ServerTick>);
    let is_enabled = |settings: Res<LargeServerSettings>| settings.enabled;
    let is_in_use = is_enabled.or_else(resource_exists::<swap::Swap>);
    let mut wake = wake::wake
        .run_if(is_in_use.and_then(is_ticking()))
        .in_set(ServerSystems::Send)
        .ambiguous_with_all();
    for replicon in first_sender(app) {
        wake = wake.before(replicon);
    }
    let rest = rest::rest
        .after(metering::meter_others)
        .run_if(is_enabled.and_then(resource_exists::<swap::Swap>))
        .run_if(resource_changed::<ServerTick>);
    // It reads which bodies the step has moved, and nothing else in its stage changes that.
    let resume_writeback = writeback::resume
        .run_if(resource_exists::<swap::Swap>)
        .ambiguous_with_all();
    let skip_writeback = writeback::skip_sleepers::<QuietActor>.run_if(is_enabled);
    app.init_resource::<rest::Waits>()
        .add_systems(PostUpdate, wake)
        .add_systems(Stage::AfterSend, rest)
        .add_systems(Stage::AfterPhysics, resume_writeback)
        .add_systems(Stage::Send, skip_writeback)
        .add_systems(
            OnExit(ServerState::Running),
            swap::wake_all.ambiguous_with_all(),
        );
}

/// The first system of replicon's `ServerSystems::Send`, which is private. `wake` must run between that and all that a game
/// orders before the set: replicon panics if a filter newly hides a component of an entity that lacks `Replicated`.
fn first_sender(app: &App) -> Vec<InternedSystemSet> {
    let find = || {
        let graph = app.get_schedule(PostUpdate)?.graph();
        let send = graph.system_sets.get_key(ServerSystems::Send.intern())?;
        let mut members = graph.hierarchy().graph().neighbors(NodeId::Set(send));
        let first = members.find_map(|member| member.as_system())?;
        Some(graph.systems.get(first)?.system().default_system_sets())
    };
    find().unwrap_or_default()
}
