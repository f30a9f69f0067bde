//! A debug overlay for the netcode: gizmos on actors, and a panel of diagnostics.

pub(crate) mod gizmos;
pub(crate) mod graph;
pub(crate) mod keys;
pub(crate) mod outline;
pub(crate) mod paint;
pub(crate) mod panel;
pub(crate) mod settings;
pub(crate) mod style;
pub(crate) mod tables;

use bevy::{gizmos::GizmoPlugin, prelude::*};

use self::settings::DebugSettings;
use crate::diagnostics::figures::ActorDiagnosticsPlugin;
use crate::testing::conditioner::{Conditioner, ConditionerPlugin};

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

    // By `finish` it is known which plugins the game adds itself.
    fn finish(&self, app: &mut App) {
        supply(app, ConditionerPlugin);
        supply(app, ActorDiagnosticsPlugin);
        if app.is_plugin_added::<GizmoPlugin>() {
            gizmos::plugin(app);
        }
    }
}

/// Adds a plugin unless the game has. One added this late is built, but its `finish` is never
/// called.
fn supply<P: Plugin>(app: &mut App, plugin: P) {
    if !app.is_plugin_added::<P>() {
        app.add_plugins(plugin);
    }
}
