//! Moves each `SmoothedMesh` to where its actor is drawn.

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

use super::draw::Active;
use crate::actor::smoother::{DrawnPose, Smoother};
use crate::actor::{dirty::DirtyActors, net_actor::NetActor, ties::hierarchy::Hierarchy};
use crate::core::motion::pose::{self, is_finite_pose, with_pose};
use crate::core::problems::ActorProblems;

/// Marks a child or other descendant of an actor to be drawn at the actor's [`DrawnPose`], along with its own children.
///
/// The game owns the mesh's `Transform`, which is relative to its parent. The crate adds an offset to it in
/// [`Smooth`](crate::ActorSystems::Smooth), and removes the offset as the next frame begins. The mesh must not have a
/// collider.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::smoothing"]
#[reflect(Component)]
#[require(Transform)]
pub struct SmoothedMesh;

/// Marks a part of a mesh whose `Transform` the crate sets in [`Draw::Parts`](super::draw::Draw::Parts). An instant
/// replay keeps those poses, and shows them again.
#[derive(Component, Default)]
pub(crate) struct AnimatedPart;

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

/// Moves a mesh by an `offset` in its actor's unscaled space. `parent` is where the mesh's parent is in that space.
fn offset_by(base: &Transform, offset: Isometry3d, parent: &GlobalTransform) -> Transform {
    let pose = pose::into(parent, offset * pose::out_of(parent, base.to_isometry()));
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

/// Offsets each active actor's meshes from its body to its `DrawnPose`, and drops settled actors from `Active`.
pub(crate) fn add_offsets(
    (mut active, mut offsets, dirty): (ResMut<Active>, ResMut<Offsets>, Res<DirtyActors>),
    mut actors: Query<
        (&mut Smoother, &DrawnPose, Option<&Children>, Has<Disabled>),
        Allow<Disabled>,
    >,
    parts: Query<
        (Has<SmoothedMesh>, Has<Collider>, Option<&Children>),
        (Without<RigidBody>, Without<NetActor>),
    >,
    mut open: Local<Vec<(Entity, GlobalTransform)>>,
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
            let scaled = GlobalTransform::from_scale(shown.scale);
            open.extend(children.iter().map(|child| (child, scaled)));
            while let Some((part, parent)) = open.pop() {
                let (Ok((is_mesh, collides, below)), Ok(mut transform)) =
                    (parts.get(part), transforms.get_mut(part))
                else {
                    continue;
                };
                let base = *transform;
                if is_mesh && !collides {
                    *transform = offset_by(&base, offset, &parent);
                    transform.scale *= if smoother.hidden { HIDDEN_SCALE } else { 1.0 };
                    offsets.0.push((part, base, *transform));
                } else if let Some(below) = below {
                    open.extend(below.iter().map(|child| (child, parent * base)));
                }
            }
        }
        smoother.listed = !smoother.is_complete(dirty.step) || hierarchy.carrier(actor).is_some();
        smoother.mesh.end_frame();
        if !smoother.listed {
            smoother.mesh.note_drawn_velocity(Vec3::ZERO);
        }
        smoother.listed
    });
}
