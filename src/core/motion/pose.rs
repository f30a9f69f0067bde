//! Maths on poses and rotations.

use std::f32::consts::{PI, TAU};

use bevy::prelude::*;

/// Where to park an entity that must not be seen or touched: far below any camera or collider.
pub(crate) const OUT_OF_SIGHT: Vec3 = Vec3::new(0.0, -100_000.0, 0.0);

/// Wraps an angle into the range from −π to π.
pub(crate) fn wrapped(angle: f32) -> f32 {
    (angle + PI).rem_euclid(TAU) - PI
}

/// The shortest rotation from one orientation to another, as a scaled axis in the world.
pub(crate) fn turn_between(from: Quat, to: Quat) -> Vec3 {
    let turn = to * from.inverse();
    let (axis, sine) = (turn.xyz() * turn.w.signum(), turn.xyz().length());
    // For small angles the sine is the angle, and the arc tangent is slow.
    if sine < 0.01 {
        axis * 2.0
    } else {
        axis * (2.0 * sine.atan2(turn.w.abs()) / sine)
    }
}

/// Turns an orientation by a scaled axis in the world.
pub(crate) fn turned(rotation: Quat, turn: Vec3) -> Quat {
    if turn == Vec3::ZERO {
        rotation
    } else {
        (Quat::from_scaled_axis(turn) * rotation).normalize()
    }
}

/// The world-space offset from a body's origin to its local `centre` of mass, which for most bodies is zero.
pub(crate) fn arm(rotation: Quat, centre: Vec3) -> Vec3 {
    if centre == Vec3::ZERO {
        centre
    } else {
        rotation * centre
    }
}

/// The nearest rotation whose Y axis is `up`. A rotation that is already aligned is returned bit for bit.
pub(crate) fn stood_along(rotation: Quat, up: Vec3) -> Quat {
    if up != Vec3::Y {
        let lean = Quat::from_rotation_arc((rotation * Vec3::Y).normalize(), up);
        return if lean == Quat::IDENTITY {
            rotation
        } else {
            (lean * rotation).normalize()
        };
    }
    if (rotation.x, rotation.z) == (0.0, 0.0) {
        return rotation;
    }
    Vec4::new(0.0, rotation.y, 0.0, rotation.w)
        .try_normalize()
        .map_or(Quat::IDENTITY, Quat::from_vec4)
}

/// Removes a tilt from the Y axis that is small enough to come from quantization.
pub(crate) fn without_slight_lean(rotation: Quat) -> Quat {
    match rotation.x.hypot(rotation.z) < 0.005 {
        true => stood_along(rotation, Vec3::Y),
        false => rotation,
    }
}

pub(crate) fn with_pose(transform: &Transform, pose: Isometry3d) -> Transform {
    transform
        .with_translation(pose.translation.into())
        .with_rotation(pose.rotation)
}

/// Converts a pose that is relative to `space` into the coordinates that `space` itself is in.
pub(crate) fn out_of(space: &GlobalTransform, pose: Isometry3d) -> Isometry3d {
    let rotation = space.rotation().normalize() * pose.rotation;
    Isometry3d::new(space.transform_point(pose.translation.into()), rotation)
}

/// Whether two poses differ by no more than converting between spaces could explain.
pub(crate) fn is_near(a: Isometry3d, b: Isometry3d) -> bool {
    a.translation.abs_diff_eq(b.translation, 1e-4) && a.rotation.abs_diff_eq(b.rotation, 1e-4)
}

/// The pose that is a `share` of the way between two others.
pub(crate) fn between(from: Isometry3d, to: Isometry3d, share: f32) -> Isometry3d {
    Isometry3d::new(
        from.translation.lerp(to.translation, share),
        from.rotation.slerp(to.rotation, share),
    )
}

/// Makes a pose relative to `space`. The inverse of `out_of`.
pub(crate) fn into(space: &GlobalTransform, pose: Isometry3d) -> Isometry3d {
    let rotation = space.rotation().normalize().inverse() * pose.rotation;
    Isometry3d::new(
        space
            .affine()
            .inverse()
            .transform_point3(pose.translation.into()),
        rotation,
    )
}

pub(crate) fn is_finite_pose(pose: Isometry3d) -> bool {
    pose.translation.is_finite() && pose.rotation.is_finite()
}
