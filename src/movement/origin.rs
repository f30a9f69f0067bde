use bevy::{math::DVec3, prelude::*};

/// Where this peer's `Vec3::ZERO` lies, measured from the zero that all peers share.
#[derive(Resource, Reflect, Debug, Clone, Copy, Default, PartialEq)]
#[reflect(Resource)]
pub(crate) struct WorldOrigin(pub(crate) DVec3);
