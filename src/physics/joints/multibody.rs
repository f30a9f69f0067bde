//! Sets a multibody's joint coordinates and velocities to match its restored bodies.
//!
//! Rapier places each link from its joint's coordinates, which begin at zero, and ignores the pose and
//! the velocity that the link's body was given.

use std::f32::consts::TAU;

use bevy::{platform::collections::HashSet, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_rapier3d::rapier::dynamics::{
    Multibody, MultibodyJoint as RawJoint, RigidBodyHandle, RigidBodySet,
};
use serde::{Deserialize, Serialize};

use crate::core::motion::pose::turn_between;

/// The state of one multibody joint that cannot be derived from the bodies' poses and velocities.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) struct Bend {
    /// The joint's accumulated angle about each axis, which its limits and motors use.
    turns: Vec3,
    /// The joint's velocity along each free axis, padded with zeros. The bodies' velocities are a substep older.
    speeds: [f32; 6],
    /// As `speeds`, for the multibody's root, which has no joint component to save them with.
    root_speeds: [f32; 6],
    /// Rapier damps a root's rotation, unless the link became a free root later, as when its chain was cut.
    #[serde(default)]
    root_is_undamped: bool,
}

/// Marks a link whose joint coordinates `bend_joints` has yet to set, and holds any saved state of the joint.
#[derive(Component)]
pub(crate) struct Unbent(pub Option<Bend>);

impl Bend {
    pub fn of(world: &World, link: Entity) -> Option<Self> {
        if let Some(&Unbent(bend)) = world.get(link) {
            return bend;
        }
        let (multibody, index, _) = find(world, link)?;
        let speeds = |link| {
            let own = multibody.joint_velocity(link);
            std::array::from_fn(|axis| own.get(axis).copied().unwrap_or(0.0))
        };
        let link = multibody.link(index)?;
        Some(Self {
            turns: turns(link.joint()),
            speeds: speeds(link),
            root_speeds: speeds(multibody.root()),
            root_is_undamped: (multibody.damping().iter())
                .take(multibody.root().joint().ndofs())
                .all(|&own| own == 0.0),
        })
    }

    pub fn is_finite(&self) -> bool {
        let Self {
            turns,
            speeds,
            root_speeds,
            root_is_undamped: _,
        } = self;
        turns.is_finite() && speeds.iter().chain(root_speeds).all(|own| own.is_finite())
    }
}

/// A link's multibody, its index there, and the bodies of its context.
fn find(world: &World, link: Entity) -> Option<(&Multibody, usize, &RigidBodySet)> {
    let context = world.get::<RapierContextEntityLink>(link)?.0;
    let joints = &world.get::<RapierContextJoints>(context)?.multibody_joints;
    let (multibody, index) = joints.get(world.get::<RapierMultibodyJointHandle>(link)?.0)?;
    let bodies = &world.get::<RapierRigidBodySet>(context)?.bodies;
    Some((multibody, index, bodies))
}

/// Whether a link's multibody has both enabled and disabled dynamic bodies.
pub(crate) fn is_partly_off(world: &World, link: Entity) -> bool {
    find(world, link).is_some_and(|(multibody, _, bodies)| {
        let has = |is_enabled| {
            let mut all = (multibody.links()).filter_map(|own| bodies.get(own.rigid_body_handle()));
            all.any(|own| own.is_dynamic() && own.is_enabled() == is_enabled)
        };
        has(false) && has(true)
    })
}

/// Whether Rapier can use this as a multibody joint. Rapier panics on a joint with exactly two free angular axes.
pub(crate) fn is_supported(joint: &TypedJoint) -> bool {
    let locked = joint.as_ref().locked_axes() & JointAxesMask::ANG_AXES;
    locked.bits().count_ones() != 1
}

fn turns(joint: &RawJoint) -> Vec3 {
    let coordinates = joint.coords();
    vec3(coordinates[3], coordinates[4], coordinates[5])
}

pub(crate) fn bend_joints(
    mut commands: Commands,
    links: Query<(
        Entity,
        &Unbent,
        &RapierMultibodyJointHandle,
        &RapierContextEntityLink,
    )>,
    mut contexts: Query<(&RapierRigidBodySet, &mut RapierContextJoints)>,
) {
    let mut done = HashSet::new();
    for (link, _, handle, context) in &links {
        commands.entity(link).try_remove::<Unbent>();
        if let Ok((set, mut joints)) = contexts.get_mut(context.0)
            && let Some((multibody, _)) = joints.multibody_joints.get_mut(handle.0)
            && done.insert((context.0, multibody.root().rigid_body_handle()))
        {
            follow_bodies(multibody, &set.bodies, |body| {
                links.get(set.rigid_body_entity(body)?).ok()?.1.0
            });
        }
    }
}

fn follow_bodies(
    multibody: &mut Multibody,
    bodies: &RigidBodySet,
    known: impl Fn(RigidBodyHandle) -> Option<Bend>,
) {
    // Forward kinematics also removes the six degrees of freedom of a root that is not dynamic.
    multibody.forward_kinematics(bodies, true);
    let handles = Vec::from_iter(multibody.links().map(|link| link.rigid_body_handle()));
    let mut speeds = Vec::new();
    let any = handles.iter().find_map(|&own| known(own));
    let root_speeds = any.map(|own| own.root_speeds);
    if any.is_some_and(|own| own.root_is_undamped) {
        let axes = multibody.root().joint().ndofs();
        multibody.damping_mut().rows_mut(0, axes).fill(0.0);
    }
    for link in multibody.links_mut() {
        let (body, data) = (&bodies[link.rigid_body_handle()], link.joint.data);
        let (mut linear, mut angular) = (body.linvel(), body.angvel());
        let known = known(link.rigid_body_handle());
        if let Some(parent) = link.parent_id().map(|index| &bodies[handles[index]]) {
            let (frame, own) = (
                *parent.position() * data.local_frame1,
                *body.position() * data.local_frame2,
            );
            let (relative, turns) = (frame.inverse() * own, known.map(|own| own.turns));
            bend(
                &mut link.joint,
                relative.translation,
                relative.rotation,
                turns,
            );
            let slide =
                body.velocity_at_point(own.translation) - parent.velocity_at_point(own.translation);
            let into_frame = frame.rotation.inverse();
            (linear, angular) = (into_frame * slide, into_frame * (angular - parent.angvel()));
        }
        let mut own = free_parts(&link.joint, linear, angular);
        let exact = if link.is_root() {
            root_speeds
        } else {
            known.map(|own| own.speeds)
        };
        (own.iter_mut().zip(exact.into_iter().flatten())).for_each(|(own, exact)| *own = exact);
        speeds.extend(own);
    }
    for (own, speed) in multibody.generalized_velocity_mut().iter_mut().zip(speeds) {
        *own = speed;
    }
}

/// The components of a linear and angular motion along the joint's free axes.
fn free_parts(joint: &RawJoint, linear: Vec3, angular: Vec3) -> Vec<f32> {
    let parts = linear.to_array().into_iter().chain(angular.to_array());
    let is_free = |axis: &u8| joint.data.locked_axes.bits() & 1 << axis == 0;
    let free = (0..).zip(parts).filter(|(axis, _)| is_free(axis));
    free.map(|(_, part)| part).collect()
}

/// Gives a joint this offset and rotation by displacing it, since Rapier has no setter for its coordinates.
fn bend(joint: &mut RawJoint, offset: Vec3, rotation: Quat, known_turns: Option<Vec3>) {
    let displace = |joint: &mut RawJoint, linear, angular| {
        joint.apply_displacement(&free_parts(joint, linear, angular));
    };
    let now = joint.coords();
    let shortest = turn_between(Quat::IDENTITY, rotation);
    let is_ball = !(joint.data.locked_axes).intersects(JointAxesMask::ANG_AXES);
    let wanted = match known_turns {
        Some(known) if is_ball => known,
        Some(known) => shortest + ((known - shortest) / TAU).round() * TAU,
        None => shortest,
    };
    let slide = offset - vec3(now[0], now[1], now[2]);
    displace(joint, slide, wanted - turns(joint));
    // A ball joint's angles are running sums, which do not determine its rotation. Four turns round a small square
    // leave the sums unchanged, and rotate the joint about the square's normal by the square's area.
    for _ in 0..if is_ball { 64 } else { 0 } {
        let Ok((normal, angle)) = Dir3::new_and_length(turn_between(joint.joint_rot(), rotation))
        else {
            break;
        };
        let side = normal.any_orthonormal_vector() * angle.min(0.2).sqrt();
        let other = side.cross(*normal);
        for turn in [side, other, -side, -other] {
            displace(joint, Vec3::ZERO, turn);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ball_joint_takes_any_rotation_with_any_turns() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut vector = || Vec3::from_array([(); 3].map(|()| rng.f32() * 8.0 - 4.0));
        for _ in 0..200 {
            let data = TypedJoint::from(SphericalJointBuilder::new()).as_ref().raw;
            let mut joint = RawJoint::new(data, false);
            let (rotation, known) = (Quat::from_scaled_axis(vector()), vector());
            bend(&mut joint, Vec3::ZERO, rotation, Some(known));
            assert!(turn_between(joint.joint_rot(), rotation).length() < 1e-4);
            assert!(turns(&joint).distance(known) < 1e-4);
        }
    }
}
