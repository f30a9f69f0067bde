//! Lets an attached actor leave a crowded parent in constant time.
//!
//! Bevy takes an entity out of `Children` by searching from the end, and then shifts all that follow it.

use bevy::ecs::{entity_disabling::Disabled, relationship::RelationshipTarget};
use bevy::prelude::*;

use super::attachment::Attachment;

/// A parent with no more children than this keeps them in order.
const CROWD: usize = 256;
/// How far from the end of `Children` another attached actor is looked for.
const NEAR_END: usize = 16;

/// Where an actor that has just become a child of `mount` is in its `Children`.
pub(crate) fn slot_of(world: &World, actor: Entity, mount: Entity) -> usize {
    let children = world.get::<Children>(mount).map_or(&[][..], |all| all);
    children.iter().rposition(|&own| own == actor).unwrap_or(0)
}

/// Swaps an actor whose attachment ends with its last attached sibling. No other child moves, since the order of an
/// actor's colliders must be the same on every peer.
pub(crate) fn move_to_end(
    discard: On<Discard, Attachment>,
    mut attached: Query<(&mut Attachment, &ChildOf), Allow<Disabled>>,
    mut parents: Query<&mut Children, Allow<Disabled>>,
) {
    let actor = discard.entity;
    let Ok((attachment, child_of)) = attached.get(actor) else {
        return;
    };
    let children = parents.get_mut(child_of.parent()).ok();
    let Some(mut children) = children.filter(|children| children.len() > CROWD) else {
        return;
    };
    let children = children.collection_mut_risky();
    // Since the slot was noted, the actor can only have been shifted towards the start.
    let slots = 0..children.len().min(attachment.slot + 1);
    let slot = slots.rev().find(|&slot| children[slot] == actor);
    let last =
        ((0..children.len()).rev().take(NEAR_END)).find(|&slot| attached.contains(children[slot]));
    if let (Some(slot), Some(last)) = (slot, last)
        && let Ok((mut sibling, _)) = attached.get_mut(children[last])
    {
        sibling.bypass_change_detection().slot = slot;
        children.swap(slot, last);
    }
}
