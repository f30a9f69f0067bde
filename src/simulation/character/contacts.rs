//! The results of a character's last step that stay on this peer. Replays restore them, but they are never sent.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::motion::MovementMode;

#[derive(Component, Debug, Clone, Default, PartialEq)]
pub(crate) struct Contacts {
    /// The sensors that the character overlapped.
    pub volumes: SmallVec<[Entity; 2]>,
    /// The mode that the step ended in.
    pub mode: Option<MovementMode>,
    /// The dynamic body that the character stands on, and the pose that the body was expected to reach. Forces make the
    /// actual pose differ, and the next step moves the character by the difference.
    pub expected_base: Option<(Entity, Isometry3d)>,
    /// The sudden change of height from a stair. The mesh is smoothed over it.
    pub stepped: Vec3,
}
