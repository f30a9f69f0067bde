//! The results of a character's last step that stay on this peer. Replays restore them, but they are never sent.

use bevy::prelude::*;
use smallvec::SmallVec;

use super::{events::incident::Incident, motion::MovementMode};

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
    /// Whether the game wrote the character's `Transform` before the step.
    pub moved_by_game: bool,
    /// On a client that does not control the character: the jumps and landings of the step, which are triggered
    /// when it is drawn.
    pub incidents: SmallVec<[Incident; 1]>,
}
