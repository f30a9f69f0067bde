//! Football for cars, which boost, jump and hit a large curving ball.
//!
//! `car.rs` is movement rules, `ball.rs` has a shared force, and `referee.rs` announces goals.

mod ball;
mod bots;
mod car;
#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "demo")]
mod goal_replay;
mod pitch;
mod referee;
#[cfg(test)]
mod tests;
#[cfg(feature = "demo")]
mod view;

use std::process::ExitCode;

use bevy::prelude::*;

fn main() -> ExitCode {
    common::run::<Football>()
}

struct Football;

impl common::Game for Football {
    const NAME: &str = "football";
    const ABOUT: &str = "Cars with boost and a jump, a large curving ball and two goals";
    const CONFIG: &str = include_str!("../../assets/football.toml");

    type Scene = pitch::Pitch;

    fn rules(app: &mut App) {
        app.add_plugins((
            pitch::plugin,
            ball::plugin,
            car::plugin,
            referee::plugin,
            bots::plugin,
        ));
    }

    fn player(player: common::players::Player, pitch: &Self::Scene) -> impl Bundle + use<> {
        car::car(pitch.kick_off(player))
    }

    #[cfg(feature = "demo")]
    fn view(app: &mut App) {
        app.add_plugins((view::plugin, goal_replay::plugin));
    }
}
