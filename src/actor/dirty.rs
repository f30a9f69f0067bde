//! Which actors need work. One search serves all who ask, so that resting actors cost little.

use std::fmt::Debug;

use bevy::prelude::*;

use super::{gathered::Gathered, net_actor::NetActor};

#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct FindMoved;

pub(crate) fn count_step(mut stirring: ResMut<Stirring>) {
    stirring.step += 1;
}

pub(crate) fn find_moved(
    mut stirring: ResMut<Stirring>,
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
    stirring.moved.clear();
    // `for_each` runs a tight loop over each table, which a `for` loop does not.
    roots.iter().for_each(|actor| stirring.moved.push(actor));
    children.iter().for_each(|actor| stirring.moved.push(actor));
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

/// The actors that need work.
#[derive(Resource, Debug, Default)]
pub(crate) struct Stirring {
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

impl Stirring {
    /// Returns false if the value does not fit.
    pub fn set_slot(
        &mut self,
        actor: Entity,
        gathered: &mut Gathered,
        slot: u8,
        value: Option<&[u8]>,
    ) -> bool {
        if gathered.extra.get(slot) != value {
            self.add(actor, gathered);
        }
        gathered.extra.set(slot, value)
    }

    pub fn add(&mut self, actor: Entity, gathered: &mut Gathered) {
        if !std::mem::replace(&mut gathered.stirring, true) {
            self.next.push(actor);
        }
    }
}
