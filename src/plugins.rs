//! The plugins, and the order in which their systems run.

use bevy::{app::PluginGroupBuilder, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;

use crate::actor::dirty::{DirtyActors, FindMoved};
use crate::actor::{self, extra_values::Pack, net_actor::NetActor, origin::WorldOrigin};
use crate::actor::{dirty, extra_values, life, protocol, switches};
use crate::authority::{lend, requests};
use crate::core::input_delay::InputDelay;
use crate::core::runner::runner;
use crate::core::{
    fixed_loop::{self, FrameTime},
    world_time::WorldTime,
};
use crate::simulation::grab::{Grab, GrabInput, Grabbable, Grip, Holders};
use crate::simulation::vehicle;
use crate::simulation::{rules, sampling};

use crate::authority::gather::Gather;
use crate::authority::{gather, rewind};
use crate::core::correction::{ActorCorrected, Correction};
use crate::core::correction_settings::{
    InterpolateSettings, PredictSettings, ReceiveSettings, SteerSettings,
};
use crate::core::settings::Overrides;
use crate::core::settings::add_setting;
use crate::core::stages::Stage;

use crate::core::{clock, problems};
use crate::core::{clock::ActorClock, problems::ActorProblems, sets::ActorSystems};
use crate::physics::setup;
use crate::presentation::{ActorSmoothingPlugin, meshes, time};
use crate::simulation;
use crate::simulation::character;
use crate::simulation::character::settings::CharacterSettings;

/// Everything that the crate does. Add it after `RepliconPlugins`, on every peer.
pub struct ActorPlugins;

impl PluginGroup for ActorPlugins {
    fn build(self) -> PluginGroupBuilder {
        let group = PluginGroupBuilder::start::<Self>()
            .add(ActorSharedPlugin)
            .add(ActorSmoothingPlugin);
        #[cfg(feature = "server")]
        let group = group.add(crate::server::ActorServerPlugin);
        #[cfg(feature = "client")]
        let group = group.add(crate::client::ActorClientPlugin);
        group
    }
}

/// Makes [`Grab`] work. Add it on every peer, after [`ActorPlugins`] and your own rules,
/// so that the hand is where those have moved the holder.
#[derive(Default)]
pub struct GrabPlugin;

impl Plugin for GrabPlugin {
    fn build(&self, app: &mut App) {
        rules::register_rules::<Grip>(app);
        sampling::relay::<GrabInput>(app, |_, _| true);
        app.init_resource::<Holders>()
            .add_observer(|add: On<Add, Grip>, mut holders: ResMut<Holders>| {
                _ = holders.0.insert(add.entity)
            })
            .add_observer(|remove: On<Remove, Grip>, mut holders: ResMut<Holders>| {
                _ = holders.0.remove(&remove.entity)
            });
        if app.is_plugin_added::<RepliconSharedPlugin>() {
            app.replicate::<Grab>().replicate::<Grabbable>();
        }
    }
}

/// What every peer needs: the clock, the protocol, and gathering.
#[derive(Default)]
pub struct ActorSharedPlugin;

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
            .add_observer(
                |add: On<Add, Grab>,
                 holders: Option<Res<Holders>>,
                 problems: Res<ActorProblems>| {
                    if holders.is_none() {
                        problems.report("grab plugin", || {
                            format!(
                                "the `Grab` of {} does nothing. Add `GrabPlugin`, on every peer.",
                                add.entity
                            )
                        });
                    }
                },
            )
            .add_systems(Stage::FrameStart, problems::keep_time)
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
                crate::scenes::plugin,
            ));
        for stage in [Stage::AfterStep, Stage::AfterFrame] {
            app.add_systems(stage, dirty::find_moved.in_set(FindMoved))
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
                switches::plugin,
                simulation::plugin,
                character::plugin,
                vehicle::plugin,
                lend::plugin,
                requests::plugin,
                rewind::plugin,
                crate::authority::time::plugin,
                actor::export::plugin,
                #[cfg(feature = "recording")]
                crate::recording::plugin::plugin,
            ));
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
        PostUpdate,
        (
            ActorSystems::PreReplication,
            ActorSystems::Smooth,
            TransformSystems::Propagate,
        )
            .chain(),
    );
    #[cfg(feature = "server")]
    app.configure_sets(
        PostUpdate,
        ActorSystems::PreReplication.before(ServerSystems::Send),
    );
    #[cfg(feature = "client")]
    app.configure_sets(
        PostUpdate,
        ActorSystems::PreReplication.before(ClientSystems::Send),
    );
}
