//! Light and sky.

use bevy::{
    light::{CascadeShadowConfigBuilder, NotShadowCaster},
    prelude::*,
};

use super::{Look, meshes};

const HORIZON: Color = Color::srgb(0.5, 0.55, 0.78);
const DEPTHS: Color = Color::srgb(0.1, 0.12, 0.22);
const SKY_RADIUS: f32 = 500.0;

pub(super) fn plugin(app: &mut App) {
    app.insert_resource(ClearColor(DEPTHS))
        .insert_resource(GlobalAmbientLight {
            color: Color::srgb(0.75, 0.83, 1.0),
            brightness: 400.0,
            ..default()
        })
        .add_systems(Startup, spawn_lights)
        .add_systems(Startup, spawn_sky.run_if(resource_equals(Look::Full)));
}

fn spawn_lights(mut commands: Commands, look: Res<Look>) {
    commands.spawn((
        DirectionalLight {
            color: Color::srgb(1.0, 0.94, 0.84),
            illuminance: 2900.0,
            shadow_maps_enabled: *look == Look::Full,
            ..default()
        },
        CascadeShadowConfigBuilder {
            num_cascades: 1,
            maximum_distance: 55.0,
            ..default()
        }
        .build(),
        Transform::from_xyz(-5.0, 9.0, 6.0).looking_at(Vec3::ZERO, Vec3::Y),
    ));
    // From the other side, so that faces in the shade still have a shape.
    commands.spawn((
        DirectionalLight {
            color: Color::srgb(0.85, 0.9, 1.0),
            illuminance: 1300.0,
            ..default()
        },
        Transform::from_xyz(8.0, 3.5, -1.0).looking_at(Vec3::ZERO, Vec3::Y),
    ));
}

fn spawn_sky(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let dome = meshes::painted(Sphere::new(SKY_RADIUS).mesh().uv(32, 32), |point| {
        let height = (point.y / SKY_RADIUS).abs();
        HORIZON.mix(&DEPTHS, (height * 1.4).min(1.0).sqrt())
    });
    commands.spawn((
        Mesh3d(meshes.add(dome)),
        MeshMaterial3d(materials.add(StandardMaterial {
            unlit: true,
            cull_mode: None,
            ..default()
        })),
        NotShadowCaster,
    ));
}
