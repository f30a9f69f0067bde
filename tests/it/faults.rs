//! Stalls, drift, wrapping counters, damaged messages, limits, and everything at once.

mod chaos;
mod hostile;
mod limits;
mod time;

use bevy::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Peer};

use crate::support::{Game, Glide, Orbit, Prop};

fn problems(game: &Game, peer: Peer) -> Vec<&str> {
    game.world(peer)
        .resource::<ActorProblems>()
        .iter()
        .collect()
}

#[track_caller]
fn assert_one_problem(game: &Game, peer: Peer, naming: &str) {
    let problems = problems(game, peer);
    assert!(
        matches!(problems[..], [only] if only.contains(naming)),
        "expected one message naming `{naming}`: {problems:#?}"
    );
}

/// A plain actor that circles at 2 m/s.
fn spawn_circler(game: &mut Game) -> Entity {
    game.spawn_with(
        Prop::Marker,
        Vec3::Y * 5.0,
        (Glide(Vec3::X * 2.0), Orbit(1.0)),
    )
}

/// Asserts that for a second the peer draws a circler within two ticks or so of the server.
#[track_caller]
fn assert_keeps_up(game: &mut Game, peer: Peer, circler: Entity) {
    for _ in 0..60 {
        game.step();
        crate::support::assert_near(
            game.mesh(peer, circler).translation,
            game.position(circler),
            0.12,
        );
    }
}
