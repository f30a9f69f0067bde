//! The life of a proxy, a client's copy of an actor, from its spawn to its despawn.

pub(crate) mod adopt;
pub(crate) mod bodies;
pub(crate) mod despawn;
pub(crate) mod events;
pub(crate) mod joints;
pub(crate) mod level;
pub(crate) mod names;
pub(crate) mod predicted_spawn;
pub(crate) mod stand_ins;

use std::time::Duration;

use bevy::{prelude::*, time::common_conditions::on_real_timer};
use bevy_replicon::prelude::*;

use super::sets::{Disconnect, JoinSlices, OnRep, connected, per_connection};
use super::{link::input, proxies::Proxies};
use crate::actor::life::clear_at_end;
use crate::authority::bodies::{SyncBodies, sync_for_next_step};
use crate::core::stages::Stage;
use crate::simulation::character::events::incident::Incident;
use crate::smoothing::time::DrawnSystems;

pub(crate) fn plugin(app: &mut App) {
    events::register::<Incident>(app);
    let expire = (names::prune, stand_ins::expire).chain();
    let adopt = (
        stand_ins::fill,
        names::find_names,
        expire.run_if(on_real_timer(Duration::from_secs(1))),
        despawn::restart_respawned,
        (adopt::adopt, adopt::review_unsent, level::apply_notices).chain_ignore_deferred(),
        (bodies::queue, bodies::take_due::<1>, sync_for_next_step).chain(),
    );
    let on_rep = (
        adopt.chain().in_set(OnRep::Adopt),
        predicted_spawn::resolve.in_set(OnRep::Confirm),
        joints::rebuild.in_set(OnRep::Join),
    );
    let start = (
        despawn::intercept_despawns,
        names::list_types,
        stand_ins::register_reservation,
    );
    let when_drawn = (
        adopt::announce_appearances
            .before(DrawnSystems::Events)
            .in_set(RunFixedMainLoopSystems::AfterFixedMainLoop),
        events::trigger_drawn_incidents
            .in_set(DrawnSystems::Events)
            .ambiguous_with(DrawnSystems::Events),
        despawn::despawn_due.in_set(DrawnSystems::Despawns),
    );
    let disconnect = (
        (stand_ins::clear_session, names::prune)
            .chain()
            .before(ClientSystems::Reset)
            .ambiguous_with_all(),
        (
            predicted_spawn::abandon,
            adopt::clear_session,
            level::clear_session,
        )
            .chain()
            .in_set(Disconnect::Life),
    );
    app.init_resource::<Proxies>()
        .init_resource::<names::Names>()
        .init_resource::<stand_ins::Mentioned>()
        .add_observer(adopt::note_spawn)
        .add_observer(adopt::forget)
        .add_observer(adopt::resume)
        .add_observer(despawn::cancel)
        .add_observer(level::replace)
        .init_resource::<predicted_spawn::AllPending>()
        .add_observer(predicted_spawn::list)
        .add_observer(predicted_spawn::unlist)
        .add_observer(predicted_spawn::expect)
        .add_observer(predicted_spawn::leave_stand_in)
        .add_systems(Startup, start.chain().ambiguous_with_all())
        .add_systems(
            Stage::BeforeReceive,
            (names::keep_received, stand_ins::receive_mentions)
                .chain()
                .after(JoinSlices),
        )
        .add_systems(Stage::OnRep, on_rep)
        .add_observer(bodies::note_type)
        .add_systems(
            Stage::BeforeStep,
            bodies::take_due::<0>
                .before(SyncBodies)
                .run_if(connected())
                .ambiguous_with_all(),
        )
        .add_systems(RunFixedMainLoop, when_drawn.run_if(connected()))
        .add_systems(
            Stage::AfterFrame,
            level::ask.after(input::send).run_if(connected()),
        )
        .add_systems(OnExit(ClientState::Connected), disconnect)
        .add_plugins((
            clear_at_end::<adopt::ProxyComponents>,
            per_connection::<despawn::PendingDespawns>,
            per_connection::<bodies::ReceivedBodies>,
        ));
}
