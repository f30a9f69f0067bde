//! Moves each `SmoothedMesh` to where its actor is drawn.

use std::fmt::Debug;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use crate::{
    actor::{
        hierarchy::{Hierarchy, Transforms},
        net_actor::NetActor,
        smoother::DrawnPose,
    },
    core::{
        pose::{Pose, pose_of, with_pose},
        problems::ActorProblems,
    },
};

/// Marks a direct child of an actor that is drawn at the actor's [`DrawnPose`].
///
/// Its `Transform` is yours, relative to the actor. The crate adds to it in
/// [`Smooth`](ActorSystems::Smooth), and takes that away again as the next frame begins.
/// It must not have a collider.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
#[require(Transform)]
pub struct SmoothedMesh;

/// The scale of a hidden mesh. The crate has no renderer, and so no `Visibility`.
pub(crate) const VEILED: f32 = 1e-5;

/// The meshes that carry an offset: each with the game's transform, and what was made of it.
#[derive(Resource, Default)]
pub(crate) struct Offsets(Vec<(Entity, Transform, Transform)>);

pub(crate) fn remove_offsets(mut offsets: ResMut<Offsets>, mut meshes: Query<&mut Transform>) {
    for (mesh, base, written) in offsets.0.drain(..) {
        if let Ok(mut transform) = meshes.get_mut(mesh)
            && *transform == written
        {
            *transform = base;
        }
    }
}

/// Where Bevy would draw the actor.
pub(crate) fn shown_transform(
    actor: Entity,
    hierarchy: &Hierarchy,
    transforms: &Transforms,
) -> Transform {
    let local = transforms.get(actor).copied().unwrap_or_default();
    match hierarchy.parent(actor) {
        Some(_) => (hierarchy.space(actor, None, transforms) * local).compute_transform(),
        None => local,
    }
}

impl Offsets {
    /// Moves an actor's meshes from where it is `shown` to where it is `drawn`.
    pub fn add(
        &mut self,
        meshes: impl Iterator<Item = Entity>,
        shown: &Transform,
        drawn: &DrawnPose,
        veiled: bool,
        transforms: &mut Query<&'static mut Transform>,
    ) {
        let drawn = Pose::from_parts(drawn.translation, drawn.rotation);
        if drawn == pose_of(shown) && !veiled {
            return;
        }
        let offset = pose_of(shown).inv_mul(&drawn);
        for mesh in meshes {
            if let Ok(mut transform) = transforms.get_mut(mesh) {
                let base = *transform;
                *transform = offset_by(&base, offset, shown.scale);
                transform.scale *= if veiled { VEILED } else { 1.0 };
                self.0.push((mesh, base, *transform));
            }
        }
    }
}

/// Applies an unscaled offset to the child of a parent with this scale.
pub(crate) fn offset_by(base: &Transform, offset: Pose, scale: Vec3) -> Transform {
    let translation = offset.transform_point(base.translation * scale) / scale;
    let pose = Pose::from_parts(translation, offset.rotation * base.rotation);
    if pose.is_finite() {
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
