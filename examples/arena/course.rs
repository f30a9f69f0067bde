//! An obstacle course for characters. The benchmark runs it too, so it uses nothing else of the arena.

#[path = "course/layout.rs"]
pub mod layout;
#[path = "course/pilot.rs"]
pub mod pilot;
#[path = "course/rules.rs"]
pub mod rules;

use bevy::prelude::*;

/// Add it before the rules that call `walk`.
pub fn plugin(app: &mut App) {
    app.add_plugins((layout::plugin, rules::plugin, pilot::plugin));
}
