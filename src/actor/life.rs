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

use bevy::ecs::entity::{EntityHashSet, EntityIndexSet};
use bevy::ecs::{entity_disabling::Disabled, query::QueryFilter};
use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::replication::quiet::{QuietActor, is_replicating};
use super::{gathered::Gathered, movement::ReplicatedMovement, net_actor::NetActor};
use super::{replication::spawn::Spawn, set_pose::PoseWriter};
use crate::core::disabling::{self, Stowed};
use crate::core::hierarchy::{descendants, lineage};
use crate::core::{param::with_param, remote::Remote};
use crate::physics::sync::reread_components;
use crate::wire::state::Mode;

pub(crate) type Begins<'w, 't> = On<'w, 't, Add, Spawn>;
pub(crate) type Ends<'w, 't> = On<'w, 't, Remove, Spawn>;

/// Marks an actor that is disabled, by Bevy's `Disabled` or the game's own, or is carried by an actor that is.
#[derive(Component)]
pub(crate) struct Pooled;

/// The proxies that have not been placed and shown yet. A marker would multiply the archetypes of new actors.
#[derive(Resource, Default, Deref, DerefMut)]
pub(crate) struct Unseen(EntityIndexSet);

/// The actors that have stopped replicating since [`touch_riders`] last ran, and may be another's reference frame.
#[derive(Resource, Default)]
pub(crate) struct EndedFrames(EntityHashSet);

pub(crate) fn plugin(app: &mut App) {
    app.init_resource::<Unseen>()
        .init_resource::<EndedFrames>()
        .add_observer(queue_review::<Add, (NetActor, Disabled, Stowed), ()>)
        .add_observer(queue_review::<Insert, ChildOf, ()>)
        .add_observer(queue_review::<Remove, (NetActor, Disabled, Stowed, ChildOf), ()>)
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
        commands.queue(move |world: &mut World| review_tree(world, root));
    }
}

/// Reviews `root` and each actor below it, parents first.
fn review_tree(world: &mut World, root: Entity) {
    let is_disabled = |world: &World, own| {
        disabling::is_disabled(world, own) && world.get::<NetActor>(own).is_some()
    };
    let is_root_in_pool = lineage(world, root).any(|above| is_disabled(world, above));
    review(world, root, is_root_in_pool);
    let mut in_pool = EntityHashSet::new();
    for below in descendants(world, root, |_| false) {
        let parent = world.get(below).map(ChildOf::parent);
        let is_in_pool = is_root_in_pool
            || is_disabled(world, below)
            || parent.is_some_and(|parent| in_pool.contains(&parent));
        in_pool.extend(is_in_pool.then_some(below));
        review(world, below, is_in_pool);
    }
}

/// Pools, unpools or ends an actor to match its components, in whatever order they were changed. It `is_in_pool` if it,
/// or an actor above it, is `Disabled`.
fn review(world: &mut World, actor: Entity, is_in_pool: bool) {
    let Some(gathered) = world.get::<Gathered>(actor) else {
        return;
    };
    let may_have_riders = gathered.meta.mode == Mode::Plain;
    let entity = world.entity(actor);
    let (is_actor, is_replicated) = (entity.contains::<NetActor>(), is_replicating(world, actor));
    let is_pooled = is_actor && is_in_pool;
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
        world.resource_mut::<EndedFrames>().0.insert(actor);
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

/// Marks the actors that ride any of the [`EndedFrames`] as moved, so that they are gathered again.
pub(crate) fn touch_riders(
    mut ended: ResMut<EndedFrames>,
    mut actors: Query<(&ReplicatedMovement, &mut Transform)>,
) {
    let ended = std::mem::take(&mut ended.0);
    if ended.is_empty() {
        return;
    }
    for (movement, mut transform) in &mut actors {
        if movement.frame.is_some_and(|frame| ended.contains(&frame)) {
            transform.set_changed();
        }
    }
}
