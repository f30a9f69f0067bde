//! Switches bodies and colliders off and on, without touching the game's components.

use bevy::{
    ecs::{entity_disabling::Disabled, system::SystemParam},
    prelude::*,
};
use bevy_rapier3d::prelude::*;

use super::live::PhysicsMut;

/// Reads the hierarchy, and which bodies and colliders the game has disabled.
#[derive(SystemParam)]
pub(crate) struct Switches<'w, 's> {
    parts: Query<
        'w,
        's,
        (
            Option<&'static Children>,
            Has<RigidBodyDisabled>,
            Has<ColliderDisabled>,
        ),
        Allow<Disabled>,
    >,
}

impl Switches<'_, '_> {
    /// Disables every body and collider at and below `root` or, if `solid`, restores the game's choice.
    /// Branches for which `skip` returns true are left alone.
    pub fn set_solid(
        &self,
        physics: &mut PhysicsMut,
        root: Entity,
        solid: bool,
        skip: impl Fn(Entity) -> bool,
    ) {
        let mut open = vec![root];
        while let Some(part) = open.pop() {
            if let Ok((children, body_off, collider_off)) = self.parts.get(part) {
                physics.set_enabled(part, solid && !body_off, solid && !collider_off);
                let children = children.into_iter().flatten().copied();
                open.extend(children.filter(|&child| child != root && !skip(child)));
            }
        }
    }
}
