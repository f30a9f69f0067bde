//! A score at the top of the window, and a banner for news.

use std::time::Duration;

use bevy::prelude::*;

const BANNER_TIME: Duration = Duration::from_millis(2500);

pub fn plugin(app: &mut App) {
    app.init_resource::<Scoreboard>()
        .add_systems(Startup, spawn)
        .add_systems(Last, show);
}

#[derive(Resource, Default)]
pub struct Scoreboard {
    pub score: String,
    /// Smaller, under the score.
    pub status: String,
    banner: String,
    banner_colour: Color,
    banner_left: Duration,
}

impl Scoreboard {
    /// Shows these words for a moment, in large letters.
    pub fn proclaim(&mut self, words: impl Into<String>, colour: Color) {
        (self.banner, self.banner_colour) = (words.into(), colour);
        self.banner_left = BANNER_TIME;
    }
}

#[derive(Component)]
enum Line {
    Score,
    Status,
    Banner,
}

fn spawn(mut commands: Commands) {
    let line = |line: Line, size: f32| (line, Text::default(), TextFont::from_font_size(size));
    let column = || Node {
        flex_direction: FlexDirection::Column,
        align_items: AlignItems::Center,
        ..default()
    };
    commands.spawn((
        Node {
            position_type: PositionType::Absolute,
            top: px(10),
            width: percent(100),
            row_gap: px(40),
            ..column()
        },
        children![
            (
                Node {
                    padding: UiRect::axes(px(14), px(8)),
                    border_radius: BorderRadius::all(px(6)),
                    ..column()
                },
                BackgroundColor(Color::srgba(0.04, 0.05, 0.1, 0.8)),
                children![line(Line::Score, 20.0), line(Line::Status, 12.0)],
            ),
            (line(Line::Banner, 48.0), TextShadow::default()),
        ],
    ));
}

fn show(
    time: Res<Time<Real>>,
    mut board: ResMut<Scoreboard>,
    mut lines: Query<(&Line, &mut Text, &mut TextColor)>,
) {
    board.banner_left = board.banner_left.saturating_sub(time.delta());
    for (line, mut text, mut colour) in &mut lines {
        let words = match line {
            Line::Score => board.score.as_str(),
            Line::Status => board.status.as_str(),
            Line::Banner if board.banner_left.is_zero() => "",
            Line::Banner => {
                colour.0 = board.banner_colour;
                board.banner.as_str()
            }
        };
        if text.0 != words {
            text.0 = words.into();
        }
    }
}
