//! Puts restored bodies back to sleep.
//!
//! Rapier wakes a body that is new or was moved, and a stack would sag before its contacts bear it.
//! So each is held with its axes locked for one step, in which those are found, and sleeps from the next.

use bevy::{ecs::entity::EntityHashSet, prelude::*};
use bevy_rapier3d::prelude::LockedAxes;

use crate::physics::{body::Body, live::PhysicsMut};

#[derive(Resource, Default)]
pub(super) struct Sleepers {
    pub restored: EntityHashSet,
    held: EntityHashSet,
}

pub(super) fn any(sleepers: Res<Sleepers>) -> bool {
    !sleepers.restored.is_empty() || !sleepers.held.is_empty()
}

pub(super) fn put_to_sleep(
    mut sleepers: ResMut<Sleepers>,
    mut physics: PhysicsMut,
    locks: Query<&LockedAxes>,
) {
    let held = std::mem::take(&mut sleepers.held);
    // An island sleeps whole, so one that touches something awake stays awake.
    let (mut still, scene) = (held.clone(), physics.scene());
    let linked = |body: Body| {
        Vec::from_iter(
            scene
                .touching(scene.body(body.id))
                .chain(scene.jointed_to(body.id)),
        )
    };
    let disturbs = |other: &Body| {
        other.is_moving()
            || other.is_dynamic()
                && !other.state().asleep
                && other.entity().is_none_or(|own| !held.contains(&own))
    };
    let bodies = || held.iter().filter_map(|&actor| physics.body(actor));
    let mut open: Vec<_> = bodies()
        .filter(|body| body.is_moving() || linked(*body).iter().any(disturbs))
        .collect();
    while let Some(body) = open.pop() {
        if body.entity().is_some_and(|actor| still.remove(&actor)) {
            open.extend(linked(body));
        }
    }
    for (actor, id) in Vec::from_iter(bodies().filter_map(|body| Some((body.entity()?, body.id)))) {
        physics
            .bodies()
            .set_locks(id, locks.get(actor).copied().unwrap_or_default());
        if still.contains(&actor) {
            physics.sleep_with_supports(id);
        }
    }
    for actor in std::mem::take(&mut sleepers.restored) {
        if let Some(Body { id, .. }) = physics.body(actor).filter(|body| !body.is_moving()) {
            physics.bodies().hold(id);
            sleepers.held.insert(actor);
        }
    }
}
