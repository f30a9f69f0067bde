//! How a player's character looks: a capsule with a visor, which leans into its acceleration.

use bevy::prelude::*;
use bevy_replicon_actors::prelude::*;

use super::meshes;
use crate::common::players::Player;

/// Radians, at full acceleration.
const LEAN: f32 = 0.2;
const LEAN_PER_SECOND: f32 = 10.0;

pub(super) fn plugin(app: &mut App) {
    app.add_systems(Update, (dress, lean));
}

/// The same on every peer, and far in hue from that of the next number.
pub fn player_colour(player: Player) -> Color {
    Color::hsl((20.0 + 137.5 * f32::from(player.0)) % 360.0, 0.9, 0.58)
}

/// The body of this character, below its smoothed mesh.
#[derive(Component)]
pub struct Figure(pub Entity);

fn dress(
    mut commands: Commands,
    characters: Query<(Entity, &Character, &Player), Added<Character>>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    for (actor, character, &player) in &characters {
        let (radius, height) = (character.radius, character.height);
        let body = (
            Figure(actor),
            Mesh3d(meshes.add(Capsule3d::new(radius, height - 2.0 * radius))),
            MeshMaterial3d(materials.add(player_colour(player))),
        );
        let mut part = |size: Vec3, at: Vec3, colour: Color| {
            (
                Mesh3d(meshes.add(meshes::bevelled_box(size * radius))),
                MeshMaterial3d(materials.add(colour)),
                Transform::from_translation(at),
            )
        };
        let eyes = vec3(0.0, height / 2.0 - radius, -0.7 * radius);
        let visor = part(vec3(1.4, 0.55, 0.8), eyes, Color::srgb(0.05, 0.07, 0.14));
        let pack = part(vec3(1.2, 1.4, 0.6), Vec3::Z * radius, Color::WHITE);
        commands
            .entity(actor)
            .insert(Visibility::default())
            .with_child((
                SmoothedMesh,
                Visibility::default(),
                children![(body, children![visor, pack])],
            ));
    }
}

/// Every peer knows each character's acceleration and height, so this needs no messages of its own.
fn lean(
    time: Res<Time>,
    characters: Query<(&Character, &DrawnValue<CharacterMotion>, &DrawnPose)>,
    mut figures: Query<(&Figure, &mut Transform)>,
) {
    for (figure, mut pose) in &mut figures {
        let Ok((character, motion, drawn)) = characters.get(figure.0) else {
            continue;
        };
        pose.scale.y = motion.height(character) / character.height;
        let push = drawn.rotation.inverse() * motion.acceleration / character.acceleration.max(1.0);
        let wanted = Quat::from_scaled_axis(Vec3::Y.cross(push) * LEAN);
        pose.rotation
            .smooth_nudge(&wanted, LEAN_PER_SECOND, time.delta_secs());
    }
}
