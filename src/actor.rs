//! The components of an actor, its lifecycle, and its attachments and joints to other actors.

pub(crate) mod body;
pub(crate) mod dirty;
pub(crate) mod gathered;
pub(crate) mod level;
pub(crate) mod life;
pub(crate) mod movement;
pub(crate) mod net_actor;
pub(crate) mod origin;
pub(crate) mod parts;
pub(crate) mod plan;
pub(crate) mod predicted_spawn;
pub(crate) mod presence;
pub(crate) mod replication;
pub(crate) mod set_pose;
pub(crate) mod smoother;
pub(crate) mod target;
pub(crate) mod ties;

use bevy::prelude::*;

use self::dirty::FindMoved;
use self::ties::apply_attachment::{self, ApplyAttachments};
use self::ties::{joint_index, parented, siblings, sockets};
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::physics::sync::{AfterWriteback, adopt_colliders};

/// Adds the systems that keep the hierarchy and the bodies in line with each actor.
pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<parented::Locals>()
        .init_resource::<level::Level>()
        .init_resource::<apply_attachment::Rewelded>()
        .init_resource::<sockets::Sockets>()
        .add_plugins(joint_index::plugin)
        .add_observer(sockets::note_part)
        .add_observer(siblings::move_to_end)
        .add_observer(level::note_signature)
        .add_observer(level::forget_signature)
        .add_observer(apply_attachment::spare_attached)
        .add_observer(parented::refuse_cycle)
        .add_observer(parented::refuse_depth::<Insert, ChildOf>)
        .add_observer(parented::refuse_depth::<Add, net_actor::NetActor>)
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
                (presence::take_out, apply_attachment::land_mounted)
                    .chain()
                    .before(ActorSystems::Correct),
                parented::save_locals.after(ActorSystems::Correct),
            ),
        )
        .add_systems(FixedUpdate, parented::restore_locals.in_set(AfterWriteback));
}
