//! Helps Rapier's plugin to keep its world in step with the ECS.

use bevy::{prelude::*, transform::components::TransformTreeChanged};
use bevy_rapier3d::prelude::*;

use crate::core::hierarchy::{MAX_DEPTH, descendants};

/// Runs once Rapier has written bodies' poses to their transforms.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct AfterWriteback;

/// Removing these takes any joint off an entity, and out of the physics.
pub(crate) type AnyJoint = (ImpulseJoint, RapierImpulseJointHandle, MultibodyJoint);

/// Rapier propagates transforms without first marking which trees changed, so Bevy skips them and
/// a write to a resting body with children is lost. This marks them.
pub(crate) fn mark_changed_trees(
    changed: Query<Entity, (Changed<Transform>, Or<(With<Children>, With<ChildOf>)>)>,
    mut trees: Query<(&mut TransformTreeChanged, Option<&ChildOf>)>,
) {
    changed.iter().for_each(|mut entity| {
        for _ in 0..MAX_DEPTH {
            let Ok((mut tree, child_of)) = trees.get_mut(entity) else {
                break;
            };
            tree.set_changed();
            let Some(child_of) = child_of else { break };
            entity = child_of.parent();
        }
    });
}

/// Makes Rapier recreate the colliders at and below `root`, down to the next body. Rapier assigns a
/// collider to its nearest body only on creation.
pub(crate) fn remake_colliders(world: &mut World, root: Entity) {
    for entity in body_parts(world, root) {
        world.entity_mut(entity).remove::<RapierColliderHandle>();
    }
}

/// The descendants of `root` that are not at or below another body, and then `root`.
pub(crate) fn body_parts(world: &World, root: Entity) -> Vec<Entity> {
    let mut parts = descendants(world, root, |child| world.get::<RigidBody>(child).is_some());
    parts.push(root);
    parts
}
