//! The lifecycle of an actor on a peer.
//!
//! | Stage | What marks it | Who acts on it |
//! |---|---|---|
//! | It begins | [`Spawn`] is added: by the server once it has gathered the actor, and by replicon on a client | observers of [`Begins`] |
//! | It is hidden from a client | replicon despawns that client's copy, once it is drawn up to that tick | the same as for an end |
//! | It is disabled | Bevy's `Disabled`: no system sees it, and it is marked as moved once that is removed | this module |
//! | It ends | `Spawn` is removed: with the entity, with `NetActor`, or with the connection | observers of [`Ends`] |
//!
//! A module that keeps components on each actor lists them with [`clear_at_end`], and needs no
//! observer of its own.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};

use super::{net_actor::NetActor, spawn::Spawn};

pub(crate) type Begins<'w, 't> = On<'w, 't, Add, Spawn>;
pub(crate) type Ends<'w, 't> = On<'w, 't, Remove, Spawn>;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(touch::<Add, NetActor>)
        .add_observer(touch::<Insert, ChildOf>)
        .add_observer(touch::<Remove, ChildOf>)
        .add_observer(touch::<Remove, Disabled>)
        .add_observer(end::<Remove, NetActor>);
}

/// Removes the bundle's components from each actor when it ends.
pub(crate) fn clear_at_end<B: Bundle>(app: &mut App) {
    app.add_observer(|ends: Ends, mut commands: Commands| {
        commands.entity(ends.entity).try_remove::<B>();
    });
}

fn end<E: EntityEvent, C: Component>(event: On<E, C>, mut commands: Commands) {
    commands.entity(event.event_target()).try_remove::<Spawn>();
}

/// Marks a new, reparented or re-enabled actor as moved, even if its `Transform` is unchanged.
fn touch<E: EntityEvent, C: Component>(
    event: On<E, C>,
    mut actors: Query<&mut Transform, (With<NetActor>, Allow<Disabled>)>,
) {
    if let Ok(mut transform) = actors.get_mut(event.event_target()) {
        transform.set_changed();
    }
}
