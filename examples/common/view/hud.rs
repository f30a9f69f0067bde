//! The figures and the list of keys.

use std::time::Duration;

use bevy::{prelude::*, time::common_conditions::on_real_timer};
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Conditioner};

use super::Side;
use crate::common::report::{describe, kbit_per_second};

const REFRESH: Duration = Duration::from_millis(500);
const BRIGHT: Color = Color::srgb(0.95, 0.96, 1.0);
const DIM: Color = Color::srgb(0.62, 0.68, 0.8);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<KeyHelp>()
        .init_resource::<Figures>()
        .add_systems(Startup, spawn)
        .add_systems(
            Update,
            (
                read_server.run_if(resource_equals(Side::Server)),
                read_client.run_if(resource_equals(Side::Client)),
                show,
            )
                .chain()
                .run_if(on_real_timer(REFRESH)),
        );
}

pub trait KeyHelpExt {
    /// Adds a row to the window's list of keys.
    fn key_help(&mut self, key: &'static str, action: &'static str) -> &mut Self;
}

impl KeyHelpExt for App {
    fn key_help(&mut self, key: &'static str, action: &'static str) -> &mut Self {
        self.world_mut()
            .resource_mut::<KeyHelp>()
            .0
            .push((key, action));
        self
    }
}

#[derive(Resource, Default)]
struct KeyHelp(Vec<(&'static str, &'static str)>);

/// Labels and their values.
#[derive(Resource, Default)]
struct Figures(Vec<(&'static str, String)>);

#[derive(Component)]
enum Column {
    Labels,
    Values,
}

fn spawn(mut commands: Commands, side: Res<Side>, help: Res<KeyHelp>) {
    let accent = match *side {
        Side::Server => Color::srgb(1.0, 0.76, 0.3),
        Side::Client => Color::srgb(0.35, 0.88, 0.82),
    };
    let row = || Node {
        column_gap: px(12),
        ..default()
    };
    commands.spawn((
        panel(px(10), Val::Auto),
        children![
            text(side.name().to_uppercase(), 16.0, accent),
            (
                row(),
                children![
                    (Column::Labels, text("", 11.0, DIM)),
                    (Column::Values, text("", 11.0, BRIGHT)),
                ]
            ),
        ],
    ));

    let (keys, actions): (Vec<_>, Vec<_>) = help.0.iter().copied().unzip();
    commands.spawn((
        panel(Val::Auto, px(10)),
        children![(
            row(),
            children![
                text(keys.join("\n"), 11.0, accent),
                text(actions.join("\n"), 11.0, BRIGHT),
            ]
        )],
    ));
}

fn panel(top: Val, bottom: Val) -> impl Bundle {
    (
        Node {
            position_type: PositionType::Absolute,
            left: px(10),
            top,
            bottom,
            flex_direction: FlexDirection::Column,
            row_gap: px(4),
            padding: UiRect::axes(px(10), px(8)),
            border_radius: BorderRadius::all(px(6)),
            ..default()
        },
        BackgroundColor(Color::srgba(0.04, 0.05, 0.1, 0.8)),
    )
}

fn text(words: impl Into<String>, size: f32, colour: Color) -> (Text, TextFont, TextColor) {
    (
        Text::new(words),
        TextFont::from_font_size(size),
        TextColor(colour),
    )
}

fn read_server(
    mut figures: ResMut<Figures>,
    actors: Query<(), With<NetActor>>,
    clients: Query<(), With<ConnectedClient>>,
) {
    figures.0 = vec![
        ("actors", actors.count().to_string()),
        ("clients", clients.count().to_string()),
    ];
}

fn read_client(
    mut figures: ResMut<Figures>,
    state: Res<State<ClientState>>,
    stats: Res<SnapshotStats>,
    conditioner: Res<Conditioner>,
    correction: Res<Correction>,
    smoothing: Res<SmoothingSettings>,
    origin: Res<WorldOrigin>,
    time: Res<Time<Real>>,
    actors: Query<(), With<NetActor>>,
    mut last: Local<(u64, Duration)>,
) {
    let (bytes, now) = (conditioner.received().bytes, time.elapsed());
    let rate = kbit_per_second(bytes.saturating_sub(last.0), now - last.1);
    *last = (bytes, now);

    if *state.get() != ClientState::Connected {
        figures.0 = vec![("connecting", String::new())];
        return;
    }
    let smoothing = if smoothing.enabled { "on" } else { "off" };
    figures.0 = vec![
        ("actors", actors.count().to_string()),
        ("round trip", format!("{} ms", stats.round_trip.as_millis())),
        ("frame", format!("{} ms", time.delta().as_millis())),
        ("loss", format!("{:.1}%", stats.loss * 100.0)),
        ("received", format!("{rate:.0} kbit/s")),
        ("link", describe(conditioner.link)),
        ("correction", format!("{:?}", *correction)),
        ("smoothing", smoothing.into()),
        ("origin", format!("{:.0}", origin.to_shared(Vec3::ZERO))),
    ];
}

fn show(figures: Res<Figures>, mut columns: Query<(&Column, &mut Text)>) {
    for (column, mut text) in &mut columns {
        let cells = figures.0.iter().map(|(label, value)| match column {
            Column::Labels => *label,
            Column::Values => value.as_str(),
        });
        text.0 = cells.collect::<Vec<_>>().join("\n");
    }
}
