//! The plugins, and the order in which their systems run.

use bevy::{app::PluginGroupBuilder, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;

use crate::{
    ActorClock, ActorSmoothingPlugin, CharacterSettings, Correction, InterpolateSettings, NetActor,
    PredictSettings, ReceiveSettings, SteerSettings,
    actor::moved::{self, FindMoved, Moved},
    character, clock, control, drawn, frames, gather,
    movement::origin,
    payload, physics,
    problems::{self, ActorProblems},
    protocol, rewind,
    settings::{CheckSettings, add_setting},
    setup,
};

/// Everything that the crate does. Add it after `RepliconPlugins`, on every peer.
pub struct ActorPlugins;

impl PluginGroup for ActorPlugins {
    fn build(self) -> PluginGroupBuilder {
        let group = PluginGroupBuilder::start::<Self>()
            .add(ActorSharedPlugin)
            .add(ActorSmoothingPlugin);
        #[cfg(feature = "server")]
        let group = group.add(crate::ActorServerPlugin);
        #[cfg(feature = "client")]
        let group = group.add(crate::ActorClientPlugin);
        group
    }
}

/// The stages of an actor's movement, for ordering a game's systems.
#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ActorSystems {
    /// Gathers each actor into its [`ReplicatedMovement`](crate::ReplicatedMovement), on the
    /// authority. Runs in `FixedPostUpdate`, and for new actors in `PostUpdate`, before replicon sends.
    PreReplication,
    /// Routes what a client received to the `Transform` or a [`PhysicsTarget`](crate::PhysicsTarget).
    /// Runs in `PreUpdate`, after replicon receives.
    OnRep,
    /// Brings a client's bodies to their targets. Runs in `FixedUpdate`, just before Rapier steps.
    Correct,
    /// Offsets each [`SmoothedMesh`](crate::SmoothedMesh). Runs in `PostUpdate`, before transforms
    /// propagate.
    Smooth,
}

/// What every peer needs: the clock, the protocol, and gathering.
#[derive(Default)]
pub struct ActorSharedPlugin;

impl Plugin for ActorSharedPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<Correction>(app);
        add_setting::<SteerSettings>(app);
        add_setting::<PredictSettings>(app);
        add_setting::<InterpolateSettings>(app);
        add_setting::<ReceiveSettings>(app);
        add_setting::<CharacterSettings>(app);
        app.init_resource::<ActorProblems>()
            .init_resource::<ActorClock>()
            .add_message::<crate::ActorCorrected>()
            .init_resource::<Moved>()
            .add_observer(moved::touch::<Add, NetActor>)
            .add_observer(moved::touch::<Insert, ChildOf>)
            .add_observer(moved::touch::<Remove, ChildOf>)
            .add_systems(First, problems::keep_time.after(bevy::time::TimeSystems))
            .add_systems(FixedFirst, (clock::advance, moved::count_step))
            .add_systems(
                FixedUpdate,
                physics::mark_changed_trees
                    .in_set(PhysicsSet::SyncBackend)
                    .before(RapierTransformPropagateSet),
            )
            .configure_sets(
                FixedUpdate,
                ActorSystems::Correct
                    .after(PhysicsSet::SyncBackend)
                    .before(PhysicsSet::StepSimulation),
            )
            .add_systems(FixedPostUpdate, moved::find_moved.in_set(FindMoved))
            .configure_sets(
                FixedPostUpdate,
                FindMoved
                    .in_set(ActorSystems::PreReplication)
                    .before(gather::Gather),
            )
            .add_systems(PostUpdate, moved::find_moved.in_set(FindMoved))
            .configure_sets(
                PostUpdate,
                (
                    CheckSettings,
                    FindMoved,
                    ActorSystems::PreReplication,
                    ActorSystems::Smooth,
                    TransformSystems::Propagate,
                )
                    .chain(),
            )
            .add_plugins((setup::plugin, origin::plugin, frames::plugin));
        #[cfg(feature = "server")]
        app.configure_sets(
            PostUpdate,
            ActorSystems::PreReplication.before(ServerSystems::Send),
        );

        if app.is_plugin_added::<RepliconSharedPlugin>() {
            app.add_plugins((
                protocol::plugin,
                gather::plugin,
                payload::plugin,
                control::plugin,
                character::plugin,
                drawn::plugin,
                rewind::plugin,
            ));
        } else {
            app.world().resource::<ActorProblems>().report("plugin order", || {
                "`ActorPlugins` was added before `RepliconPlugins`, or without it, so nothing replicates. Add it after.".into()
            });
        }
    }
}
