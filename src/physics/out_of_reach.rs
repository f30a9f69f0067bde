//! Spares Rapier the actors that are out of reach: their contacts with each other, and their write-back, which costs as
//! much for a sleeping body as for any.

use bevy::ecs::entity_disabling::Disabled;
use bevy::ecs::schedule::ScheduleCleanupPolicy;
use bevy::ecs::system::{ParamBuilder, QueryParamBuilder};
use bevy::prelude::*;
use bevy_rapier3d::{plugin::systems::writeback_rigid_bodies, prelude::*};

use super::{body::Body, live::PhysicsMut};

/// Marks a client's actor that nothing simulated could touch soon, and that follows its received path.
///
/// The actor keeps its `RigidBody`, colliders and joints. Rapier's own body is kinematic while the path moves, and is
/// not written back. This is a component, and no field, so that passes over simulated actors skip whole tables.
#[derive(Component)]
pub(crate) struct OutOfReach;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(filter_on_first_use)
        .add_observer(ignore_far_contacts)
        .add_observer(restore_body);
}

/// A server, or a client that only watches, keeps Rapier's schedule as the game made it.
fn filter_on_first_use(_: On<Add, OutOfReach>, mut commands: Commands, mut is_done: Local<bool>) {
    if !std::mem::replace(&mut *is_done, true) {
        commands.queue(filter_writeback);
    }
}

/// Replaces Rapier's `writeback_rigid_bodies` with the same function, whose query leaves out [`OutOfReach`].
fn filter_writeback(world: &mut World) {
    let any = || ParamBuilder;
    let within_reach = QueryParamBuilder::new(|bodies| _ = bodies.without::<OutOfReach>());
    let filtered = (any(), any(), any(), any(), any(), within_reach)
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

/// Stops a far body that moves from pushing far sleepers, whose own records say when they are hit.
fn ignore_far_contacts(
    add: On<Add, OutOfReach>,
    types: Query<&ActiveCollisionTypes, Allow<Disabled>>,
    mut physics: PhysicsMut,
) {
    if let Some(body) = physics.body(add.entity).filter(|body| body.is_dynamic()) {
        let own = |collider| types.get(collider).copied().unwrap_or_default();
        physics.touch_across_types(body.id, false, own);
    }
}

fn restore_body(
    remove: On<Remove, OutOfReach>,
    bodies: Query<&RigidBody, Allow<Disabled>>,
    types: Query<&ActiveCollisionTypes, Allow<Disabled>>,
    mut physics: PhysicsMut,
) {
    if let (Ok(&kind), Some(Body { id, .. })) =
        (bodies.get(remove.entity), physics.body(remove.entity))
    {
        let own = |collider| types.get(collider).copied().unwrap_or_default();
        physics.bodies().set_type(id, kind);
        physics.touch_across_types(id, true, own);
    }
}
