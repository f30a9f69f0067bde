//! One step of input and movement rules, the same on the server, on any client and in a replay.

pub(crate) mod character;
pub(crate) mod context;
pub(crate) mod control;
pub(crate) mod dormant;
pub(crate) mod grab;
pub(crate) mod history;
pub(crate) mod input;
pub(crate) mod input_types;
pub(crate) mod links;
pub(crate) mod loan;
pub(crate) mod others;
pub(crate) mod outreach;
pub(crate) mod raised;
pub(crate) mod reach;
pub(crate) mod relayed;
pub(crate) mod requests;
pub(crate) mod rules;
pub(crate) mod run_rules;
pub(crate) mod sampling;
pub(crate) mod sets;
pub(crate) mod step;
pub(crate) mod vehicle;

use bevy::prelude::*;
use bevy_rapier3d::prelude::PhysicsSet;

use self::history::StepHistory;
use self::sets::{ApplyArrived, NotePresses, StepSystems};
use crate::actor::{
    apply_attachment::ApplyAttachments,
    extra_values::{Pack, PackComponents},
};
use crate::core::sets::ActorSystems;
use crate::core::stages::Stage;
use crate::physics::step_joints::StepJoints;
use crate::physics::{origin, push::Loads, sync::AfterWriteback};

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<rules::RulesRegistry>()
        .init_resource::<Loads>()
        .init_resource::<StepJoints>()
        .init_resource::<links::Links>()
        .add_systems(
            Stage::StepStart,
            links::expire.before(crate::core::clock::advance),
        )
        .init_resource::<input_types::InputTypes>()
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
            // It goes by which rules the actor has.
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
