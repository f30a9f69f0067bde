//! The keys that move a player.

use bevy::{input::InputSystems, prelude::*};
use bevy_replicon_actors::prelude::*;

use super::{KeyHelpExt, camera::Orbit};

/// Where a game writes its input: after the keys are read, and before the frame's fixed steps.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub struct ReadControls;

pub(super) fn plugin(app: &mut App) {
    app.player_help("W A S D", "move")
        .player_help("space", "jump")
        .configure_sets(PreUpdate, ReadControls.after(InputSystems))
        .add_systems(PreUpdate, walk.in_set(ReadControls));
}

/// X is to the right and Y is forwards, each from -1 to 1.
pub fn wasd(keys: &ButtonInput<KeyCode>) -> Vec2 {
    // A slow window can see a key go down and up within one frame.
    let held = |key| f32::from(keys.pressed(key) || keys.just_pressed(key));
    Vec2::new(
        held(KeyCode::KeyD) - held(KeyCode::KeyA),
        held(KeyCode::KeyW) - held(KeyCode::KeyS),
    )
}

/// Forwards is away from the camera.
fn walk(
    keys: Res<ButtonInput<KeyCode>>,
    camera: Single<&Orbit>,
    mut players: Query<
        (
            &mut CharacterInput,
            &CharacterMotion,
            Option<&mut CharacterActions>,
        ),
        With<LocallyControlled>,
    >,
) {
    let way = wasd(&keys).normalize_or_zero();
    let [up, down] = [KeyCode::Space, KeyCode::KeyC].map(|key| keys.pressed(key));
    for (mut input, motion, actions) in &mut players {
        let is_free = matches!(motion.mode, MovementMode::Swimming | MovementMode::Flying);
        let rise = f32::from(is_free && up) - f32::from(is_free && down);
        input.movement = camera.heading() * Vec3::new(way.x, rise, -way.y).normalize_or_zero();
        (input.yaw, input.pitch) = (camera.yaw, -camera.pitch);
        if let Some(mut actions) = actions {
            (actions.crouch, actions.hold_jump) = (down && !is_free, up);
        }
        input.jump |= keys.just_pressed(KeyCode::Space);
    }
}
