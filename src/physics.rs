//! The only code that calls Rapier's sets, pipelines and queries.
//!
//! The other layers use Rapier's components freely. For anything else they ask for a [`scene::Scene`],
//! through [`live::Physics`] or a [`replay::ReplayWorld`].

pub(crate) mod body;
pub(crate) mod description;
pub(crate) mod hooks;
pub(crate) mod joints;
pub(crate) mod live;
pub(crate) mod mass;
pub(crate) mod origin;
pub(crate) mod out_of_reach;
#[cfg(feature = "debug")]
pub(crate) mod outline;
pub(crate) mod push;
pub(crate) mod queries;
pub(crate) mod replay;
#[cfg(feature = "recording")]
pub(crate) mod resume;
pub(crate) mod scene;
pub(crate) mod setup;
pub(crate) mod switch;
pub(crate) mod sync;
pub(crate) mod writeback;

use crate::core::stages::Stage;
use bevy::prelude::*;
use bevy_rapier3d::{
    plugin::systems::{writeback_mass_properties, writeback_rigid_bodies},
    prelude::*,
};

pub(crate) fn plugin(app: &mut App) {
    setup::preset_timestep(app.world_mut());
    app.add_plugins((out_of_reach::plugin, writeback::plugin))
        .add_message::<sync::ColliderLost>()
        .add_observer(sync::note_lost_collider)
        .add_observer(sync::drop_cloned_body)
        .add_observer(sync::drop_cloned_collider)
        .add_systems(PreStartup, setup::check_rapier)
        .add_systems(
            FixedUpdate,
            sync::drop_mass_changes_of_disabled
                .run_if(resource_exists::<Messages<MassModifiedEvent>>)
                .in_set(PhysicsSet::Writeback)
                .before(writeback_mass_properties)
                .before(sync::AfterWriteback),
        )
        .add_systems(
            Stage::FrameEnd,
            (
                sync::reapply_restored::<ColliderDisabled>,
                sync::reapply_restored::<RigidBodyDisabled>,
                sync::reapply_restored::<Sensor>,
            ),
        )
        .add_systems(
            Stage::CheckSettings,
            setup::keep_timestep
                .run_if(resource_exists::<setup::OurTimestep>)
                .ambiguous_with_all(),
        )
        .add_systems(
            FixedUpdate,
            sync::mark_changed_trees
                .in_set(PhysicsSet::SyncBackend)
                .before(RapierTransformPropagateSet),
        )
        .add_systems(Stage::AfterPhysics, origin::settle)
        .configure_sets(
            FixedUpdate,
            sync::AfterWriteback
                .in_set(PhysicsSet::Writeback)
                .after(writeback_rigid_bodies),
        );
}
