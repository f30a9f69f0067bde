//! Leaves out of Rapier's write-back the bodies for which it would change nothing, or the wrong thing.
//!
//! Rapier's plugin copies every body to its components after each step, and pays as much for a sleeping body as for any.

use bevy::ecs::schedule::ScheduleCleanupPolicy;
use bevy::ecs::system::{ParamBuilder, QueryParamBuilder};
use bevy::prelude::*;
use bevy_rapier3d::{plugin::systems::writeback_rigid_bodies, prelude::*};

use super::out_of_reach::OutOfReach;
#[cfg(feature = "server")]
use super::{body::Body, live::Physics};

/// Marks a sleeping body whose components already hold its state.
#[derive(Component)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
pub(crate) struct WrittenBack;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(filter_on_first_use);
}

/// A peer that uses neither marker keeps Rapier's schedule as the game made it.
fn filter_on_first_use(
    _: On<Add, (OutOfReach, WrittenBack)>,
    mut commands: Commands,
    mut is_done: Local<bool>,
) {
    if !std::mem::replace(&mut *is_done, true) {
        commands.queue(filter);
    }
}

/// Replaces Rapier's `writeback_rigid_bodies` with the same function, whose query leaves out both markers.
fn filter(world: &mut World) {
    let any = || ParamBuilder;
    let wanted = QueryParamBuilder::new(|bodies| {
        bodies.without::<OutOfReach>().without::<WrittenBack>();
    });
    let filtered = (any(), any(), any(), any(), any(), wanted)
        .build_state(world)
        .build_system(writeback_rigid_bodies);
    _ = world.try_schedule_scope(FixedUpdate, |world, schedule| {
        // What is ordered against the function is ordered against its replacement too, so no edge needs mending.
        let policy = ScheduleCleanupPolicy::RemoveSystemsOnlyAllowBreakages;
        if let Ok(1..) = schedule.remove_systems_in_set(writeback_rigid_bodies, world, policy) {
            schedule.add_systems(filtered.in_set(PhysicsSet::Writeback));
        }
    });
}

/// Marks the sleepers that have a `T`. Run it after the write-back.
#[cfg(feature = "server")]
pub(crate) fn skip_sleepers<T: Component>(
    mut commands: Commands,
    bodies: Query<Entity, (With<T>, With<RigidBody>, Without<WrittenBack>)>,
    physics: Physics,
) {
    let sleeps = |body: Body| body.state().asleep && !body.is_fixed();
    for entity in &bodies {
        if physics.body(entity).is_some_and(sleeps) {
            commands.entity(entity).try_insert(WrittenBack);
        }
    }
}

/// Unmarks each body that this step may have changed. Run it before the write-back.
///
/// Rapier wakes a body that is moved, pushed or reshaped. One that is `remade` may be in another context.
#[cfg(feature = "server")]
pub(crate) fn resume(
    mut commands: Commands,
    remade: Query<Entity, Changed<RapierRigidBodyHandle>>,
    marked: Query<(), With<WrittenBack>>,
    physics: Physics,
) {
    let mut resume = |entity| {
        if marked.contains(entity) {
            commands.entity(entity).try_remove::<WrittenBack>();
        }
    };
    (physics.active().filter_map(Body::entity)).for_each(&mut resume);
    remade.iter().for_each(resume);
}
