//! The panel's layout.

use std::time::Duration;

use bevy::prelude::*;

use super::style::{DIM, WIDTH, row, text};
use super::{graph::GRAPHS, paint::Paint, settings::DebugSettings, tables::Table};

const BACKGROUND: Color = Color::srgba(0.04, 0.05, 0.1, 0.95);
const REFRESH: Duration = Duration::from_millis(250);

/// Marks the panel's root `Node`, which is spawned in the top right corner whenever it opens.
///
/// Observe its addition to move or scale the panel, or to give it a `UiTargetCamera`.
#[derive(Component, Debug)]
#[non_exhaustive]
pub struct DebugPanel;

pub(crate) fn open_or_close(
    mut commands: Commands,
    settings: Res<DebugSettings>,
    panels: Query<Entity, With<DebugPanel>>,
) {
    match (settings.panel, panels.iter().next()) {
        (true, None) => spawn(&mut commands),
        (false, Some(panel)) => commands.entity(panel).despawn(),
        _ => {}
    }
}

/// Limits the panel's refresh rate: text is slow to lay out, and unreadable if it changes every
/// frame.
pub(crate) fn is_due(
    mut last: Local<Duration>,
    time: Res<Time<Real>>,
    keys: Option<Res<ButtonInput<KeyCode>>>,
    opened: Query<(), Added<DebugPanel>>,
) -> bool {
    let pressed = keys.is_some_and(|keys| keys.get_just_pressed().next().is_some());
    let due = pressed || !opened.is_empty() || time.elapsed() >= *last + REFRESH;
    if due {
        *last = time.elapsed();
    }
    due
}

fn spawn(commands: &mut Commands) {
    let root = Node {
        position_type: PositionType::Absolute,
        top: px(10),
        right: px(10),
        width: px(WIDTH),
        box_sizing: BoxSizing::ContentBox,
        flex_direction: FlexDirection::Column,
        padding: UiRect::axes(px(10), px(8)),
        border_radius: BorderRadius::all(px(6)),
        ..default()
    };
    let panel = commands
        .spawn((
            DebugPanel,
            Name::new("actor debug panel"),
            root,
            BackgroundColor(BACKGROUND),
            GlobalZIndex(i32::MAX),
        ))
        .id();

    spawn_section(commands, panel, &[(Table::Title, 1.0)]);
    for graph in GRAPHS {
        graph.spawn(commands, panel);
    }
    let sections: [&[(Table, f32)]; 4] = [
        &[(Table::Network, 1.0), (Table::Simulation, 1.0)],
        &[(Table::Clients, 1.0)],
        &[(Table::Costly, 1.0), (Table::Corrected, 1.0)],
        &[(Table::LinkKeys, 2.0), (Table::OtherKeys, 3.0)],
    ];
    for tables in sections {
        spawn_section(commands, panel, tables);
    }
    spawn_legend(commands, panel);
}

/// Tables side by side, each with its share of the width.
fn spawn_section(commands: &mut Commands, panel: Entity, tables: &[(Table, f32)]) {
    let section = commands.spawn((row(12.0), ChildOf(panel))).id();
    for &(table, share) in tables {
        table.spawn(commands, section, share);
    }
}

fn spawn_legend(commands: &mut Commands, panel: Entity) {
    let legend = Node {
        flex_wrap: FlexWrap::Wrap,
        ..default()
    };
    let legend = commands.spawn((legend, ChildOf(panel))).id();
    for paint in Paint::ALL {
        let entry = Node {
            width: percent(33),
            align_items: AlignItems::Center,
            column_gap: px(4),
            ..default()
        };
        let swatch = Node {
            width: px(7),
            height: px(7),
            border_radius: BorderRadius::all(px(2)),
            ..default()
        };
        commands.spawn((
            entry,
            ChildOf(legend),
            children![
                (swatch, BackgroundColor(paint.colour())),
                text(paint.name(), DIM)
            ],
        ));
    }
}
