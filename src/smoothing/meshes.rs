//! Moves each `SmoothedMesh` to where its actor is drawn.

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::draw::Active;
use crate::actor::{
    dirty::DirtyActors,
    net_actor::NetActor,
    smoother::{DrawnPose, Smoother},
    ties::hierarchy::Hierarchy,
};
use crate::core::{
    motion::pose::{is_finite_pose, with_pose},
    problems::ActorProblems,
};

/// Marks a direct child of an actor that is drawn at the actor's [`DrawnPose`].
///
/// Its `Transform` is yours, relative to the actor. The crate adds to it in
/// [`Smooth`](crate::ActorSystems::Smooth), and takes that away again as the next frame begins.
/// It must not have a collider.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
#[require(Transform)]
pub struct SmoothedMesh;

/// The scale of a hidden mesh. The crate has no renderer, and so no `Visibility`.
pub(crate) const HIDDEN_SCALE: f32 = 1e-5;

/// The meshes that have an offset: each with the game's transform, and the offset transform.
#[derive(Resource, Default)]
pub(crate) struct Offsets(Vec<(Entity, Transform, Transform)>);

/// Restores the game's transform on each mesh, unless the game has overwritten it since.
pub(crate) fn remove_offsets(
    mut offsets: ResMut<Offsets>,
    mut meshes: Query<&mut Transform, Allow<Disabled>>,
) {
    for (mesh, base, written) in offsets.0.drain(..) {
        if let Ok(mut transform) = meshes.get_mut(mesh)
            && *transform == written
        {
            *transform = base;
        }
    }
}

/// Applies an unscaled offset to the child of a parent with this scale.
pub(crate) fn offset_by(base: &Transform, offset: Isometry3d, scale: Vec3) -> Transform {
    let translation = offset * (base.translation * scale) / scale;
    let pose = Isometry3d::new(translation, offset.rotation * base.rotation);
    if is_finite_pose(pose) {
        with_pose(base, pose)
    } else {
        *base
    }
}

pub(crate) fn check_meshes(
    meshes: Query<
        Entity,
        (
            With<SmoothedMesh>,
            Or<(With<Collider>, With<RigidBody>, With<NetActor>)>,
        ),
    >,
    problems: Res<ActorProblems>,
) {
    if let Some(mesh) = meshes.iter().next() {
        problems.report("collider on mesh", || {
            format!(
                "{mesh} has `SmoothedMesh` together with a collider, a body or `NetActor`, so it is not smoothed. \
                 Keep those on the actor, and put `SmoothedMesh` on a child that only draws."
            )
        });
    }
}

/// Moves each active actor's meshes from where Bevy would draw them, and drops the actors that are
/// done.
pub(crate) fn add_offsets(
    (mut active, mut offsets, dirty): (ResMut<Active>, ResMut<Offsets>, Res<DirtyActors>),
    mut actors: Query<
        (&mut Smoother, &DrawnPose, Option<&Children>, Has<Disabled>),
        Allow<Disabled>,
    >,
    meshes: Query<
        (),
        (
            With<SmoothedMesh>,
            Without<Collider>,
            Without<RigidBody>,
            Without<NetActor>,
        ),
    >,
    hierarchy: Hierarchy,
    mut transforms: Query<&'static mut Transform, Allow<Disabled>>,
) {
    active.0.retain(|&actor| {
        let Ok((mut smoother, drawn, children, is_disabled)) = actors.get_mut(actor) else {
            return false;
        };
        if is_disabled {
            smoother.listed = false;
            return false;
        }
        let mut shown = transforms.get(actor).copied().unwrap_or_default();
        if hierarchy.parent(actor).is_some() {
            shown = (hierarchy.space(actor, None, &transforms.as_readonly()) * shown)
                .compute_transform();
        }
        if let Some(children) = children
            && (drawn.pose() != shown.to_isometry() || smoother.hidden)
        {
            let offset = shown.to_isometry().inverse_mul(drawn.pose());
            for mesh in children.iter().filter(|&child| meshes.contains(child)) {
                let Ok(mut transform) = transforms.get_mut(mesh) else {
                    continue;
                };
                let base = *transform;
                *transform = offset_by(&base, offset, shown.scale);
                transform.scale *= if smoother.hidden { HIDDEN_SCALE } else { 1.0 };
                offsets.0.push((mesh, base, *transform));
            }
        }
        smoother.listed = !smoother.is_complete(dirty.step) || hierarchy.carrier(actor).is_some();
        if !smoother.listed {
            smoother.mesh.note_drawn_velocity(Vec3::ZERO);
        }
        smoother.listed
    });
}
