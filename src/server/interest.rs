//! Decides what each client may know of each actor, and tells replicon.

pub(crate) mod bits;
pub(crate) mod delayed_messages;
pub(crate) mod denial;
pub(crate) mod filter_scopes;
#[cfg(feature = "recording")]
pub(crate) mod filter_types;
pub(crate) mod filters;
pub(crate) mod heavy;
pub(crate) mod hurry;
pub(crate) mod leaps;
pub(crate) mod level;
pub(crate) mod pooled_filters;
pub(crate) mod predicted_spawn;
pub(crate) mod presence;
pub(crate) mod range;
pub(crate) mod review;
pub(crate) mod spatial_grid;
pub(crate) mod spawn_queue;
pub(crate) mod spawns;
pub(crate) mod turns;
pub(crate) mod viewers;

use bevy::prelude::*;
use bevy_replicon::{prelude::*, server::server_tick::ServerTick};

use super::link::{input, metering, updates};
use super::send::{joints, register};
use crate::actor::{life::Pooled, net_actor::NetActor, presence::KeepOnClients};
use crate::actor::{
    replication::quiet::QuietActor, replication::spawn::Spawn, ties::joints::Joints,
};
use crate::authority::gather::Gather;
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::simulation::control::ControlledBy;

pub(crate) fn plugin(app: &mut App) {
    let running = || in_state(ServerState::Running);
    let answer = (level::receive_queries, level::answer).chain();
    let after_frame = (
        bits::mark_lasting,
        leaps::find_leaps.after(register::register_new),
    );
    let set_visibility = (
        (filters::probe_new, pooled_filters::refresh)
            .chain()
            .before(filters::Widen),
        // A send tick between steps may have stored an older position since.
        leaps::find_leaps.run_if(leaps::any_leaps),
        viewers::find_viewers,
        heavy::weigh_new,
        review::settle.after(filters::Widen),
        spawns::redact,
        review::end_tick,
    );
    let after_send = (hurry::delay_messages, spawns::start_records)
        .chain()
        .before(updates::queue_bodies);
    app.init_resource::<presence::Changes>()
        .init_resource::<filters::Filters>()
        .init_resource::<pooled_filters::Enabled>()
        .add_observer(predicted_spawn::offer)
        .add_observer(level::note_despawn)
        .add_observer(bits::note_change::<Add, (NetActor, Pooled, KeepOnClients, Joints), ()>)
        .add_observer(bits::note_change::<Remove, (NetActor, Spawn, KeepOnClients, ChildOf), ()>)
        .add_observer(bits::note_change::<Insert, (ChildOf, ControlledBy), ()>)
        .add_observer(bits::note_change::<Discard, (ControlledBy, Joints), ()>)
        .add_observer(bits::note_change::<Add, Replicated, Without<QuietActor>>)
        .add_observer(bits::note_change::<Remove, Replicated, Without<QuietActor>>)
        .add_observer(bits::unhide_ended)
        .add_observer(bits::unhide_unreplicated)
        .add_observer(bits::forget_despawned)
        .add_observer(pooled_filters::note_enabled)
        .add_systems(PreStartup, bits::claim_bits.ambiguous_with_all())
        .add_systems(
            Stage::Receive,
            answer
                .after(input::receive_overrides)
                .before(metering::refill),
        )
        .add_systems(
            Stage::AfterFrame,
            after_frame
                .chain()
                .after(Gather)
                .before(joints::mirror_joints)
                .in_set(ActorSystems::PreReplication)
                .run_if(running()),
        )
        .add_systems(
            Stage::SetVisibility,
            set_visibility.chain().run_if(running()),
        )
        .add_systems(
            Stage::AfterSend,
            after_send.run_if(resource_changed::<ServerTick>),
        );
}
