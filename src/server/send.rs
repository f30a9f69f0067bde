//! Quantizes gathered states, and writes the snapshots of each client.

pub(crate) mod buffers;
pub(crate) mod due;
pub(crate) mod encode_cache;
pub(crate) mod events;
pub(crate) mod joints;
pub(crate) mod packing;
pub(crate) mod priority;
pub(crate) mod redaction;
pub(crate) mod register;
pub(crate) mod registry;
pub(crate) mod renewal;
pub(crate) mod sudden_change;
pub(crate) mod tick;
pub(crate) mod urgent;
pub(crate) mod write;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::interest::{bits, leaps, review, viewers};
use super::link::{input, metering};
use crate::authority::gather::Gather;
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::simulation::{character::events::incident::Incident, sets::ApplyArrived};

pub(crate) fn plugin(app: &mut App) {
    events::register::<Incident>(app);
    let running = || in_state(ServerState::Running);
    let send = || {
        // A client's viewer may have teleported along with what it sees.
        let viewers = viewers::find_viewers.run_if(leaps::any_leaps);
        (viewers, review::revoke, tick::send_snapshots).chain()
    };
    let before_step = (
        urgent::collect_inputs
            .after(input::assign)
            .before(input::take_due),
        tick::request_ticks
            .after(input::take_due)
            .before(ApplyArrived),
    );
    let after_step = (
        tick::advance_timer,
        renewal::resend_all,
        register::pack,
        register::pack_sudden_changes,
        send().run_if(tick::has_work),
    );
    let after_frame = (register::register_new, joints::mirror_joints)
        .chain()
        .after(Gather);
    let between_steps = (
        tick::check_between_steps,
        (register::pack, send()).chain().run_if(tick::has_work),
    );
    app.init_resource::<registry::ActorRegistry>()
        .init_resource::<tick::SendTimer>()
        .init_resource::<urgent::UrgentUpdates>()
        .init_resource::<redaction::Secrets>()
        .add_observer(register::unregister)
        .add_systems(
            PreStartup,
            redaction::find_secrets
                .after(bits::claim_bits)
                .ambiguous_with_all(),
        )
        .add_systems(
            Stage::Receive,
            register::free_expired.after(metering::refill),
        )
        .add_systems(Stage::BeforeStep, before_step.run_if(running()))
        .add_systems(Stage::Send, after_step.chain())
        .add_systems(
            Stage::AfterFrame,
            after_frame
                .in_set(ActorSystems::PreReplication)
                .run_if(running()),
        )
        .add_systems(Stage::SendBetweenSteps, between_steps.chain())
        .add_systems(OnExit(ServerState::Running), register::unregister_all);
}
