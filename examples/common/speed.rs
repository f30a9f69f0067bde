//! Pause and slow motion. Here any player may ask for them, which a real game would not allow.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::world_time::WorldTime;
use serde::{Deserialize, Serialize};

pub(super) fn plugin(app: &mut App) {
    app.add_client_event::<AskSpeed>(Channel::Ordered)
        .add_observer(grant);
}

/// Asks the server for a speed, where zero is a pause. The server's own window asks in the same way.
#[derive(Event, Serialize, Deserialize)]
pub struct AskSpeed(pub f32);

/// Scheduled, so that every peer changes on the same tick.
fn grant(asked: On<FromClient<AskSpeed>>, mut time: ResMut<WorldTime>) {
    let tick = time.earliest_tick();
    time.cancel();
    if let Err(error) = time.schedule(tick, asked.0) {
        debug!("a speed was refused: {error}");
    }
}
