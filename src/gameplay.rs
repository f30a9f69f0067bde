//! Ready-made rules, built on the rest of the crate and imported by none of it: grabbing and vehicles.

pub(crate) mod grab;
pub(crate) mod vehicle;
pub(crate) mod wheels;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use self::grab::{Grab, GrabInput, Grabbable, Grip, Holders};
use self::vehicle::{Steering, Vehicle};
use crate::actor::replication::extra_values;
use crate::core::{problems::ActorProblems, stages::Stage};
use crate::simulation::{input::sampling, rules::registry, sets::StepSystems};
use crate::smoothing::draw::Draw;

/// Makes [`Grab`] work. Add it on every peer, after [`ActorPlugins`](crate::ActorPlugins) and your own rules,
/// so that the hand is where those have moved the holder.
#[derive(Default)]
pub struct GrabPlugin;

impl Plugin for GrabPlugin {
    fn build(&self, app: &mut App) {
        let mut registered = app
            .world_mut()
            .get_resource_or_init::<extra_values::Registered>();
        registered.add_ready_made::<Grip>();
        registered.add_ready_made::<GrabInput>();
        registry::register_rules::<Grip>(app);
        sampling::relay::<GrabInput>(app, |_, _| true);
        let index_holders = grab::index_holders
            .after(StepSystems::Reconcile)
            .before(StepSystems::Drive);
        app.init_resource::<Holders>()
            .add_systems(Stage::Correct, index_holders)
            .add_observer(|add: On<Add, Grip>, mut holders: ResMut<Holders>| {
                _ = holders.all.insert(add.entity)
            })
            .add_observer(|remove: On<Remove, Grip>, mut holders: ResMut<Holders>| {
                _ = holders.all.remove(&remove.entity)
            });
        if app.is_plugin_added::<RepliconSharedPlugin>() {
            app.replicate::<Grab>().replicate::<Grabbable>();
        }
    }
}

pub(crate) fn plugin(app: &mut App) {
    let pose_wheels = wheels::pose_wheels
        .run_if(any_with_component::<wheels::WheelMesh>)
        .in_set(Draw::Parts);
    app.register_type::<(Grab, GrabInput, Grabbable, Vehicle, wheels::WheelMesh)>()
        .add_observer(check_grab_plugin)
        .add_systems(Stage::Smooth, pose_wheels);
}

pub(crate) fn register_steering(app: &mut App) {
    extra_values::carry::<Steering, true>(app);
}

#[cfg(feature = "recording")]
pub(crate) fn record(app: &mut App) {
    use crate::recording::register::{register, register_input, save_along};

    register::<Grab>(app, "actors/grab");
    register::<Grabbable>(app, "actors/grabbable");
    register::<Grip>(app, "actors/grip");
    register::<Steering>(app, "actors/steering");
    register_input::<GrabInput>(app);
    save_along(app, |world, holder| world.get(holder).and_then(Grip::held));
}

fn check_grab_plugin(
    add: On<Add, Grab>,
    holders: Option<Res<Holders>>,
    problems: Res<ActorProblems>,
) {
    if holders.is_none() {
        let actor = add.entity;
        problems.report("grab plugin", || {
            format!("the `Grab` of {actor} does nothing. Add `GrabPlugin`, on every peer.")
        });
    }
}
