//! Moves every physics world when the origin shifts, without disturbing the simulation.

use bevy::ecs::entity::EntityHashSet;
use bevy::prelude::*;
use bevy_rapier3d::{prelude::*, rapier::dynamics::RigidBodyHandle};

use super::body::entity_of;

/// The sleep states and contact recycling that an origin shift disturbed, to restore after the context's next step.
#[derive(Component)]
pub(crate) struct Unsettled {
    sleepers: Vec<RigidBodyHandle>,
    recycled_contacts: bool,
}

/// Moves every body and collider by `-by`, except those of the `fixed` entities.
pub(crate) fn shift_physics(
    In((by, fixed)): In<(Vec3, EntityHashSet)>,
    mut commands: Commands,
    mut contexts: Query<(
        Entity,
        &mut RapierRigidBodySet,
        &mut RapierContextColliders,
        &mut RapierContextSimulation,
    )>,
) {
    let moves = |user_data| entity_of(user_data).is_none_or(|entity| !fixed.contains(&entity));
    for (context, mut set, mut colliders, mut simulation) in &mut contexts {
        let simulation = &mut *simulation;
        let mut sleepers = Vec::new();
        for (handle, body) in set
            .bodies
            .iter_mut()
            .filter(|(_, body)| moves(body.user_data))
        {
            sleepers.extend(body.is_sleeping().then_some(handle));
            body.set_position(body.position().append_translation(-by), false);
        }
        // Rapier keeps its contacts with fixed bodies in world coordinates, so none may be reused.
        let recycling = &mut simulation.integration_parameters.contact_recycling;
        commands.entity(context).insert_if_new(Unsettled {
            sleepers,
            recycled_contacts: std::mem::take(recycling),
        });
        // Scene queries before the next step must find the colliders at their shifted positions.
        let all = colliders.colliders.iter_mut();
        for (handle, collider) in all.filter(|(_, collider)| moves(collider.user_data)) {
            collider.set_translation(collider.translation() - by);
            if collider.is_enabled() {
                simulation.broad_phase.set_aabb(
                    &simulation.integration_parameters,
                    handle,
                    collider.compute_collision_aabb(0.01),
                );
            }
        }
    }
}

/// After the step that follows a shift, restores contact recycling and the bodies' sleep.
pub(crate) fn settle(
    mut commands: Commands,
    mut contexts: Query<(
        Entity,
        &Unsettled,
        &RapierConfiguration,
        &mut RapierRigidBodySet,
        &mut RapierContextSimulation,
    )>,
) {
    for (context, unsettled, config, mut set, mut simulation) in &mut contexts {
        if !config.physics_pipeline_active {
            continue;
        }
        commands.entity(context).remove::<Unsettled>();
        simulation.integration_parameters.contact_recycling = unsettled.recycled_contacts;
        for &handle in &unsettled.sleepers {
            if let Some(body) = set.bodies.get_mut(handle)
                // A faster body was woken by something other than the shift.
                && body.linvel().length() + body.angvel().length() < 0.1
            {
                body.sleep();
            }
        }
    }
}
