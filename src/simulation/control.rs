//! Who controls an actor.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

/// Gives an actor to a client, or with `ClientId::Server` to the host or an offline player.
///
/// Insert it on the authority, replace it to hand the actor on, and remove it to take the actor
/// back. It is removed when its client disconnects. A client may control up to eight actors.
#[derive(Component, Reflect, Debug, Clone, Copy, PartialEq, Eq, Deref)]
#[type_path = "bevy_replicon_actors::control"]
#[component(immutable)]
#[reflect(Component)]
pub struct ControlledBy(pub ClientId);

/// Marks the actors whose input this peer's player should write. The crate keeps it current.
#[derive(Component, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::control"]
#[reflect(Component)]
pub struct LocallyControlled;

/// Marks an actor that the host or an offline player controls as [`LocallyControlled`].
pub(crate) fn mark_local(
    insert: On<Insert, ControlledBy>,
    mut commands: Commands,
    actors: Query<&ControlledBy>,
) {
    if actors.get(insert.entity) == Ok(&ControlledBy(ClientId::Server)) {
        commands.entity(insert.entity).try_insert(LocallyControlled);
    }
}

pub(crate) fn unmark_local(discard: On<Discard, ControlledBy>, mut commands: Commands) {
    commands
        .entity(discard.entity)
        .try_remove::<LocallyControlled>();
}

/// Marks a client's copy of an actor that some client controls.
#[derive(Component)]
#[component(storage = "SparseSet")]
pub(crate) struct HasController;
