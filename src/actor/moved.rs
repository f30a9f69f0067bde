//! Which actors moved. One search serves all who ask, so that resting actors cost little.

use bevy::prelude::*;

use crate::NetActor;

/// The actors that moved in the latest fixed step or, late in a frame, in that frame.
#[derive(Resource, Debug, Default)]
pub(crate) struct Moved {
    pub actors: Vec<Entity>,
    /// Counts fixed steps. Unlike the tick, it never leaps.
    pub step: u64,
}

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct FindMoved;

pub(crate) fn count_step(mut moved: ResMut<Moved>) {
    moved.step += 1;
}

pub(crate) fn find_moved(
    mut moved: ResMut<Moved>,
    roots: Query<Entity, (With<NetActor>, Without<ChildOf>, Changed<Transform>)>,
    children: Query<
        Entity,
        (
            With<NetActor>,
            With<ChildOf>,
            Or<(Changed<Transform>, Changed<GlobalTransform>)>,
        ),
    >,
) {
    moved.actors.clear();
    // `for_each` runs a tight loop over each table, which a `for` loop does not.
    roots.iter().for_each(|actor| moved.actors.push(actor));
    children.iter().for_each(|actor| moved.actors.push(actor));
}

/// A new actor, or one with a new parent, needs a look even if its `Transform` is as it was.
pub(crate) fn touch<E: EntityEvent, C: Component>(
    event: On<E, C>,
    mut actors: Query<&mut Transform, With<NetActor>>,
) {
    if let Ok(mut transform) = actors.get_mut(event.event_target()) {
        transform.set_changed();
    }
}
