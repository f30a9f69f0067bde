//! A physics playground: the server simulates it, and clients watch and kick things.
//!
//! `net.rs` holds its networking, and `contraptions.rs` its attachments, joints and welds. The rest
//! is what an offline game would have too.

#[path = "../common/mod.rs"]
mod common;
mod contraptions;
mod level;
mod net;
#[cfg(feature = "demo")]
mod origin;
mod prop;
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
    const ABOUT: &str = "Rigid bodies on a server, replicated to its clients over UDP";
    const CONFIG: &str = include_str!("../../assets/arena.toml");

    type Scene = scene::ArenaScene;

    fn rules(app: &mut App) {
        app.add_plugins((
            net::plugin,
            prop::plugin,
            level::plugin,
            contraptions::plugin,
        ));
    }

    #[cfg(feature = "demo")]
    fn view(app: &mut App) {
        app.add_plugins((view::plugin, origin::plugin));
    }
}
