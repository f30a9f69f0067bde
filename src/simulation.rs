//! One step of input and movement rules, the same on the server, on any client and in a replay.

pub(crate) mod character;
pub(crate) mod context;
pub(crate) mod control;
pub(crate) mod finite;
pub(crate) mod history;
pub(crate) mod input;
pub(crate) mod rules;
pub(crate) mod run_rules;
pub(crate) mod sampling;
pub(crate) mod sets;
pub(crate) mod step;

use bevy::prelude::*;

use self::history::StepHistory;
use self::sets::{ApplyArrived, NotePresses, StepSystems};
use crate::actor::{apply_attachment::ApplyAttachments, extra_values::Pack};
use crate::core::sets::ActorSystems;

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<rules::RulesRegistry>()
        .add_observer(control::mark_local)
        .add_observer(control::unmark_local)
        .configure_sets(FixedPreUpdate, ApplyArrived.after(ApplyAttachments))
        .configure_sets(PostUpdate, NotePresses.after(ActorSystems::PreReplication))
        .add_systems(
            FixedPostUpdate,
            sampling::share_inputs.in_set(Pack).ambiguous_with(Pack),
        )
        .configure_sets(
            FixedUpdate,
            (
                StepSystems::Sample,
                StepSystems::Reconcile,
                StepSystems::Drive,
            )
                .chain()
                .in_set(ActorSystems::Correct),
        )
        .add_systems(
            FixedUpdate,
            step::run_live_step
                .in_set(StepSystems::Drive)
                .run_if(any_with_component::<StepHistory>),
        );
}
