//! The lifecycle of an actor on a peer.
//!
//! | Stage | Marked by | Handled by |
//! |---|---|---|
//! | Begins | [`Spawn`] is added by the server after gathering, or by replicon on a client | observers of [`Begins`] |
//! | Hidden from a client | replicon despawns the proxy, or only removes `Spawn` if `Lasting` | observers of `Ends` |
//! | Pooled | [`Pooled`], while the actor or its carrier is `Disabled`. The server also ends the actor. | [`review`] |
//! | Ends | `Spawn` is removed: with the entity, with `NetActor`, or with the connection | observers of [`Ends`] |
//!
//! A module that keeps components on each actor lists them with [`clear_at_end`], and needs no
//! observer of its own.

use bevy::ecs::{entity::EntityIndexSet, entity_disabling::Disabled, query::QueryFilter};
use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::replication::quiet::{QuietActor, is_replicating};
use super::{gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor};
use super::{replication::spawn::Spawn, set_pose::PoseWriter};
use crate::core::hierarchy::{descendants, lineage};
use crate::core::{param::with_param, remote::Remote};
use crate::physics::sync::reread_components;
use crate::wire::state::Mode;

pub(crate) type Begins<'w, 't> = On<'w, 't, Add, Spawn>;
pub(crate) type Ends<'w, 't> = On<'w, 't, Remove, Spawn>;

/// Marks an actor that has Bevy's `Disabled`, or is carried by an actor that has it.
#[derive(Component)]
pub(crate) struct Pooled;

/// The proxies that have not been placed and shown yet. A marker would multiply the archetypes of new actors.
#[derive(Resource, Default, Deref, DerefMut)]
pub(crate) struct Unseen(EntityIndexSet);

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Unseen>()
        .add_observer(queue_review::<Add, (NetActor, Disabled), ()>)
        .add_observer(queue_review::<Insert, ChildOf, ()>)
        .add_observer(queue_review::<Remove, (NetActor, Disabled, ChildOf), ()>)
        .add_observer(queue_review::<Add, Replicated, Without<QuietActor>>)
        .add_observer(queue_review::<Remove, Replicated, Without<QuietActor>>)
        .add_observer(stop_following);
}

/// Removes the bundle's components from each actor when it ends.
pub(crate) fn clear_at_end<B: Bundle>(app: &mut App) {
    app.add_observer(|ends: Ends, mut commands: Commands| {
        commands.entity(ends.entity).try_remove::<B>();
    });
}

/// Ends a proxy when the client's game removes its `NetActor` to take the entity over.
fn stop_following(
    remove: On<Remove, NetActor>,
    mut commands: Commands,
    remote: Query<(), (With<Remote>, Allow<Disabled>)>,
) {
    if remote.contains(remove.entity) {
        commands.entity(remove.entity).try_remove::<Spawn>();
    }
}

fn queue_review<E: EntityEvent, B: Bundle, F: QueryFilter>(
    event: On<E, B>,
    mut commands: Commands,
    actors: Query<(), (With<Gathered>, F, Allow<Disabled>)>,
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

/// Pools, unpools or ends an actor to match its components, in whatever order they were changed.
fn review(world: &mut World, actor: Entity) {
    let Some(gathered) = world.get::<Gathered>(actor) else {
        return;
    };
    let may_have_riders = gathered.meta.mode == Mode::Plain;
    let entity = world.entity(actor);
    let (is_actor, is_replicated) = (entity.contains::<NetActor>(), is_replicating(world, actor));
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
    // `Spawn`. So `Spawn` is not removed until `Replicated` returns.
    if !is_remote && !is_sent && is_replicated {
        if let Some(mut gathered) = entity.get_mut::<Gathered>() {
            gathered.restart();
        }
        entity.remove::<Spawn>();
    }
}

/// Marks the actors that ride `frame` as moved, so that they are gathered again: `frame` has stopped replicating.
fn touch_riders(world: &mut World, frame: Entity) {
    with_param::<Query<(&ReplicatedMovement, &mut Transform)>, _>(world, |mut actors| {
        for (movement, mut transform) in &mut actors {
            if movement.frame == Some(frame) {
                transform.set_changed();
            }
        }
    });
}
