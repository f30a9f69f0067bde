//! Puts Rapier on the fixed step, and explains a set-up that cannot work.

use std::time::Duration;

use bevy::{prelude::*, transform::StaticTransformOptimizations};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::ClientState;

use crate::core::problems::{self, ActorProblems};
use crate::core::time::clock::STEPS;

/// The `dt` that this crate last gave Rapier. Any other is the game's choice.
#[derive(Resource)]
pub(crate) struct OurTimestep(Option<f32>);

/// Puts Rapier on a fixed step, unless its plugin or the game has chosen a mode. The plugin warns of any other as it is built.
pub(crate) fn preset_timestep(world: &mut World) {
    let dt = (!world.contains_resource::<TimestepMode>())
        .then(|| Time::<Fixed>::default().timestep().as_secs_f32());
    if let Some(dt) = dt {
        world.insert_resource(TimestepMode::Fixed { dt, substeps: 1 });
    }
    world.insert_resource(OurTimestep(dt));
}

/// Reports a plugin that is missing, or a Rapier that does not run in `FixedUpdate`.
pub(crate) fn check_rapier(world: &mut World) {
    if !world.contains_resource::<StaticTransformOptimizations>() {
        // Rapier propagates transforms itself, and would panic without this.
        world.init_resource::<StaticTransformOptimizations>();
        let message = "Bevy's `TransformPlugin` is missing, so meshes are not placed. Add it beside `MinimalPlugins`.";
        problems::report(world, "transform plugin", message.into());
    }
    let fixed = world.resource::<Schedules>().get(FixedUpdate);
    let in_fixed = fixed.is_some_and(|schedule| {
        schedule
            .graph()
            .system_sets
            .contains(RapierBevyComponentApply.intern())
    });
    if in_fixed {
        return;
    }
    world.remove_resource::<OurTimestep>();
    let cause = match world.contains_resource::<RapierContextInitialization>() {
        true => "Rapier does not run in `FixedUpdate`, so its steps have no tick",
        false => "Rapier's plugin is missing",
    };
    problems::report(
        world,
        "rapier schedule",
        format!(
            "{cause}. Add it as `RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule()`."
        ),
    );
}

/// Keeps Rapier's timestep equal to `Time<Fixed>`. A game that has set only Rapier's gets that for both.
pub(crate) fn keep_timestep(
    (mut mode, mut ours): (ResMut<TimestepMode>, ResMut<OurTimestep>),
    mut time: ResMut<Time<Fixed>>,
    (state, problems): (Option<Res<State<ClientState>>>, Res<ActorProblems>),
) {
    let (dt, substeps) = match *mode {
        TimestepMode::Fixed { dt, substeps } => (Some(dt), substeps),
        TimestepMode::Variable { substeps, .. } | TimestepMode::Interpolated { substeps, .. } => {
            (None, substeps)
        }
    };
    let differs = |dt: f32| (dt / time.timestep().as_secs_f32() - 1.0).abs() >= 1e-3 || dt.is_nan();
    let is_connected = state.is_some_and(|state| *state == ClientState::Connected);
    // A client has the server's step, whatever it chose.
    if let Some(chosen) = dt.filter(|&own| differs(own) && dt != ours.0 && !is_connected) {
        let step = Duration::try_from_secs_f32(chosen)
            .ok()
            .filter(|own| STEPS.contains(own));
        match step.filter(|_| time.timestep() == Time::<Fixed>::default().timestep()) {
            Some(step) => time.set_timestep(step),
            None => problems.report_once("timestep", || {
                format!(
                    "Rapier's `TimestepMode` steps by {chosen} s and `Time<Fixed>` by {:?}, which is used for both. Set \
                     the rate only with `Time::<Fixed>::from_hz`, and slow the world with `Time<Virtual>`.",
                    time.timestep()
                )
            }),
        }
    }
    let dt = time.timestep().as_secs_f32();
    mode.set_if_neq(TimestepMode::Fixed { dt, substeps });
    ours.0 = Some(dt);
}

/// Reports an actor that is outside Rapier's default context.
pub(crate) fn check_contexts<Actor: Component>(
    others: Query<Entity, (With<RapierContextSimulation>, Without<DefaultRapierContext>)>,
    actors: Query<(Entity, &RapierContextEntityLink), With<Actor>>,
    problems: Res<ActorProblems>,
) {
    if !others.is_empty()
        && let Some((actor, _)) = actors.iter().find(|(_, link)| others.contains(link.0))
    {
        problems.report("context", || {
            format!("actor {actor} is not in Rapier's default context, so it replicates as a plain actor. Move it there.")
        });
    }
}

/// Rapier as the crate needs it, for the tests of other layers.
#[cfg(test)]
pub(crate) fn physics_plugin() -> impl Plugin {
    RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule()
}
