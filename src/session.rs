//! Hosting, joining and leaving over UDP, through renet.

mod address;
mod advance;
mod backend;
mod close;
pub(crate) mod commands;
pub(crate) mod error;
mod open;
mod own_setup;
pub(crate) mod settings;
pub(crate) mod state;
pub(crate) mod tokens;
mod watch;

use bevy::prelude::*;

use crate::core::stages::Stage;

/// Carries out what a game asks for with `host`, `join` and `leave`.
pub(crate) struct ActorSessionPlugin;

impl Plugin for ActorSessionPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<state::Session>()
            .init_resource::<settings::SessionSettings>()
            .init_resource::<address::Resolver>()
            .add_observer(watch::note_mismatch)
            .add_systems(
                Stage::FrameStart,
                advance::advance
                    .run_if(advance::has_work)
                    .ambiguous_with_all(),
            )
            .add_systems(Stage::FrameEnd, own_setup::check.ambiguous_with_all());
    }

    fn finish(&self, app: &mut App) {
        let backend = backend::Backend::of(app);
        app.insert_resource(backend);
    }
}
