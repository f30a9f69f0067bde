//! Every part of a body that Rapier reads, and a way to compare two bodies.

use std::fmt::Debug;

use bevy::prelude::*;
use bevy_rapier3d::{parry::query::Ray, prelude::*};

pub type EveryProperty = (
    (
        Sensor,
        ColliderMassProperties,
        AdditionalMassProperties,
        Friction,
        Restitution,
    ),
    (
        CollisionGroups,
        SolverGroups,
        ContactSkin,
        ColliderScale,
        ActiveHooks,
    ),
    (Damping, GravityScale, LockedAxes, Dominance, Ccd, SoftCcd),
    (AdditionalSolverIterations, Sleeping),
    (
        ActiveEvents,
        ActiveCollisionTypes,
        ContactForceEventThreshold,
    ),
);

/// Values that are no defaults, and that differ for a `number` of 1 and of 2.
pub fn every_property(number: f32) -> EveryProperty {
    let (bits, combine_rule) = (number as u8, CoefficientCombineRule::Max);
    let (group, coefficient) = (Group::from_bits_retain(bits.into()), number / 4.0);
    let mass = MassProperties {
        local_center_of_mass: Vec3::X * coefficient,
        mass: number,
        principal_inertia_local_frame: Quat::from_rotation_y(number),
        principal_inertia: Vec3::splat(number),
    };
    (
        (
            Sensor,
            ColliderMassProperties::MassProperties(mass),
            AdditionalMassProperties::Mass(number),
            Friction {
                coefficient,
                combine_rule,
            },
            Restitution {
                coefficient,
                combine_rule,
            },
        ),
        (
            CollisionGroups::new(group, !group),
            SolverGroups::new(!group, group),
            ContactSkin(number / 100.0),
            ColliderScale::Relative(Vec3::splat(number + 1.0)),
            ActiveHooks::from_bits_retain(bits.into()),
        ),
        (
            Damping {
                linear_damping: number,
                angular_damping: coefficient,
            },
            GravityScale(coefficient),
            LockedAxes::from_bits_retain(bits),
            Dominance::group(bits as i8),
            Ccd { enabled: bits == 1 },
            SoftCcd { prediction: number },
        ),
        (
            AdditionalSolverIterations(bits.into()),
            Sleeping {
                angular_threshold: -number,
                ..Sleeping::disabled()
            },
        ),
        (
            ActiveEvents::from_bits_retain(bits.into()),
            ActiveCollisionTypes::from_bits_retain(bits.into()),
            ContactForceEventThreshold(number),
        ),
    )
}

/// One collider of each kind that Rapier has.
pub fn every_shape() -> Vec<Collider> {
    let [a, b, c, d] = [Vec3::X, Vec3::Y, Vec3::Z, Vec3::splat(-0.5)];
    let (points, faces) = (
        vec![a, b, c, d],
        vec![[0, 1, 2], [0, 3, 1], [1, 3, 2], [2, 3, 0]],
    );
    let hull = Collider::convex_hull(&points).unwrap();
    let parts = vec![
        (a, Quat::from_rotation_x(1.0), hull.clone()),
        (b, default(), Collider::ball(0.3)),
    ];
    let heights = Vec::from_iter((0..12).map(|index| (index as f32).sin()));
    let flags = TriMeshFlags::FIX_INTERNAL_EDGES;
    vec![
        Collider::ball(0.7),
        Collider::cuboid(0.3, 0.5, 0.7),
        Collider::round_cuboid(0.3, 0.5, 0.7, 0.1),
        Collider::capsule(a, d, 0.2),
        Collider::halfspace(Vec3::Y).unwrap(),
        Collider::segment(a, b),
        Collider::triangle(a, b, c),
        Collider::round_triangle(a, b, c, 0.1),
        Collider::cylinder(0.5, 0.3),
        Collider::round_cylinder(0.5, 0.3, 0.1),
        Collider::cone(0.5, 0.3),
        Collider::round_cone(0.5, 0.3, 0.1),
        hull,
        Collider::round_convex_hull(&points, 0.1).unwrap(),
        Collider::compound(parts),
        Collider::convex_decomposition(&points, &faces),
        Collider::trimesh_with_flags(points.clone(), faces, flags).unwrap(),
        Collider::polyline(points, None),
        Collider::heightfield(heights, 3, 4, vec3(2.0, 0.3, 3.0)),
        Collider::voxels(Vec3::splat(0.4), &[IVec3::ZERO, IVec3::X, IVec3::NEG_Y]),
    ]
}

/// What Rapier reads on an entity, as text. A client chooses the type of body, so that is only noted as present.
pub fn body_of(entity: EntityRef) -> Vec<String> {
    fn text<C: Component + Debug>(entity: EntityRef) -> Option<String> {
        entity.get::<C>().map(|own| format!("{own:?}"))
    }
    let shape = entity.get::<Collider>().map(|own| {
        let rays = (0..12).map(|turn| {
            let from =
                Quat::from_rotation_y(turn as f32) * vec3(3.0, 9.0 * (turn as f32).cos(), 0.1);
            own.raw
                .cast_local_ray(&Ray::new(from, -from), 2.0, true)
                .map(|share| (share * 1e3).round())
        });
        let bounds = own.raw.compute_local_aabb();
        format!(
            "{:?} {bounds:.3?} {:?}",
            own.raw.shape_type(),
            Vec::from_iter(rays)
        )
    });
    // Unwelding leaves the default behind, on the peers that saw the weld.
    let mass = entity
        .get::<ColliderMassProperties>()
        .filter(|&&own| own != default());
    let parts = [
        entity.contains::<RigidBody>().then(|| "RigidBody".into()),
        shape,
        mass.map(|own| format!("{own:?}")),
        entity.get().map(|own: &Sleeping| {
            format!(
                "{} {}",
                own.normalized_linear_threshold, own.angular_threshold
            )
        }),
        entity
            .get()
            .map(|&ContactSkin(metres)| format!("skin {metres}")),
        entity
            .get()
            .map(|&ContactForceEventThreshold(force)| format!("threshold {force}")),
        text::<Sensor>(entity),
        text::<AdditionalMassProperties>(entity),
        text::<Friction>(entity),
        text::<Restitution>(entity),
        text::<CollisionGroups>(entity),
        text::<SolverGroups>(entity),
        text::<ColliderScale>(entity),
        text::<ActiveHooks>(entity),
        text::<Damping>(entity),
        text::<GravityScale>(entity),
        text::<LockedAxes>(entity),
        text::<Dominance>(entity),
        text::<Ccd>(entity),
        text::<SoftCcd>(entity),
        text::<AdditionalSolverIterations>(entity),
        text::<ActiveEvents>(entity),
        text::<ActiveCollisionTypes>(entity),
    ];
    parts.into_iter().flatten().collect()
}
