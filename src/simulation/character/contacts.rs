//! What a character's last step found on this peer. It is replayed, but never sent.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::motion::MovementMode;

#[derive(Component, Debug, Clone, Default, PartialEq)]
pub(crate) struct Contacts {
    /// The sensors that it overlapped.
    pub volumes: SmallVec<[Entity; 2]>,
    /// The mode that the step ended in.
    pub mode: Option<MovementMode>,
    /// A dynamic base, and the pose that it was expected to reach. Forces make it miss.
    pub expected_base: Option<(Entity, Isometry3d)>,
    /// How far a stair raised it at once, which the mesh catches up with.
    pub stepped: Vec3,
}
