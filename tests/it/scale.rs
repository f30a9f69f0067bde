//! The budget, priorities, relevancy and joining a large world.

mod budget;
mod overload;
mod relevancy;

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::support::{Game, SERVER};

/// Gives the first client a viewer.
fn watch_from(game: &mut Game, at: Vec3) -> Entity {
    let viewer = Viewer(ClientId::Client(game.client_entity(0)));
    game.server()
        .world_mut()
        .spawn((viewer, Transform::from_translation(at)))
        .id()
}

fn set_budget(game: &mut Game, kbit_per_second: f32) {
    game.app(SERVER).insert_resource(BudgetSettings {
        kbit_per_second,
        ..default()
    });
}

/// Runs on, and returns the most and the mean kilobits that the first client was sent in any second.
fn kbit_per_second(
    game: &mut Game,
    seconds: usize,
    mut each_step: impl FnMut(&mut Game),
) -> (f32, f32) {
    let mut totals = vec![game.downstream(0).bytes];
    for _ in 0..seconds * 60 {
        game.step();
        each_step(game);
        totals.push(game.downstream(0).bytes);
    }
    let most = totals
        .windows(61)
        .map(|second| second[60] - second[0])
        .max()
        .unwrap();
    (
        most as f32 / 125.0,
        (totals[seconds * 60] - totals[0]) as f32 / 125.0 / seconds as f32,
    )
}
