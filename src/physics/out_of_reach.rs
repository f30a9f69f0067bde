//! Spares Rapier the contacts between actors that are out of reach.

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::{body::Body, live::PhysicsMut};

/// Marks a client's actor that nothing simulated could touch soon, and that follows its received path.
///
/// The actor keeps its `RigidBody`, colliders and joints. Rapier's own body is kinematic while the path moves, and is
/// not written back. This is a component, and no field, so that passes over simulated actors skip whole tables.
#[derive(Component)]
pub(crate) struct OutOfReach;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(ignore_far_contacts)
        .add_observer(restore_body);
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
