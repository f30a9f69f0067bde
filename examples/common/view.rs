//! What every game's window has: a camera, light, a HUD, and keys that show the netcode at work.

mod camera;
mod controls;
mod figure;
mod hud;
mod inspect;
pub mod meshes;
pub mod scoreboard;
mod stage;
mod workshop;

use bevy::prelude::*;

pub use camera::{Orbit, Pointer};
pub use controls::{ReadControls, wasd};
pub use figure::player_colour;
pub use hud::KeyHelpExt;
pub use workshop::Workshop;

pub(super) fn plugin(app: &mut App) {
    app.add_plugins((
        hud::plugin,
        controls::plugin,
        camera::plugin,
        stage::plugin,
        figure::plugin,
    ));
    if *app.world().resource::<Side>() == Side::Client {
        app.add_plugins(inspect::plugin);
    }
}

/// Which peer this window shows.
#[derive(Resource, Clone, Copy, PartialEq)]
pub enum Side {
    Server,
    Client,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
        }
    }
}

/// How much drawing may cost.
#[derive(Resource, Clone, Copy, PartialEq)]
pub enum Look {
    Full,
    Cheap,
}
