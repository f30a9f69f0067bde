//! Times Rapier's step and replicon's sending, so that they can be taken out of a frame's time.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_rapier3d::{plugin::RapierTransformPropagateSet, prelude::*};
use bevy_replicon::prelude::*;

#[derive(Resource, Default)]
pub struct Stopwatch {
    /// Behind a lock, since a run condition may only read.
    started: Mutex<Option<Instant>>,
    pub total: Duration,
}

/// A set's condition runs right before its first system, which no ordering of a system ensures.
pub fn plugin(app: &mut App) {
    app.init_resource::<Stopwatch>()
        // The crate has a system in Rapier's first set, ahead of this one.
        .configure_sets(FixedUpdate, RapierTransformPropagateSet.run_if(start))
        .add_systems(FixedUpdate, stop.after(PhysicsSet::Writeback))
        .configure_sets(
            PostUpdate,
            ServerSystems::Send
                .after(TransformSystems::Propagate)
                .run_if(start),
        )
        .add_systems(
            PostUpdate,
            stop.after(ServerSystems::Send)
                .before(ServerSystems::SendPackets),
        );
}

fn start(stopwatch: Res<Stopwatch>) -> bool {
    *stopwatch.started.lock().unwrap() = Some(Instant::now());
    true
}

fn stop(mut stopwatch: ResMut<Stopwatch>) {
    if let Some(started) = stopwatch.started.get_mut().unwrap().take() {
        stopwatch.total += started.elapsed();
    }
}

/// The time on the stopwatch since the last call.
pub fn take_foreign(app: &mut App) -> Duration {
    std::mem::take(&mut app.world_mut().resource_mut::<Stopwatch>().total)
}
