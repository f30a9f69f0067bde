//! Which actors need work. One search serves all who ask, so that resting actors cost little.

use std::fmt::Debug;

use bevy::prelude::*;

use super::{gathered::Gathered, net_actor::NetActor};

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct FindMoved;

pub(crate) fn count_step(mut dirty: ResMut<DirtyActors>) {
    dirty.step += 1;
}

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
    /// Counts fixed steps. Unlike the tick, it never leaps.
    pub step: u64,
    /// Those that moved in the latest fixed step or, late in a frame, in that frame.
    pub moved: Vec<Entity>,
    /// Those that the authority will gather after the next step: they moved, are awake, or have news.
    pub next: Vec<Entity>,
    /// Those that it gathered after the latest step.
    pub latest: Vec<Entity>,
    /// Those among them that will not be gathered again until they move.
    pub settled: Vec<Entity>,
    /// The plain actors among them.
    pub plain: Vec<Entity>,
}

impl DirtyActors {
    /// Returns false if the value does not fit.
    pub fn set_value(
        &mut self,
        actor: Entity,
        gathered: &mut Gathered,
        key: u8,
        value: Option<&[u8]>,
    ) -> bool {
        if gathered.extra.get(key) != value {
            self.add(actor, gathered);
        }
        gathered.extra.set(key, value)
    }

    pub fn add(&mut self, actor: Entity, gathered: &mut Gathered) {
        if !std::mem::replace(&mut gathered.dirty, true) {
            self.next.push(actor);
        }
    }
}
