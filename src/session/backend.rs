//! Adds renet's plugins when a session first needs them, unless the game has.
//!
//! Adding them up front would disturb a game on another backend: renet's server plugin despawns the client of every
//! `DisconnectRequest`, even with no renet server, and so drops that client's last messages.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::error::SessionError;

/// Which of renet's plugins the app has. It exists once the app has finished building.
#[derive(Resource, Default)]
pub(super) struct Backend {
    pub has_server: bool,
    pub has_client: bool,
}

const UNFINISHED: SessionError = SessionError::Setup(
    "the app has not finished building; call `app.finish()` before `app.update()`, or use `app.run()`",
);
const NO_SERVER: SessionError = SessionError::Setup(
    "this app cannot host; turn on the `server` feature, and add `RepliconPlugins` with its `ServerPlugin`",
);
const NO_CLIENT: SessionError = SessionError::Setup(
    "this app cannot join; turn on the `client` feature, and add `RepliconPlugins` with its `ClientPlugin`",
);

impl Backend {
    #[cfg_attr(not(any(feature = "client", feature = "server")), allow(unused))]
    pub(super) fn of(app: &App) -> Self {
        Self {
            #[cfg(feature = "server")]
            has_server: app.is_plugin_added::<bevy_replicon_renet::RepliconRenetServerPlugin>(),
            #[cfg(not(feature = "server"))]
            has_server: false,
            #[cfg(feature = "client")]
            has_client: app.is_plugin_added::<bevy_replicon_renet::RepliconRenetClientPlugin>(),
            #[cfg(not(feature = "client"))]
            has_client: false,
        }
    }
}

pub(super) fn prepare_server(world: &mut World) -> Result<(), SessionError> {
    if !cfg!(feature = "server") || !world.contains_resource::<ServerMessages>() {
        return Err(NO_SERVER);
    }
    let mut backend = world.get_resource_mut::<Backend>().ok_or(UNFINISHED)?;
    if !std::mem::replace(&mut backend.has_server, true) {
        #[cfg(feature = "server")]
        add_late(world, bevy_replicon_renet::RepliconRenetServerPlugin);
    }
    Ok(())
}

pub(super) fn prepare_client(world: &mut World) -> Result<(), SessionError> {
    if !cfg!(feature = "client") || !world.contains_resource::<ClientMessages>() {
        return Err(NO_CLIENT);
    }
    let mut backend = world.get_resource_mut::<Backend>().ok_or(UNFINISHED)?;
    if !std::mem::replace(&mut backend.has_client, true) {
        #[cfg(feature = "client")]
        add_late(world, bevy_replicon_renet::RepliconRenetClientPlugin);
    }
    Ok(())
}

/// Lends the world to an empty `App`, since only that can build a plugin.
///
/// Bevy loses what is added to a running schedule. This runs in `First`, to which renet adds nothing.
fn add_late(world: &mut World, plugin: impl Plugin) {
    let mut app = App::empty();
    std::mem::swap(app.world_mut(), world);
    app.add_plugins(plugin);
    std::mem::swap(app.world_mut(), world);
}
