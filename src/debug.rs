//! An overlay that shows a game its own netcode.

mod gizmos;
mod graph;
mod keys;
mod outline;
mod paint;
mod panel;
mod tables;

use bevy::{gizmos::GizmoPlugin, prelude::*};

pub use keys::DebugKeys;
pub use panel::DebugPanel;

use crate::{
    ActorDiagnosticsPlugin,
    testing::{Conditioner, ConditionerPlugin},
};

/// Draws gizmos on actors, and a panel of network figures whose keys change the link.
///
/// Add it to any peer that has [`ActorPlugins`](crate::ActorPlugins). It brings
/// [`ActorDiagnosticsPlugin`] and [`ConditionerPlugin`], unless the game adds them itself, before
/// or after. Configure it with [`DebugSettings`].
#[derive(Default)]
pub struct ActorDebugPlugin;

impl Plugin for ActorDebugPlugin {
    fn build(&self, app: &mut App) {
        app.init_resource::<DebugSettings>()
            .register_type::<DebugSettings>()
            .init_resource::<Conditioner>()
            .add_systems(
                Update,
                (
                    keys::obey.run_if(resource_exists::<ButtonInput<KeyCode>>),
                    panel::open_or_close,
                    (graph::plot, tables::fill).run_if(panel::is_due),
                )
                    .chain(),
            );
    }

    // Only now is it known which plugins the game adds itself.
    fn finish(&self, app: &mut App) {
        supply(app, ConditionerPlugin);
        supply(app, ActorDiagnosticsPlugin);
        if app.is_plugin_added::<GizmoPlugin>() {
            gizmos::plugin(app);
        }
    }
}

/// A plugin that is added this late is built, but its own `finish` is never called.
fn supply<P: Plugin>(app: &mut App, plugin: P) {
    if !app.is_plugin_added::<P>() {
        app.add_plugins(plugin);
    }
}

/// What [`ActorDebugPlugin`] shows, and its keys. It can be changed at any time.
#[derive(Resource, Reflect, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::debug"]
#[reflect(Resource)]
pub struct DebugSettings {
    /// Whether the panel is open, as it is by default.
    pub panel: bool,
    /// Whether gizmos are drawn, as they are by default.
    pub gizmos: bool,
    /// The keys, which also work while the panel is closed.
    pub keys: DebugKeys,
}

impl Default for DebugSettings {
    fn default() -> Self {
        Self {
            panel: true,
            gizmos: true,
            keys: default(),
        }
    }
}
