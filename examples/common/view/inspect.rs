//! The client's keys for seeing what the network does, and what hides it.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::{prelude::*, testing::Conditioner};

use super::KeyHelpExt;
use crate::common::config::LinkPreset;

const GHOST: Color = Color::srgba(1.0, 1.0, 1.0, 0.8);

pub(super) fn plugin(app: &mut App) {
    app.key_help("1 2 3", "link: perfect/typical/bad")
        .key_help("C", "next correction")
        .key_help("M", "smoothing on/off")
        .key_help("G", "ghosts: last received pose")
        .init_resource::<Ghosts>()
        .add_systems(
            Update,
            (read_keys, draw_ghosts.run_if(resource_equals(Ghosts(true)))),
        );
}

#[derive(Resource, Default, PartialEq)]
struct Ghosts(bool);

fn read_keys(
    keys: Res<ButtonInput<KeyCode>>,
    mut conditioner: ResMut<Conditioner>,
    mut correction: ResMut<Correction>,
    mut smoothing: ResMut<SmoothingSettings>,
    mut ghosts: ResMut<Ghosts>,
) {
    for key in keys.get_just_pressed() {
        match key {
            KeyCode::Digit1 => conditioner.link = LinkPreset::Perfect.link(),
            KeyCode::Digit2 => conditioner.link = LinkPreset::Typical.link(),
            KeyCode::Digit3 => conditioner.link = LinkPreset::Bad.link(),
            KeyCode::KeyC => {
                *correction = match *correction {
                    Correction::Predict => Correction::Interpolate,
                    Correction::Interpolate => Correction::Steer,
                    _ => Correction::Predict,
                }
            }
            KeyCode::KeyM => smoothing.enabled ^= true,
            KeyCode::KeyG => ghosts.0 ^= true,
            _ => {}
        }
    }
}

fn draw_ghosts(mut gizmos: Gizmos, actors: Query<(&ReplicatedMovement, &RigidBody, &Collider)>) {
    for (received, body, collider) in &actors {
        if *body == RigidBody::Fixed || received.frame.is_some() {
            continue;
        }
        let pose = Transform::from_translation(received.location).with_rotation(received.rotation);
        if let Some(ball) = collider.as_ball() {
            gizmos.sphere(pose.to_isometry(), ball.radius(), GHOST);
        } else if let Some(cuboid) = collider.as_cuboid() {
            gizmos.cube(pose.with_scale(2.0 * cuboid.half_extents()), GHOST);
        } else {
            gizmos.axes(pose, 1.0);
        }
    }
}
