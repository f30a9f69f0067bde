//! Reaching Rapier's own bodies.

use bevy::{ecs::system::SystemParam, prelude::*, transform::components::TransformTreeChanged};
use bevy_rapier3d::{
    prelude::*,
    rapier::{
        dynamics::RigidBodyType,
        geometry::{ColliderSet, NarrowPhase},
    },
};

use crate::core::{hierarchy::MAX_DEPTH, pose::Pose, state::RigidBodyState};

pub(crate) type RawBody = bevy_rapier3d::rapier::dynamics::RigidBody;
pub(crate) type RigidBodyHandle = bevy_rapier3d::rapier::dynamics::RigidBodyHandle;
pub(crate) type RigidBodySet = bevy_rapier3d::rapier::dynamics::RigidBodySet;

/// The default Rapier context, for reading.
#[derive(SystemParam)]
pub(crate) struct Physics<'w, 's> {
    context: Query<
        'w,
        's,
        (
            &'static RapierRigidBodySet,
            &'static RapierContextColliders,
            &'static RapierConfiguration,
        ),
        With<DefaultRapierContext>,
    >,
}

impl Physics<'_, '_> {
    pub fn get(&self) -> Option<(&RigidBodySet, &ColliderSet, Vec3)> {
        let (bodies, colliders, config) = self.context.single().ok()?;
        Some((&bodies.bodies, &colliders.colliders, config.gravity))
    }
}

/// An entity's body, unless its handle belongs to another context.
pub(crate) fn body_of<'a>(
    bodies: &'a RigidBodySet,
    entity: Entity,
    handle: &RapierRigidBodyHandle,
) -> Option<&'a RawBody> {
    bodies
        .get(handle.0)
        .filter(|body| entity_of(body.user_data) == Some(entity))
}

/// Reads an entity's body from a command.
pub(crate) fn read_body<T>(
    world: &World,
    entity: Entity,
    read: impl FnOnce(&RawBody) -> T,
) -> Option<T> {
    let set = world.get::<RapierRigidBodySet>(world.get::<RapierContextEntityLink>(entity)?.0)?;
    body_of(&set.bodies, entity, world.get(entity)?).map(read)
}

/// The bodies that joints tie to this one.
pub(crate) fn jointed_to(
    body: RigidBodyHandle,
    joints: &RapierContextJoints,
) -> impl Iterator<Item = RigidBodyHandle> {
    let attached = joints.impulse_joints.attached_joints(body);
    attached.map(move |(first, second, ..)| if first == body { second } else { first })
}

/// The entity that Rapier's plugin stored in a body or collider.
pub(crate) fn entity_of(user_data: u128) -> Option<Entity> {
    Entity::try_from_bits(user_data as u64)
}

pub(crate) fn state_of(body: &RawBody) -> RigidBodyState {
    RigidBodyState {
        position: body.translation(),
        rotation: *body.rotation(),
        linear_velocity: body.linvel(),
        angular_velocity: body.angvel(),
        asleep: body.is_sleeping(),
    }
}

/// Sets the pose and velocities, and wakes the body.
pub(crate) fn set_state(body: &mut RawBody, state: &RigidBodyState) {
    body.set_position(state.pose(), true);
    body.set_linvel(state.linear_velocity, true);
    body.set_angvel(state.angular_velocity, true);
}

/// How far a body's colliders extend from its origin.
pub(crate) fn reach_of(body: &RawBody, colliders: &ColliderSet) -> f32 {
    let reaches = body.colliders().iter().filter_map(|&handle| {
        let collider = colliders.get(handle)?;
        let sphere = collider
            .shape()
            .compute_bounding_sphere(collider.position_wrt_parent()?);
        Some(sphere.center.length() + sphere.radius)
    });
    reaches.fold(0.0, f32::max).min(1000.0)
}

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

/// The bodies near this one, each with whether they touch.
pub(crate) fn neighbours<'a>(
    body: &'a RawBody,
    colliders: &'a ColliderSet,
    contacts: &'a NarrowPhase,
) -> impl Iterator<Item = (RigidBodyHandle, bool)> + 'a {
    body.colliders().iter().flat_map(move |&own| {
        contacts.contact_pairs_with(own).filter_map(move |pair| {
            let other = if pair.collider1 == own {
                pair.collider2
            } else {
                pair.collider1
            };
            Some((
                colliders.get(other)?.parent()?,
                pair.has_any_active_contact(),
            ))
        })
    })
}

/// How a body will move in the coming step, as a transform of the world.
pub(crate) fn coming_motion(body: &RawBody, dt: f32) -> Pose {
    let next = match body.body_type() {
        RigidBodyType::KinematicPositionBased => *body.next_position(),
        _ if body.is_moving() => body.predict_position_using_velocity(dt),
        _ => *body.position(),
    };
    if next == *body.position() {
        Pose::IDENTITY
    } else {
        next * body.position().inverse()
    }
}

/// Has Rapier work a body's contacts out anew on the next step.
///
/// It otherwise keeps their lever arms, in the world, until the pair has turned by 11°. On a turning
/// deck that makes a body creep outwards by centimetres a second.
pub(crate) fn refresh_contacts(body: &RawBody, colliders: &mut ColliderSet) {
    for &handle in body.colliders() {
        if let Some(collider) = colliders.get_mut(handle) {
            // Of the changes that it looks for, this is the cheapest.
            let groups = collider.solver_groups();
            collider.set_solver_groups(groups.with_filter(!groups.filter));
            collider.set_solver_groups(groups);
        }
    }
}
