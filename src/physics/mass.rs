//! The mass of colliders, read from their components.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;

/// A collider's mass, and its centre relative to the collider.
pub(crate) fn collider_mass(
    collider: &Collider,
    properties: ColliderMassProperties,
) -> (f32, Vec3) {
    let solid = collider.raw.mass_properties(1.0);
    match properties {
        ColliderMassProperties::Density(density) => (solid.mass() * density, solid.local_com),
        ColliderMassProperties::Mass(mass) => (mass, solid.local_com),
        ColliderMassProperties::MassProperties(given) => (given.mass, given.local_center_of_mass),
    }
}

/// Moves a body's `AdditionalMassProperties` into its collider's mass, since it would be lost when
/// the body is removed. Returns the collider's original properties.
pub(crate) fn fold_mass_into_collider(
    entity: &mut EntityWorldMut,
) -> Option<ColliderMassProperties> {
    let added = match entity.get::<AdditionalMassProperties>()? {
        AdditionalMassProperties::Mass(mass) => *mass,
        AdditionalMassProperties::MassProperties(properties) => properties.mass,
    };
    let own = entity
        .get::<ColliderMassProperties>()
        .copied()
        .unwrap_or_default();
    let (mass, _) = collider_mass(entity.get()?, own);
    entity.insert(ColliderMassProperties::Mass(mass + added));
    Some(own)
}
