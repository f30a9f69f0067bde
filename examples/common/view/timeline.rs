//! A recording's timeline, which the mouse scrubs, and the keys that only a recording has.

use bevy::{prelude::*, ui::RelativeCursorPosition};
use bevy_replicon_actors::recording::Playback;

use super::{KeyHelpExt, Orbit, Side, wasd};

const PLAYED: Color = Color::srgb(0.35, 0.88, 0.82);
const MARK: Color = Color::srgb(1.0, 0.76, 0.3);
/// Metres a second.
const FLYING_SPEED: f32 = 15.0;

pub(super) fn plugin(app: &mut App) {
    if *app.world().resource::<Side>() == Side::Playback {
        app.key_help("W A S D", "free camera")
            .key_help("tab", "next player's view")
            .key_help(", .", "one tick back, on")
            .key_help("N", "next mark")
            .add_systems(Startup, spawn)
            .add_systems(Update, (scrub, jump, choose_view, show).chain());
    }
}

#[derive(Component)]
struct Bar;

#[derive(Component)]
struct Progress;

#[derive(Component)]
struct Clock;

fn share(playback: &Playback, position: std::time::Duration) -> Val {
    percent(100.0 * position.as_secs_f32() / playback.duration().as_secs_f32().max(0.001))
}

fn spawn(mut commands: Commands, playback: Res<Playback>) {
    let panel = commands
        .spawn((
            Node {
                position_type: PositionType::Absolute,
                left: px(250),
                right: px(10),
                bottom: px(10),
                flex_direction: FlexDirection::Column,
                row_gap: px(6),
                padding: UiRect::axes(px(10), px(8)),
                border_radius: BorderRadius::all(px(6)),
                ..default()
            },
            BackgroundColor(Color::srgba(0.04, 0.05, 0.1, 0.8)),
            children![(Clock, Text::default(), TextFont::from_font_size(12.0))],
        ))
        .id();
    let mut bar = commands.spawn((
        (
            Bar,
            ChildOf(panel),
            Interaction::None,
            RelativeCursorPosition::default(),
        ),
        Node {
            height: px(14),
            ..default()
        },
        BackgroundColor(Color::srgb(0.2, 0.23, 0.32)),
        children![(Progress, Node::default(), BackgroundColor(PLAYED))],
    ));
    for mark in playback.marks() {
        let line = Node {
            position_type: PositionType::Absolute,
            left: share(&playback, mark.position),
            width: px(2),
            height: percent(100),
            ..default()
        };
        bar.with_child((line, BackgroundColor(MARK)));
    }
}

fn scrub(
    bar: Single<(&Interaction, &RelativeCursorPosition), With<Bar>>,
    mut playback: ResMut<Playback>,
) {
    if let (Interaction::Pressed, Some(cursor)) = (bar.0, bar.1.normalized) {
        let position = playback
            .duration()
            .mul_f32((cursor.x + 0.5).clamp(0.0, 1.0));
        playback.seek(position);
    }
}

fn jump(keys: Res<ButtonInput<KeyCode>>, mut playback: ResMut<Playback>) {
    for (key, ticks) in [(KeyCode::Comma, -1), (KeyCode::Period, 1)] {
        if keys.just_pressed(key) {
            playback.step(ticks);
        }
    }
    if keys.just_pressed(KeyCode::KeyN) {
        let marks = playback.marks().iter().map(|mark| mark.position);
        let next = marks
            .clone()
            .find(|&mark| mark > playback.position())
            .or(marks.min());
        next.into_iter().for_each(|mark| playback.seek(mark));
    }
}

fn choose_view(
    keys: Res<ButtonInput<KeyCode>>,
    time: Res<Time<Real>>,
    mut playback: ResMut<Playback>,
    mut camera: Single<&mut Orbit>,
) {
    if keys.just_pressed(KeyCode::Tab) {
        let players = playback.players();
        let now = players
            .iter()
            .position(|&player| Some(player) == playback.watched());
        let next = players.get(now.map_or(0, |index| index + 1)).copied();
        playback.watch(next);
    }
    camera.subject = playback.watched();
    let way = wasd(&keys) * FLYING_SPEED * time.delta_secs();
    let flown = camera.heading() * vec3(way.x, 0.0, -way.y);
    camera.flown += flown;
}

fn show(
    playback: Res<Playback>,
    mut progress: Single<&mut Node, With<Progress>>,
    mut clock: Single<&mut Text, With<Clock>>,
) {
    progress.width = share(&playback, playback.position());
    let passed = playback
        .marks()
        .iter()
        .rfind(|mark| mark.position <= playback.position());
    clock.0 = format!(
        "{:.2} s of {:.1}   x {}{}   {}",
        playback.position().as_secs_f32(),
        playback.duration().as_secs_f32(),
        playback.speed(),
        if playback.is_paused() { ", paused" } else { "" },
        passed.map_or("", |mark| &mark.name),
    );
}
