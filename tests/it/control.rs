//! Players: who controls what, how input travels, and how the owner predicts.

mod cheats;
mod inputs;
mod possession;
mod prediction;

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Link};
use serde::{Deserialize, Serialize};

use crate::support::*;

/// A game's own input.
#[derive(Component, Serialize, Deserialize, Clone, Default, Debug)]
struct Orders {
    dash: bool,
    #[entities]
    target: Option<Entity>,
    throttle: f32,
    chat: String,
}

impl ActorInput for Orders {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.dash]
    }

    fn validate(&mut self) -> bool {
        self.throttle <= 1.0
    }
}

/// A game's own rules: a burst of speed along X, once a second at most.
#[derive(Component, Serialize, Deserialize, Default, Debug, PartialEq)]
struct Dash {
    cooldown: u8,
}

#[derive(Event)]
struct Dashed;

impl MovementRules for Dash {
    type Input = Orders;

    fn step(&mut self, input: &Orders, context: &mut MoveContext) {
        self.cooldown = self.cooldown.saturating_sub(1);
        if input.dash && self.cooldown == 0 {
            self.cooldown = 60;
            context.motion.launch(Vec3::X * 12.0);
            context.raise(Dashed);
        }
        context.walk();
    }
}

/// What has happened on one peer.
#[derive(Resource, Default)]
struct Tally {
    jumps: u32,
    dashes: u32,
}

fn count_jumps(inputs: Query<&CharacterInput>, mut tally: ResMut<Tally>) {
    tally.jumps += inputs.iter().filter(|input| input.jump).count() as u32;
}

fn add_rules(app: &mut App) {
    app.add_movement_rules::<Dash>()
        .init_resource::<Tally>()
        .add_systems(FixedUpdate, count_jumps)
        .add_observer(|_: On<Dashed>, mut tally: ResMut<Tally>| tally.dashes += 1);
}

/// The first client controls a character that can dash.
fn playing(link: Link) -> (Game, Entity) {
    let mut game = Game::with(link, |app, _| add_rules(app));
    let player = game.spawn_walker(Vec3::ZERO, Dash::default());
    game.possess(CLIENT, player);
    (game, player)
}
