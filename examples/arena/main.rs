//! A physics playground for several players, who run, throw, drive and kick things.
//!
//! `net.rs` replicates its props, and `contraptions.rs` has its attachments, joints and welds.
//! `runner.rs` and `car.rs` are movement rules, and `driver.rs` hands control between the two.
//! `course/` has water, a ladder, root motion, a jump pad and a planet.

mod bots;
mod car;

#[path = "../common/mod.rs"]
mod common;
mod contraptions;
mod course;
#[cfg(feature = "demo")]
mod course_view;
mod cubes;
mod driver;
#[cfg(feature = "demo")]
mod keys;
mod level;
mod net;
#[cfg(feature = "demo")]
mod origin;
mod prop;
mod runner;
mod scene;
#[cfg(test)]
mod tests;
#[cfg(feature = "demo")]
mod view;

use std::process::ExitCode;

use bevy::prelude::*;

fn main() -> ExitCode {
    common::run::<Arena>()
}

struct Arena;

impl common::Game for Arena {
    const NAME: &str = "arena";
    const ABOUT: &str =
        "Bodies, characters and a car on a server, replicated to its clients over UDP";
    const CONFIG: &str = include_str!("../../assets/arena.toml");

    type Scene = scene::ArenaScene;

    fn rules(app: &mut App) {
        app.add_plugins((
            net::plugin,
            prop::plugin,
            level::plugin,
            contraptions::plugin,
            cubes::plugin,
            course::plugin,
            runner::plugin,
            car::plugin,
            bevy_replicon_actors::grab::GrabPlugin,
            bots::plugin,
        ));
    }

    fn player(player: common::players::Player, scene: &Self::Scene) -> impl Bundle + use<> {
        runner::runner(player, scene)
    }

    #[cfg(feature = "demo")]
    fn view(app: &mut App) {
        app.add_plugins((
            keys::plugin,
            view::plugin,
            course_view::plugin,
            origin::plugin,
        ));
    }
}
