//! Damaged descriptions are refused, or else are safe to simulate.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_rapier3d::rapier::prelude::{ColliderBuilder, PhysicsWorld, RigidBodyBuilder};
use fastrand::Rng;

use super::piece::Piece;
use super::properties::{Property, are_valid};

/// One collider of each kind that has more to it than lengths.
fn shapes() -> Vec<Collider> {
    let corners = (0..8).map(|bits| Vec3::from([1, 2, 4].map(|bit| f32::from(bits & bit != 0))));
    let (corners, faces) = (
        Vec::from_iter(corners),
        vec![[0, 1, 2], [1, 3, 2], [0, 2, 4]],
    );
    let hull = Collider::round_convex_hull(&corners, 0.1).unwrap();
    let solids = [
        hull.clone(),
        Collider::capsule(Vec3::X, Vec3::Y, 0.5),
        Collider::round_cone(0.5, 0.25, 0.125),
        Collider::cylinder(0.5, 0.25),
        Collider::triangle(Vec3::X, Vec3::Y, Vec3::Z),
    ];
    vec![
        hull,
        Collider::cuboid(1.0, 1.0, 1.0),
        Collider::halfspace(Vec3::Y).unwrap(),
        Collider::compound(
            solids
                .map(|solid| (Vec3::ONE, Quat::IDENTITY, solid))
                .into(),
        ),
        Collider::trimesh_with_flags(corners.clone(), faces, TriMeshFlags::FIX_INTERNAL_EDGES)
            .unwrap(),
        Collider::polyline(corners, None),
        Collider::heightfield(vec![0.5; 6], 2, 3, Vec3::ONE),
        Collider::voxels(Vec3::ONE, &[IVec3::ZERO, IVec3::X]),
    ]
}

fn damage(bytes: &mut Vec<u8>, rng: &mut Rng) {
    let numbers = [0.0, 1.0, -1.0, 1e-30, 1e-4, 1e6, -1e6, f32::MAX, f32::NAN];
    let at = rng.usize(..bytes.len());
    match rng.u8(0..8) {
        0 => bytes[at] = rng.u8(..),
        1 | 2 => bytes[at] = rng.u8(0..9),
        3 => bytes.truncate(at.max(1)),
        _ => {
            // The numbers in the shapes above end in one of these bytes.
            let ends = (3..bytes.len()).filter(|&end| (0x3d..=0x3f).contains(&bytes[end]));
            if let Some(end) = rng.choice(Vec::from_iter(ends)) {
                bytes[end - 3..=end].copy_from_slice(&rng.choice(numbers).unwrap().to_le_bytes());
            }
        }
    }
}

fn simulate(collider: &Collider) {
    let mut world = PhysicsWorld::new();
    world.insert(
        RigidBodyBuilder::fixed(),
        ColliderBuilder::cuboid(9.0, 0.1, 9.0),
    );
    world.insert(
        RigidBodyBuilder::dynamic(),
        ColliderBuilder::capsule_y(0.5, 0.4),
    );
    world.insert(
        RigidBodyBuilder::dynamic(),
        ColliderBuilder::new(collider.raw.clone()),
    );
    (0..3).for_each(|_| world.step());
}

#[test]
fn a_damaged_shape_is_refused_or_can_be_simulated() {
    let (mut rng, mut built) = (Rng::with_seed(1), 0);
    let pieces = Vec::from_iter(shapes().iter().map(|shape| Piece::of_collider(shape, [])));
    assert!(pieces.iter().all(|piece| !piece.is_local()));
    for _ in 0..20_000 {
        let mut bytes = rng.choice(&pieces).unwrap().bytes().to_vec();
        (0..rng.u8(1..5)).for_each(|_| damage(&mut bytes, &mut rng));
        if let Some(collider) = Piece::from_bytes(bytes).collider() {
            simulate(collider);
            Piece::of_collider(&Collider::from(collider.raw.clone()), []);
            built += 1;
        }
    }
    assert!((2_000..18_000).contains(&built), "{built} were built");
}

#[test]
fn properties_are_refused_out_of_range_out_of_order_or_twice() {
    let (gravity, iterations) = (Property::GravityScale, Property::AdditionalSolverIterations);
    assert!(are_valid(&[gravity(-2.0), iterations(256)]));
    for bad in [
        [gravity(f32::NAN), iterations(1)],
        [gravity(1.0), iterations(257)],
        [iterations(1), gravity(1.0)],
        [gravity(1.0), gravity(1.0)],
    ] {
        assert!(!are_valid(&bad), "{bad:?}");
    }
}
