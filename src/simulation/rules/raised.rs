//! Holds the events that rules raise until Rapier has stepped.
//!
//! If the events were triggered any sooner, Rapier's writeback would overwrite what their observers write.

use bevy::prelude::*;
use bevy_rapier3d::prelude::RigidBody;

use super::context::Raised;
use crate::physics::live::{Physics, live_body};

/// This step's events, with those from replays first.
#[derive(Resource, Default)]
pub(crate) struct RaisedEvents(pub Vec<Raised>);

/// The pose from before the step of each body that the step moved, kept while events are triggered. Rules aimed at
/// those poses, so a `Rewind` query in an observer uses them too.
#[derive(Resource, Default)]
pub(crate) struct PosesBeforeStep(pub Vec<(Entity, Isometry3d)>);

pub(crate) fn any_raised(events: Res<RaisedEvents>) -> bool {
    !events.0.is_empty()
}

pub(crate) fn save_poses(
    mut before: ResMut<PosesBeforeStep>,
    bodies: Query<(Entity, &RigidBody)>,
    physics: Physics,
) {
    let movable = bodies.iter().filter(|&(_, &body)| body != RigidBody::Fixed);
    let pose = |(entity, _)| Some((entity, physics.body(entity)?.state().pose()));
    before.0.extend(movable.filter_map(pose));
}

pub(crate) fn trigger_events(world: &mut World) {
    let mut before = std::mem::take(&mut world.resource_mut::<PosesBeforeStep>().0);
    let now = |entity| live_body(world, entity).map(|body| body.state().pose());
    before.retain(|&(entity, pose)| now(entity) != Some(pose));
    world.resource_mut::<PosesBeforeStep>().0 = before;
    for event in std::mem::take(&mut world.resource_mut::<RaisedEvents>().0) {
        (event.trigger)(world);
    }
    world.resource_mut::<PosesBeforeStep>().0.clear();
}
