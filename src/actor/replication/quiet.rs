//! The marker of an actor that is replicated, although the server has taken its `Replicated` for the time being.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

/// Stands in for `Replicated` on an actor of which replicon has nothing to send, while `LargeServerSettings` is enabled.
///
/// The server puts `Replicated` back whenever replicon needs it, so clients see no difference. To stop replicating an
/// actor, remove both: `remove::<(Replicated, QuietActor)>()`.
#[derive(Component, Debug)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
#[non_exhaustive]
pub struct QuietActor;

/// The entities that the game replicates.
pub(crate) type Replicating = Or<(With<Replicated>, With<QuietActor>)>;

pub(crate) fn is_replicating(world: &World, entity: Entity) -> bool {
    (world.get_entity(entity))
        .is_ok_and(|own| own.contains::<Replicated>() || own.contains::<QuietActor>())
}
