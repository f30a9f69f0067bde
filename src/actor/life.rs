//! The lifecycle of an actor on a peer.
//!
//! | Stage | What marks it | Who acts on it |
//! |---|---|---|
//! | It begins | [`Spawn`] is added: by the server once it has gathered the actor, and by replicon on a client | observers of [`Begins`] |
//! | It is hidden from a client | replicon despawns that client's copy, or only removes its `Spawn` if it is `Lasting` | the same as for an end |
//! | It is pooled | [`Pooled`], while it or its carrier has Bevy's `Disabled`. On the server that also ends it. | [`review`] |
//! | It ends | `Spawn` is removed: with the entity, with `NetActor`, or with the connection | observers of [`Ends`] |
//!
//! A module that keeps components on each actor lists them with [`clear_at_end`], and needs no
//! observer of its own.

use bevy::{ecs::entity_disabling::Disabled, prelude::*};
use bevy_replicon::prelude::*;

use super::{
    gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor,
    replication::spawn::Spawn, set_pose::PoseWriter,
};
use crate::core::{
    hierarchy::{descendants, lineage},
    param::with_param,
    remote::Remote,
};
use crate::physics::sync::reread_components;
use crate::wire::state::Mode;

pub(crate) type Begins<'w, 't> = On<'w, 't, Add, Spawn>;
pub(crate) type Ends<'w, 't> = On<'w, 't, Remove, Spawn>;

/// Marks an actor that has Bevy's `Disabled`, or is carried by one that has.
#[derive(Component)]
pub(crate) struct Pooled;

/// Marks a proxy that has not been placed and shown yet.
#[derive(Component)]
pub(crate) struct Unseen;

pub(crate) fn plugin(app: &mut App) {
    app.add_observer(queue_review::<Add, (NetActor, Replicated, Disabled)>)
        .add_observer(queue_review::<Insert, ChildOf>)
        .add_observer(queue_review::<Remove, (NetActor, Replicated, Disabled, ChildOf)>)
        .add_observer(stop_following);
}

/// Removes the bundle's components from each actor when it ends.
pub(crate) fn clear_at_end<B: Bundle>(app: &mut App) {
    app.add_observer(|ends: Ends, mut commands: Commands| {
        commands.entity(ends.entity).try_remove::<B>();
    });
}

/// A client's game may take over its copy, by removing `NetActor` from it.
fn stop_following(
    remove: On<Remove, NetActor>,
    mut commands: Commands,
    remote: Query<(), (With<Remote>, Allow<Disabled>)>,
) {
    if remote.contains(remove.entity) {
        commands.entity(remove.entity).try_remove::<Spawn>();
    }
}

fn queue_review<E: EntityEvent, B: Bundle>(
    event: On<E, B>,
    mut commands: Commands,
    actors: Query<(), (With<Gathered>, Allow<Disabled>)>,
) {
    let root = event.event_target();
    if actors.contains(root) {
        commands.queue(move |world: &mut World| {
            review(world, root);
            for below in descendants(world, root, |_| false) {
                review(world, below);
            }
        });
    }
}

/// Brings an actor's stage in line with its components, in whatever order they were changed.
fn review(world: &mut World, actor: Entity) {
    let Some(gathered) = world.get::<Gathered>(actor) else {
        return;
    };
    let may_have_riders = gathered.meta.mode == Mode::Plain;
    let entity = world.entity(actor);
    let (is_actor, is_replicated) = (
        entity.contains::<NetActor>(),
        entity.contains::<Replicated>(),
    );
    let is_disabled =
        |above| world.get::<Disabled>(above).is_some() && world.get::<NetActor>(above).is_some();
    let is_pooled = is_actor && lineage(world, actor).any(is_disabled);
    let (was_pooled, is_remote) = (entity.contains::<Pooled>(), entity.contains::<Remote>());

    if is_pooled {
        world.entity_mut(actor).insert_if_new(Pooled);
    } else if was_pooled {
        reread_components(world, actor);
        with_param::<PoseWriter, _>(world, |mut poses| {
            poses.teleport_in_world(actor, poses.world_pose(actor));
        });
        world.entity_mut(actor).remove::<Pooled>();
    }
    let is_sent = is_actor && !is_pooled;
    if !is_remote && may_have_riders && !(is_sent && is_replicated) {
        touch_riders(world, actor);
    }
    let Ok(mut entity) = world.get_entity_mut(actor) else {
        return;
    };
    if let Some(mut transform) = entity.get_mut::<Transform>() {
        transform.set_changed();
    }
    // Replicon sends no removal for an entity without `Replicated`, and would then never send a new
    // `Spawn`. So the end waits for `Replicated` to return.
    if !is_remote && !is_sent && is_replicated {
        if let Some(mut gathered) = entity.get_mut::<Gathered>() {
            gathered.restart();
        }
        entity.remove::<Spawn>();
    }
}

/// Has the actors that ride `frame` gathered again, since clients can no longer follow it.
fn touch_riders(world: &mut World, frame: Entity) {
    with_param::<Query<(&ReplicatedMovement, &mut Transform)>, _>(world, |mut actors| {
        for (movement, mut transform) in &mut actors {
            if movement.frame == Some(frame) {
                transform.set_changed();
            }
        }
    });
}
