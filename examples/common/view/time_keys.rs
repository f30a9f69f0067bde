//! The keys for pause and speed, which are the same in a match and in a recording.

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{recording::Playback, world_time::WorldTime};

use super::{super::speed::AskSpeed, KeyHelpExt};

const SPEEDS: [f32; 8] = [0.05, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0];

pub(super) fn plugin(app: &mut App) {
    app.key_help("T", "pause")
        .key_help("- =", "slower, faster")
        .add_systems(Startup, spawn_label)
        .add_systems(
            Update,
            (
                steer_playback.run_if(resource_exists::<Playback>),
                (steer_match, show_speed).run_if(not(resource_exists::<Playback>)),
            ),
        );
}

/// The speed that this frame's keys ask for after `speed`, if they ask for another.
fn next_speed(keys: &ButtonInput<KeyCode>, speed: f32) -> Option<f32> {
    let slower = SPEEDS
        .into_iter()
        .rfind(|&own| own < speed && keys.just_pressed(KeyCode::Minus));
    slower.or(SPEEDS
        .into_iter()
        .find(|&own| own > speed && keys.just_pressed(KeyCode::Equal)))
}

fn steer_match(
    mut commands: Commands,
    keys: Res<ButtonInput<KeyCode>>,
    (time, frame): (Res<WorldTime>, Res<Time<Virtual>>),
) {
    let speed = frame.relative_speed();
    let toggled = keys
        .just_pressed(KeyCode::KeyT)
        .then_some(if time.is_paused() { speed } else { 0.0 });
    if let Some(speed) = toggled.or(next_speed(&keys, speed)) {
        commands.client_trigger(AskSpeed(speed.min(4.0)));
    }
}

fn steer_playback(keys: Res<ButtonInput<KeyCode>>, mut playback: ResMut<Playback>) {
    match (keys.just_pressed(KeyCode::KeyT), playback.is_paused()) {
        (true, true) => playback.resume(),
        (true, false) => playback.pause(),
        (false, _) => {}
    }
    if let Some(speed) = next_speed(&keys, playback.speed()) {
        playback.set_speed(speed);
    }
}

#[derive(Component)]
struct SpeedLabel;

fn spawn_label(mut commands: Commands) {
    let corner = Node {
        position_type: PositionType::Absolute,
        right: px(14),
        bottom: px(10),
        ..default()
    };
    commands.spawn((
        SpeedLabel,
        corner,
        Text::default(),
        TextFont::from_font_size(22.0),
        TextShadow::default(),
    ));
}

fn show_speed(time: Res<WorldTime>, mut label: Single<&mut Text, With<SpeedLabel>>) {
    label.set_if_neq(Text(match time.speed() {
        0.0 => "paused".into(),
        1.0 => String::new(),
        speed => format!("x {speed}"),
    }));
}
