//! What a player does to other things: through rules, by holding and driving them, and as their owner.

mod attaching;
mod chaos;
mod holding;
mod lending;
mod rules;
mod vehicles;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{Link, Peer},
};
use serde::{Deserialize, Serialize};

use crate::support::*;

const FRIEND: Peer = Peer::Client(1);

/// Every correction that a peer has made to one of its actors, in metres.
#[derive(Resource, Default)]
struct Corrected(Vec<(Entity, f32)>);

fn log(mut corrections: MessageReader<ActorCorrected>, mut all: ResMut<Corrected>) {
    all.0
        .extend(corrections.read().map(|one| (one.entity, one.distance)));
}

/// A game that two clients have joined.
fn party(link: Link, extra: impl Fn(&mut App) + 'static) -> Game {
    let mut game = Game::with(link, move |app, _| {
        app.init_resource::<Corrected>().add_systems(Last, log);
        Game::log_ticks(app);
        extra(app);
    });
    game.join();
    game
}

impl Game {
    fn spawn_for(&mut self, peer: Peer, ground: Vec3, extra: impl Bundle) -> Entity {
        let player = self.spawn_walker(ground, extra);
        self.possess(peer, player);
        player
    }

    /// The largest correction of an actor on a peer since the last call.
    fn take_worst(&mut self, peer: Peer, actor: Entity) -> f32 {
        let copy = self.actor(peer, actor).id();
        let mut all = self.app(peer).world_mut().resource_mut::<Corrected>();
        all.0
            .extract_if(.., |one| one.0 == copy)
            .map(|one| one.1)
            .fold(0.0, f32::max)
    }
}

/// A button.
#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Use(bool);

impl ActorInput for Use {
    fn presses(&mut self) -> impl IntoIterator<Item = &mut bool> {
        [&mut self.0]
    }
}

fn press(game: &mut Game, peer: Peer, actor: Entity) {
    game.edit::<Use>(peer, actor, |button| button.0 = true);
}

/// On a server, it makes rules refuse what their owner predicted.
#[derive(Resource)]
struct Refuse;

fn is_pressed(button: &Use, context: &MoveContext) -> bool {
    button.0 && !context.world().contains_resource::<Refuse>()
}
