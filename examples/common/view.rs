//! What every game's window has: a camera, light, a list of keys and the debug overlay.

mod camera;
mod controls;
mod figure;
mod hud;
pub mod meshes;
pub mod scoreboard;
mod stage;
mod time_keys;
mod timeline;
mod workshop;

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

pub use camera::{Orbit, PlaceCamera, Pointer};
pub use controls::{ReadControls, wasd};
pub use figure::{Figure, player_colour};
pub use hud::KeyHelpExt;
pub use workshop::Workshop;

pub(super) fn plugin(app: &mut App) {
    let is_live = *app.world().resource::<Side>() != Side::Playback;
    app.add_plugins((
        hud::plugin,
        controls::plugin,
        camera::plugin,
        stage::plugin,
        figure::plugin,
        time_keys::plugin,
        timeline::plugin,
        ActorDebugPlugin,
    ))
    .insert_resource(DebugSettings {
        gizmos: false,
        panel: is_live,
        ..default()
    })
    .key_help("F1 F2", "debug panel, gizmos");
}

/// Which peer this window shows.
#[derive(Resource, Clone, Copy, PartialEq)]
pub enum Side {
    Server,
    Client,
    Playback,
}

impl Side {
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
            Self::Playback => "recording",
        }
    }
}

/// How much drawing may cost.
#[derive(Resource, Clone, Copy, PartialEq)]
pub enum Look {
    Full,
    Cheap,
}
