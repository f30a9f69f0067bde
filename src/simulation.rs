//! One step of input and movement rules, the same on the server, on any client and in a replay.

pub(crate) mod character;
pub(crate) mod control;
pub(crate) mod input;
pub(crate) mod loan;
pub(crate) mod rules;
pub(crate) mod sets;

use bevy::prelude::*;
use bevy_rapier3d::prelude::PhysicsSet;

use self::input::{sampling, types};
use self::rules::history::StepHistory;
use self::rules::{links, raised, registry, step};
use self::sets::{ApplyArrived, NotePresses, StepSystems};
use crate::actor::replication::extra_values::{Pack, PackComponents};
use crate::actor::ties::apply_attachment::ApplyAttachments;
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::physics::{joints::step_joints::StepJoints, origin, push::Loads, sync::AfterWriteback};

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<registry::RulesRegistry>()
        .init_resource::<Loads>()
        .init_resource::<StepJoints>()
        .init_resource::<links::Links>()
        .add_systems(
            Stage::StepStart,
            links::expire.before(crate::core::time::clock::advance),
        )
        .init_resource::<types::InputTypes>()
        .init_resource::<raised::RaisedEvents>()
        .init_resource::<raised::PosesBeforeStep>()
        .add_observer(control::mark_local)
        .add_observer(control::unmark_local)
        .configure_sets(Stage::BeforeStep, ApplyArrived.after(ApplyAttachments))
        .configure_sets(
            Stage::AfterFrame,
            NotePresses.after(ActorSystems::PreReplication),
        )
        .add_systems(
            Stage::AfterStep,
            // `share_inputs` reads which rules `PackComponents` put in `Gathered::extra`.
            sampling::share_inputs
                .in_set(Pack)
                .after(PackComponents)
                .ambiguous_with(Pack),
        )
        .configure_sets(
            Stage::Correct,
            (
                StepSystems::Sample,
                StepSystems::Reconcile,
                StepSystems::Drive,
            )
                .chain()
                .in_set(ActorSystems::Correct),
        )
        .add_systems(
            Stage::Correct,
            (
                step::run_live_step.run_if(any_with_component::<StepHistory>),
                raised::save_poses.run_if(raised::any_raised),
            )
                .chain()
                .in_set(StepSystems::Drive),
        )
        .add_systems(
            Stage::AfterPhysics,
            (step::unload, step::undo_joints)
                .chain()
                .after(origin::settle)
                .run_if(|loads: Res<Loads>, joints: Res<StepJoints>| {
                    !loads.is_empty() || !joints.is_empty()
                }),
        )
        .add_systems(
            FixedUpdate,
            raised::trigger_events
                .in_set(PhysicsSet::Writeback)
                .after(AfterWriteback)
                .after(ActorSystems::Correct)
                .run_if(raised::any_raised),
        );
}
