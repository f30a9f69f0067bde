//! The plugins, and the order in which their systems run.

use bevy::ecs::entity_disabling::DefaultQueryFilters;
use bevy::{app::PluginGroupBuilder, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::dirty::{self, DirtyActors, FindMoved};
use crate::actor::replication::extra_values::{self, Pack};
use crate::actor::replication::{protocol, switches};
use crate::actor::{self, life, net_actor::NetActor, origin::WorldOrigin};
use crate::authority::gather::{self, Gather};
use crate::authority::{bodies, lend, requests, rewind};
use crate::core::correction::{ActorCorrected, Correction};
use crate::core::correction_settings::{
    InterpolateSettings, PredictSettings, ReceiveSettings, SteerSettings,
};
use crate::core::disabling;
use crate::core::problems::{self, ActorProblems};
use crate::core::settings::{Overrides, add_setting};
use crate::core::time::clock::{self, ActorClock};
use crate::core::time::fixed_loop::{self, FrameTime};
use crate::core::time::world_time::WorldTime;
use crate::core::{input_delay::InputDelay, runner::runner, sets::ActorSystems, stages::Stage};
use crate::gameplay;
use crate::physics::setup;
use crate::simulation::{self, character, character::settings::CharacterSettings};
use crate::smoothing::{ActorSmoothingPlugin, meshes, time};

/// Everything that the crate does. Add it on every peer, after `RepliconPlugins` and before Rapier's plugin.
pub struct ActorPlugins;

impl PluginGroup for ActorPlugins {
    fn build(self) -> PluginGroupBuilder {
        let group = PluginGroupBuilder::start::<Self>()
            .add(SetFiltersAside)
            .add(ActorSharedPlugin)
            .add(ActorSmoothingPlugin);
        #[cfg(feature = "server")]
        let group = group.add(crate::server::ActorServerPlugin);
        #[cfg(feature = "client")]
        let group = group.add(crate::client::ActorClientPlugin);
        #[cfg(feature = "renet")]
        let group = group.add(crate::session::ActorSessionPlugin);
        group.add(PutFiltersBack)
    }
}

/// The game's disabling components, while the plugins make their observers. Those must see what the game has disabled.
#[derive(Resource)]
struct FiltersAside(DefaultQueryFilters);

struct SetFiltersAside;

impl Plugin for SetFiltersAside {
    fn build(&self, app: &mut App) {
        let filters = disabling::set_aside(app.world_mut());
        app.insert_resource(FiltersAside(filters));
    }
}

struct PutFiltersBack;

impl Plugin for PutFiltersBack {
    fn build(&self, app: &mut App) {
        if let Some(FiltersAside(filters)) = app.world_mut().remove_resource() {
            disabling::put_back(app.world_mut(), filters);
        }
    }
}

/// What every peer needs: the clock, the protocol, and gathering.
struct ActorSharedPlugin;

impl Plugin for ActorSharedPlugin {
    fn build(&self, app: &mut App) {
        add_setting::<Correction>(app, Overrides::OnActors);
        add_setting::<SteerSettings>(app, Overrides::OnActors);
        add_setting::<PredictSettings>(app, Overrides::OnActors);
        add_setting::<InterpolateSettings>(app, Overrides::Nowhere);
        add_setting::<ReceiveSettings>(app, Overrides::Nowhere);
        add_setting::<CharacterSettings>(app, Overrides::Nowhere);
        add_setting::<InputDelay>(app, Overrides::Nowhere);
        app.init_resource::<ActorProblems>()
            .init_resource::<ActorClock>()
            .init_resource::<WorldTime>()
            .init_resource::<FrameTime>()
            .init_resource::<WorldOrigin>()
            .add_message::<ActorCorrected>()
            .init_resource::<DirtyActors>()
            .add_systems(
                Stage::FrameStart,
                (problems::keep_time, disabling::watch.ambiguous_with_all()),
            )
            .add_systems(
                Stage::StepStart,
                (clock::advance, dirty::count_step, fixed_loop::restore_frame),
            )
            .add_systems(
                Stage::FrameEnd,
                (meshes::check_meshes, setup::check_contexts::<NetActor>),
            )
            .add_plugins((
                add_stages,
                crate::physics::plugin,
                life::plugin,
                time::plugin,
                actor::plugin,
                crate::authority::masses::plugin,
                crate::scenes::plugin,
                gameplay::plugin,
            ));
        for stage in [Stage::AfterStep, Stage::AfterFrame] {
            let find_moved = (life::touch_riders, dirty::find_moved).chain();
            app.add_systems(stage, find_moved.in_set(FindMoved))
                .configure_sets(
                    stage,
                    FindMoved
                        .in_set(ActorSystems::PreReplication)
                        .before(Pack)
                        .before(Gather),
                );
        }

        if app.is_plugin_added::<RepliconSharedPlugin>() {
            app.add_plugins((
                protocol::plugin,
                gather::plugin,
                extra_values::plugin,
                (switches::plugin, bodies::plugin),
                simulation::plugin,
                character::plugin,
                gameplay::register_steering,
                lend::plugin,
                requests::plugin,
                rewind::plugin,
                crate::authority::time::plugin,
                actor::replication::export::plugin,
                #[cfg(feature = "recording")]
                (crate::recording::plugin::plugin, gameplay::record),
            ));
            #[cfg(all(feature = "renet", any(feature = "client", feature = "server")))]
            app.add_plugins(crate::transport::renet::plugin);
            let mut registered = app.world_mut().resource_mut::<extra_values::Registered>();
            registered.has_own = true;
        } else {
            app.world().resource::<ActorProblems>().report("plugin order", || {
                "`ActorPlugins` was added before `RepliconPlugins`, or without it, so nothing replicates. Add it after.".into()
            });
        }
    }
}

/// Runs the stages that every peer has from Bevy's schedules.
fn add_stages(app: &mut App) {
    let run = runner(app, &[Stage::FrameStart]);
    app.add_systems(First, run.after(bevy::time::TimeSystems));
    let run = runner(app, &[Stage::SetPace]);
    app.add_systems(
        RunFixedMainLoop,
        (
            run.after(RunFixedMainLoopSystems::BeforeFixedMainLoop)
                .before(RunFixedMainLoopSystems::FixedMainLoop),
            (fixed_loop::restore_frame, fixed_loop::restore_generic)
                .chain()
                .after(RunFixedMainLoopSystems::FixedMainLoop)
                .before(RunFixedMainLoopSystems::AfterFixedMainLoop),
        ),
    );
    let run = runner(app, &[Stage::CheckSettings, Stage::StepStart]);
    app.add_systems(FixedFirst, run);
    let run = runner(app, &[Stage::BeforeStep]);
    app.add_systems(FixedPreUpdate, run);
    let run = runner(app, &[Stage::Correct]);
    app.add_systems(FixedUpdate, run.in_set(ActorSystems::Correct));
    let run = runner(app, &[Stage::AfterPhysics]);
    app.add_systems(
        FixedUpdate,
        run.after(PhysicsSet::StepSimulation)
            .before(PhysicsSet::Writeback),
    );
    let run = runner(app, &[Stage::AfterStep]);
    app.add_systems(FixedPostUpdate, run.in_set(ActorSystems::PreReplication));
    let run = runner(app, &[Stage::StepEnd, Stage::HaltedStepEnd]);
    app.add_systems(FixedLast, run);
    let run = runner(
        app,
        &[Stage::CheckSettings, Stage::AfterFrame, Stage::BetweenSteps],
    );
    app.add_systems(PostUpdate, run.in_set(ActorSystems::PreReplication));
    let run = runner(app, &[Stage::Smooth]);
    app.add_systems(PostUpdate, run.in_set(ActorSystems::Smooth));
    let run = runner(app, &[Stage::FrameEnd]);
    app.add_systems(Last, run);

    app.configure_sets(
        FixedUpdate,
        ActorSystems::Correct
            .after(PhysicsSet::SyncBackend)
            .before(PhysicsSet::StepSimulation),
    )
    .configure_sets(
        FixedPostUpdate,
        ActorSystems::Send.after(ActorSystems::PreReplication),
    )
    .configure_sets(
        PostUpdate,
        (
            ActorSystems::PreReplication,
            ActorSystems::Send,
            ActorSystems::Smooth,
            TransformSystems::Propagate,
        )
            .chain(),
    );
    #[cfg(feature = "server")]
    app.configure_sets(PostUpdate, ActorSystems::Send.before(ServerSystems::Send));
    #[cfg(feature = "client")]
    app.configure_sets(
        PostUpdate,
        ActorSystems::PreReplication.before(ClientSystems::Send),
    );
}
