//! Tracks the actors that need work. All systems share one scan, so resting actors cost little.

use bevy::prelude::*;

use super::{gathered::Gathered, net_actor::NetActor};
use crate::wire::extra_values::Key;

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct FindMoved;

pub(crate) fn count_step(mut dirty: ResMut<DirtyActors>) {
    dirty.step += 1;
}

/// Fills [`DirtyActors::moved`] from Bevy's change detection.
pub(crate) fn find_moved(
    mut dirty: ResMut<DirtyActors>,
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
    dirty.moved.clear();
    // `for_each` runs a tight loop over each table, which a `for` loop does not.
    roots.iter().for_each(|actor| dirty.moved.push(actor));
    children.iter().for_each(|actor| dirty.moved.push(actor));
}

/// The actors that need work.
#[derive(Resource, Debug, Default)]
pub(crate) struct DirtyActors {
    /// Counts fixed steps. Unlike the tick, it never jumps.
    pub step: u64,
    /// Actors that moved in the latest fixed step or, from `PostUpdate` on, in this frame.
    pub moved: Vec<Entity>,
    /// Actors that the authority will gather after the next step: moved, awake or changed.
    pub next: Vec<Entity>,
    /// Actors that the authority gathered after the latest step.
    pub latest: Vec<Entity>,
    /// The actors in `latest` that are at rest, and will not be gathered again until they change.
    pub settled: Vec<Entity>,
    /// The plain actors (not dynamic bodies) in `latest`.
    pub plain: Vec<Entity>,
}

impl DirtyActors {
    /// Sets an extra value, and marks the actor dirty if the value changed. Returns false if the value does not fit.
    pub fn set_value(
        &mut self,
        actor: Entity,
        gathered: &mut Gathered,
        key: Key,
        value: Option<&[u8]>,
    ) -> bool {
        if gathered.extra.get(key) != value {
            gathered.extra_changed = true;
            self.add(actor, gathered);
        }
        gathered.extra.set(key, value)
    }

    /// Queues the actor for the next gather, unless it is queued already.
    pub fn add(&mut self, actor: Entity, gathered: &mut Gathered) {
        if !std::mem::replace(&mut gathered.dirty, true) {
            self.next.push(actor);
        }
    }
}
