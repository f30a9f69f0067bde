//! The components of an actor, its lifecycle, and its attachments and joints to other actors.

pub(crate) mod apply_attachment;
pub(crate) mod attachment;
pub(crate) mod dirty;
pub(crate) mod events;
pub(crate) mod export;
pub(crate) mod exported;
pub(crate) mod extra_values;
pub(crate) mod gathered;
pub(crate) mod hierarchy;
pub(crate) mod joints;
pub(crate) mod level;
pub(crate) mod life;
pub(crate) mod mentions;
pub(crate) mod movement;
pub(crate) mod net_actor;
pub(crate) mod origin;
pub(crate) mod parented;
pub(crate) mod predicted_spawn;
pub(crate) mod presence;
pub(crate) mod protocol;
pub(crate) mod sendable;
pub(crate) mod set_pose;
pub(crate) mod smoother;
pub(crate) mod spawn;
pub(crate) mod switches;
pub(crate) mod target;
pub(crate) mod translate;

use bevy::prelude::*;

use self::{apply_attachment::ApplyAttachments, dirty::FindMoved};
use crate::core::sets::ActorSystems;
use crate::core::stages::Stage;
use crate::physics::sync::{AfterWriteback, adopt_colliders};

/// Adds the systems that keep the hierarchy and the bodies in line with each actor.
pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<parented::Locals>()
        .init_resource::<level::Level>()
        .add_observer(level::note_signature)
        .add_observer(level::forget_signature)
        .add_observer(apply_attachment::spare_attached)
        .add_observer(parented::refuse_cycle)
        .add_observer(adopt_colliders::<net_actor::NetActor>)
        .add_systems(
            Stage::BeforeStep,
            (
                apply_attachment::apply_attachments,
                parented::free_simulated,
            )
                .chain()
                .in_set(ApplyAttachments),
        )
        .add_systems(
            Stage::AfterFrame,
            apply_attachment::apply_attachments.before(FindMoved),
        )
        .add_systems(
            Stage::Correct,
            (
                presence::take_out.before(ActorSystems::Correct),
                parented::save_locals.after(ActorSystems::Correct),
            ),
        )
        .add_systems(FixedUpdate, parented::restore_locals.in_set(AfterWriteback));
}
