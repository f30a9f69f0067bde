//! The keys that move a player.

use bevy::{input::InputSystems, prelude::*};
use bevy_replicon_actors::prelude::*;

use super::{KeyHelpExt, camera::Orbit};

/// Where a game writes its input: after the keys are read, and before the frame's fixed steps.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub struct ReadControls;

pub(super) fn plugin(app: &mut App) {
    app.key_help("W A S D", "move")
        .key_help("space", "jump")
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
    mut inputs: Query<&mut CharacterInput, With<LocallyControlled>>,
) {
    let way = wasd(&keys).normalize_or_zero();
    for mut input in &mut inputs {
        input.movement = Quat::from_rotation_y(camera.yaw) * Vec3::new(way.x, 0.0, -way.y);
        (input.yaw, input.pitch) = (camera.yaw, -camera.pitch);
        input.jump |= keys.just_pressed(KeyCode::Space);
    }
}
