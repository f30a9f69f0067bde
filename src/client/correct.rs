//! Moves each proxy on a fixed step, as its `Plan` says.

pub(crate) mod collisions;
pub(crate) mod far_bodies;
pub(crate) mod force_estimate;
pub(crate) mod lent;
pub(crate) mod path;
pub(crate) mod pause;
pub(crate) mod predict;
pub(crate) mod record_history;
pub(crate) mod rest;
pub(crate) mod rest_rule;
pub(crate) mod riding;
pub(crate) mod steer;
pub(crate) mod stepping;
pub(crate) mod substeps;

use bevy::prelude::*;
use bevy_rapier3d::prelude::{ActiveEvents, Sensor};

use self::predict::mispredictions::{Mispredictions, find_mispredictions};
use super::link::{clock::slew, input};
use super::sets::{RecordHistory, connected, per_connection};
use crate::actor::ties::apply_attachment::ApplyAttachments;
use crate::core::{sets::ActorSystems, stages::Stage};
use crate::physics::{live::has_substeps, origin};
use crate::simulation::sets::StepSystems;

pub(crate) fn plugin(app: &mut App) {
    let any_mispredicted = |mispredictions: Res<Mispredictions>| !mispredictions.list.is_empty();
    let collide = (
        collisions::touch_as_dynamic,
        collisions::cross_sensors.run_if(any_with_component::<Sensor>),
    );
    let correct = (
        far_bodies::keep_types,
        stepping::choose_stepping,
        riding::carry,
        riding::rest_frames,
        steer::steer,
        find_mispredictions,
        predict::predict.run_if(any_mispredicted),
        predict::pull,
        rest::keep_rest,
        // Only a game that asks for collision events pays for them.
        collide.chain().run_if(any_with_component::<ActiveEvents>),
        substeps::begin.run_if(has_substeps),
    );
    let before_physics = (
        lent::sample
            .after(StepSystems::Sample)
            .before(input::queue)
            .run_if(connected()),
        (rest::release, correct.chain().run_if(connected()))
            .chain()
            .in_set(StepSystems::Reconcile),
        rest::lift_sleepers
            .after(StepSystems::Drive)
            .in_set(ActorSystems::Correct)
            .run_if(connected()),
    );
    let after_physics = (
        substeps::end.run_if(has_substeps),
        rest::restore_weight.run_if(connected()),
    );
    let pause = (pause::switch, pause::place_proxies)
        .chain()
        .after(slew::slew)
        .before(input::note_speed);
    app.add_plugins(per_connection::<pause::Pause>)
        .init_resource::<rest::LockedBodies>()
        .init_resource::<rest::Lifted>()
        .init_resource::<Mispredictions>()
        .init_resource::<substeps::Glides>()
        .init_resource::<predict::ReplayCost>()
        .add_observer(record_history::shift)
        .add_observer(rest::note_pushed)
        .add_observer(pause::restart_proxies)
        .add_systems(Stage::FrameStart, predict::begin_frame)
        .add_systems(Stage::SetPace, pause.run_if(connected()))
        .add_systems(
            Stage::BeforeStep,
            path::follow_paths
                .before(ApplyAttachments)
                .run_if(connected()),
        )
        .add_systems(Stage::Correct, before_physics)
        .add_systems(
            Stage::AfterPhysics,
            after_physics.chain().before(origin::settle),
        )
        .add_systems(
            Stage::AfterStep,
            record_history::record_step
                .in_set(RecordHistory)
                .run_if(connected()),
        );
}
