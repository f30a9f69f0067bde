//! The list of keys.

use bevy::prelude::*;

use super::Side;

const BRIGHT: Color = Color::srgb(0.95, 0.96, 1.0);

pub(super) fn plugin(app: &mut App) {
    app.init_resource::<KeyHelp>().add_systems(Startup, spawn);
}

pub trait KeyHelpExt {
    /// Adds a row to the window's list of keys.
    fn key_help(&mut self, key: &'static str, action: &'static str) -> &mut Self;

    /// The same for a key that needs a player, which a recording does not have.
    fn player_help(&mut self, key: &'static str, action: &'static str) -> &mut Self;
}

impl KeyHelpExt for App {
    fn key_help(&mut self, key: &'static str, action: &'static str) -> &mut Self {
        self.world_mut()
            .resource_mut::<KeyHelp>()
            .0
            .push((key, action));
        self
    }

    fn player_help(&mut self, key: &'static str, action: &'static str) -> &mut Self {
        match self.world().resource() {
            Side::Playback => self,
            _ => self.key_help(key, action),
        }
    }
}

#[derive(Resource, Default)]
struct KeyHelp(Vec<(&'static str, &'static str)>);

fn spawn(mut commands: Commands, side: Res<Side>, help: Res<KeyHelp>) {
    let accent = match *side {
        Side::Server => Color::srgb(1.0, 0.76, 0.3),
        Side::Client | Side::Playback => Color::srgb(0.35, 0.88, 0.82),
    };
    let (keys, actions): (Vec<_>, Vec<_>) = help.0.iter().copied().unzip();
    commands.spawn((
        Node {
            position_type: PositionType::Absolute,
            left: px(10),
            bottom: px(10),
            column_gap: px(12),
            padding: UiRect::axes(px(10), px(8)),
            border_radius: BorderRadius::all(px(6)),
            ..default()
        },
        BackgroundColor(Color::srgba(0.04, 0.05, 0.1, 0.8)),
        children![
            text(keys.join("\n"), accent),
            text(actions.join("\n"), BRIGHT),
        ],
    ));
}

fn text(words: String, colour: Color) -> (Text, TextFont, TextColor) {
    (
        Text::new(words),
        TextFont::from_font_size(11.0),
        TextColor(colour),
    )
}
