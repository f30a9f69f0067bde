//! Puts Rapier on the fixed step, and explains a set-up that cannot work.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::core::problems::{self, ActorProblems};

/// The `TimestepMode` that this crate last set. Any other value is the game's choice.
#[derive(Resource)]
pub(crate) struct OurTimestep(TimestepMode);

/// Reports a Rapier plugin that is missing, or does not run in `FixedUpdate`.
pub(crate) fn check_rapier(world: &mut World) {
    let fixed = world.resource::<Schedules>().get(FixedUpdate);
    let in_fixed = fixed.is_some_and(|schedule| {
        schedule
            .graph()
            .system_sets
            .contains(RapierBevyComponentApply.intern())
    });
    if in_fixed {
        world.init_resource::<TimestepMode>();
        world.insert_resource(OurTimestep(TimestepMode::default()));
        return;
    }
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

/// Keeps Rapier's timestep equal to `Time<Fixed>`, and reports a conflicting choice by the game.
pub(crate) fn keep_timestep(
    mut mode: ResMut<TimestepMode>,
    mut ours: ResMut<OurTimestep>,
    time: Res<Time<Fixed>>,
    problems: Res<ActorProblems>,
) {
    let step = time.timestep().as_secs_f32();
    match *mode {
        TimestepMode::Fixed { dt, .. } if (dt - step).abs() < step * 1e-3 => {}
        TimestepMode::Fixed { substeps, .. } if *mode == ours.0 => {
            *mode = TimestepMode::Fixed { dt: step, substeps }
        }
        _ if *mode == ours.0 => {
            *mode = TimestepMode::Fixed {
                dt: step,
                substeps: 1,
            }
        }
        other => {
            return problems.report("timestep", || {
                format!(
                    "Rapier's `TimestepMode` is {other:?}, but `Time<Fixed>` steps by {step} s, so bodies will not \
                     keep time. Leave `TimestepMode` alone, and set the rate with `Time::<Fixed>::from_hz`."
                )
            });
        }
    }
    ours.0 = *mode;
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
