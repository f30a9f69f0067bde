//! Prediction, and what a game may and may not notice of its replays.

mod invisible;
mod physics;
mod present;
mod riding;

use std::sync::{
    Arc,
    atomic::{AtomicU32, Ordering},
};

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::support::*;

/// Counts the ticks on which its actor is replayed.
#[derive(Component, Clone, Default)]
struct Witness(Arc<AtomicU32>);

impl SharedForce for Witness {
    fn apply(&self, context: &mut MoveContext) {
        self.0
            .fetch_add(context.is_replay.into(), Ordering::Relaxed);
    }
}

impl Witness {
    fn replayed_ticks(&self) -> u32 {
        self.0.load(Ordering::Relaxed)
    }
}

/// Has every moving body sent on every tick, and every state replayed.
fn force_replays(app: &mut App) {
    app.add_shared_force::<Witness>()
        .insert_resource(PredictSettings {
            tolerance: 0.0,
            ..default()
        });
    let mut send = app.world_mut().resource_mut::<SendSettings>();
    (send.rate, send.tolerance) = (60.0, 0.0);
}

fn replaying_game() -> Game {
    Game::comparing(SLOW, |app, _| force_replays(app))
}

fn watch(game: &mut Game, actor: Entity) -> Witness {
    let witness = Witness::default();
    game.equip(actor, witness.clone());
    witness
}
