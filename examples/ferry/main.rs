//! Two players carry a crate between them, across the deck of a ferry that sails, turns and rolls.
//!
//! `ship.rs` is a plain actor that everything else rides. `sailor.rs` is movement rules for a
//! dynamic body, and `cargo.rs` makes and breaks the joints.

mod bots;
mod cargo;
#[path = "../common/mod.rs"]
mod common;
mod sailor;
mod ship;
#[cfg(test)]
mod tests;
#[cfg(feature = "demo")]
mod view;
mod voyage;

use std::process::ExitCode;

use bevy::prelude::*;

fn main() -> ExitCode {
    common::run::<Ferry>()
}

struct Ferry;

impl common::Game for Ferry {
    const NAME: &str = "ferry";
    const ABOUT: &str = "Two players carry a crate across a deck that sails, turns and rolls";
    const CONFIG: &str = include_str!("../../assets/ferry.toml");

    type Scene = voyage::Voyage;

    fn rules(app: &mut App) {
        app.add_plugins((
            ship::plugin,
            sailor::plugin,
            cargo::plugin,
            bots::plugin,
            bevy_replicon_actors::grab::GrabPlugin,
        ));
    }

    fn player(player: common::players::Player, _: &Self::Scene) -> impl Bundle + use<> {
        sailor::sailor(player)
    }

    #[cfg(feature = "demo")]
    fn view(app: &mut App) {
        app.add_plugins(view::plugin);
    }
}
