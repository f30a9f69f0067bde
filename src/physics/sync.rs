//! Helps Rapier's plugin to keep its world in step with the ECS.

use bevy::ecs::component::Mutable;
use bevy::ecs::entity_disabling::Disabled;
use bevy::ecs::message::MessageCursor;
use bevy::{ecs::system::SystemParam, prelude::*, transform::components::TransformTreeChanged};
use bevy_rapier3d::prelude::*;

use super::{body::Body, live::Physics};
use crate::core::hierarchy::{MAX_LEVELS, descendants};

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
        for _ in 0..=MAX_LEVELS {
            let Ok((mut tree, child_of)) = trees.get_mut(entity) else {
                break;
            };
            tree.set_changed();
            let Some(child_of) = child_of else { break };
            entity = child_of.parent();
        }
    });
}

/// Makes Rapier reread a `C` that was removed and then inserted again. Rapier's plugin handles the removal a second
/// time in `PostUpdate`, after the step that applied the new `C`, and so undoes the insertion.
pub(crate) fn reapply_restored<C: Component<Mutability = Mutable>>(
    mut removed: RemovedComponents<C>,
    mut restored: Query<&mut C>,
) {
    for entity in removed.read() {
        if let Ok(mut component) = restored.get_mut(entity) {
            component.set_changed();
        }
    }
}

/// A body is about to lose a collider. Rapier's own report of this is never sent, as it forgets the collider first.
#[derive(Message)]
pub(crate) struct ColliderLost(Entity);

pub(crate) fn note_lost_collider(
    remove: On<Remove, RapierColliderHandle>,
    mut lost: MessageWriter<ColliderLost>,
    handles: Query<&RapierColliderHandle, Allow<Disabled>>,
    physics: Option<Physics>,
) {
    if let (Ok(handle), Some(scene)) = (
        handles.get(remove.entity),
        physics.as_ref().map(Physics::scene),
    ) && let Some(collider) = scene.colliders.get(handle.0)
    {
        lost.write_batch(
            scene
                .parent_of(collider)
                .and_then(Body::entity)
                .map(ColliderLost),
        );
    }
}

/// Finds the bodies whose colliders have changed, with no pass over all bodies.
#[derive(SystemParam)]
pub(crate) struct Reshaped<'w, 's> {
    /// Rapier writes this message when a collider has a new shape or scale.
    modified: Option<MessageReader<'w, 's, MassModifiedMessage>>,
    lost: MessageReader<'w, 's, ColliderLost>,
    /// The bodies that had lost a collider on the last run. They wait one step, until Rapier has removed it.
    lost_before: Local<'s, Vec<Entity>>,
    parts: Query<'w, 's, &'static RapierColliderHandle, MovedPart>,
}

type MovedPart = (
    With<ChildOf>,
    Without<RigidBody>,
    Or<(Changed<Transform>, Added<RapierColliderHandle>)>,
);

impl Reshaped<'_, '_> {
    /// The bodies whose colliders have changed since the system last ran, without duplicates.
    pub fn bodies<'a>(&mut self, physics: &'a Physics) -> Vec<Body<'a>> {
        let scene = physics.scene();
        let modified = self.modified.iter_mut().flat_map(MessageReader::read);
        let parents = (self.parts.iter())
            .filter_map(|handle| scene.parent_of(scene.colliders.get(handle.0)?));
        let lost = self.lost.read().map(|lost| lost.0).collect();
        let earlier = std::mem::replace(&mut *self.lost_before, lost);
        let mut bodies: Vec<_> = (modified.map(|body| body.0))
            .chain(earlier)
            .filter_map(|body| physics.body(body))
            .chain(parents)
            .collect();
        bodies.sort_unstable_by_key(|body| body.entity());
        bodies.dedup_by_key(|body| body.id);
        bodies
    }
}

/// When an entity with `T` gains a `RigidBody`, attaches its existing colliders to that body. Rapier
/// would leave them behind as fixed colliders, and make a body with no shape or mass.
pub(crate) fn adopt_colliders<T: Component>(
    add: On<Add, RigidBody>,
    bodiless: Query<(), (With<T>, Without<RapierRigidBodyHandle>, Allow<Disabled>)>,
    mut commands: Commands,
) {
    let root = add.entity;
    if bodiless.contains(root) {
        commands.queue(move |world: &mut World| {
            if world.get_entity(root).is_ok() {
                remake_colliders(world, root);
            }
        });
    }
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

/// Makes Rapier read a body's components again. Rapier misses changes to an entity that is `Disabled`.
pub(crate) fn reread_components(world: &mut World, root: Entity) {
    macro_rules! touch {
        ($entity:ident: $($component:ty),+) => {
            $(if let Some(mut component) = $entity.get_mut::<$component>() {
                component.set_changed();
            })+
        };
    }
    for part in body_parts(world, root) {
        let mut part = world.entity_mut(part);
        touch!(part: RigidBody, Velocity, ExternalForce, ExternalImpulse, GravityScale, Damping, LockedAxes,
            Dominance, Ccd, SoftCcd, AdditionalMassProperties, AdditionalSolverIterations, Collider,
            ColliderMassProperties, Friction, Restitution, CollisionGroups, SolverGroups, Sensor,
            ContactSkin, ActiveEvents, ActiveHooks, ActiveCollisionTypes, ContactForceEventThreshold);
    }
}

/// Removes the body and joint handles that a cloned entity copied, or it would share the original's body.
pub(crate) fn drop_cloned_body(
    add: On<Add, RapierRigidBodyHandle>,
    sets: Query<&RapierRigidBodySet>,
    mut commands: Commands,
) {
    if !sets
        .iter()
        .any(|set| set.entity2body().contains_key(&add.entity))
    {
        commands.entity(add.entity).try_remove::<(
            RapierRigidBodyHandle,
            RapierImpulseJointHandle,
            RapierMultibodyJointHandle,
        )>();
    }
}

/// Removes the collider handle that a cloned entity copied, or it would share the original's collider.
pub(crate) fn drop_cloned_collider(
    add: On<Add, RapierColliderHandle>,
    sets: Query<&RapierContextColliders>,
    mut commands: Commands,
) {
    if !sets
        .iter()
        .any(|set| set.entity2collider().contains_key(&add.entity))
    {
        commands
            .entity(add.entity)
            .try_remove::<RapierColliderHandle>();
    }
}

/// Drops the mass-change messages of `Disabled` bodies, on which Rapier panics. Adding or removing a
/// collider below such a body writes one.
pub(crate) fn drop_mass_changes_of_disabled(
    mut changes: ResMut<Messages<MassModifiedEvent>>,
    mut cursor: Local<MessageCursor<MassModifiedEvent>>,
    enabled: Query<(), With<RapierContextEntityLink>>,
) {
    let is_enabled = |change: &MassModifiedEvent| enabled.contains(change.0);
    if (cursor.read(&changes)).fold(false, |found, change| found | !is_enabled(change)) {
        let kept: Vec<_> = changes.drain().filter(is_enabled).collect();
        changes.write_batch(kept);
    }
}
