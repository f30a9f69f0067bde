//! How props look, and the click that kicks them.

use bevy::{platform::collections::HashMap, prelude::*};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::vehicle::WheelMesh;

use crate::{
    car::Car,
    common::{
        chassis::wheels,
        view::{KeyHelpExt, Pointer, meshes},
    },
    net::Kick,
    prop::{Motion, Prop, Shape},
};

/// Sleeping bodies fade towards this.
const SLEEP_TINT: Color = Color::srgb(0.7, 0.73, 0.82);
const TILE_METRES: f32 = 2.0;

pub fn plugin(app: &mut App) {
    app.player_help("click", "kick (pale = asleep)")
        .init_resource::<Wardrobe>()
        .add_observer(add_mesh)
        .add_systems(Update, (add_wheels, show_sleep, click_to_kick));
}

/// Props that look alike share their assets, and so are drawn together.
#[derive(Resource, Default)]
struct Wardrobe {
    meshes: Vec<(Shape, Handle<Mesh>)>,
    paints: HashMap<[u8; 3], Paint>,
}

#[derive(Component, Clone)]
struct Paint {
    awake: Handle<StandardMaterial>,
    asleep: Handle<StandardMaterial>,
}

fn add_mesh(
    add: On<Add, Prop>,
    props: Query<&Prop>,
    mut commands: Commands,
    mut wardrobe: ResMut<Wardrobe>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let Ok(prop) = props.get(add.entity) else {
        return;
    };
    let known = wardrobe
        .meshes
        .iter()
        .find(|(shape, _)| *shape == prop.shape);
    let mesh = known.map(|(_, mesh)| mesh.clone()).unwrap_or_else(|| {
        let mesh = meshes.add(mesh_of(prop.shape));
        wardrobe.meshes.push((prop.shape, mesh.clone()));
        mesh
    });
    let paint = wardrobe.paints.entry(prop.colour).or_insert_with(|| {
        let colour = Color::from(Srgba::from_u8_array_no_alpha(prop.colour));
        let mut material = |base_color, perceptual_roughness| {
            materials.add(StandardMaterial {
                base_color,
                perceptual_roughness,
                ..default()
            })
        };
        Paint {
            awake: material(colour, 0.55),
            asleep: material(colour.mix(&SLEEP_TINT, 0.48), 1.0),
        }
    });

    // The mesh is a child, so that it can be smoothed while the body is left to the physics.
    commands
        .entity(add.entity)
        .insert(Visibility::default())
        .with_child((
            SmoothedMesh,
            Mesh3d(mesh),
            MeshMaterial3d(paint.awake.clone()),
            paint.clone(),
        ));
}

fn add_wheels(
    mut commands: Commands,
    cars: Query<&Children, Added<Car>>,
    bodywork: Query<Entity, With<Paint>>,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    for chassis in cars.iter().flat_map(|parts| bodywork.iter_many(parts)) {
        let dark = MeshMaterial3d(materials.add(Color::srgb(0.07, 0.08, 0.13)));
        let tyre = Mesh3d(meshes.add(meshes::tyre(wheels().wheel_radius)));
        let mut chassis = commands.entity(chassis);
        for index in 0..wheels().wheels.len() {
            chassis.with_child((tyre.clone(), dark.clone(), WheelMesh::new(index)));
        }
        let windscreen = Mesh3d(meshes.add(meshes::bevelled_box(vec3(1.5, 0.6, 0.12))));
        let pose = Transform::from_xyz(0.0, 0.5, -0.55).with_rotation(Quat::from_rotation_x(0.5));
        chassis.with_child((windscreen, dark, pose));
    }
}

fn mesh_of(shape: Shape) -> Mesh {
    match shape {
        Shape::Box { size } => meshes::bevelled_box(size),
        Shape::Ball { radius } => meshes::banded_ball(radius),
        Shape::Floor { side } => {
            let tiles = (side / TILE_METRES).clamp(1.0, 100.0) as u32;
            meshes::chequers(side, tiles).translated_by(Vec3::Y * Shape::FLOOR_THICKNESS / 2.0)
        }
    }
}

fn show_sleep(
    actors: Query<(&Prop, &ReplicatedMovement)>,
    mut meshes: Query<(&ChildOf, &Paint, &mut MeshMaterial3d<StandardMaterial>)>,
) {
    for (child_of, paint, mut material) in &mut meshes {
        let asleep = actors.get(child_of.parent()).is_ok_and(|(prop, movement)| {
            // A welded piece is always still, relative to the whole.
            let whole = movement.frame.and_then(|whole| actors.get(whole).ok());
            whole.map_or(movement, |(_, whole)| whole).asleep
                && matches!(prop.motion, Motion::Loose { .. })
        });
        let wanted = if asleep { &paint.asleep } else { &paint.awake };
        if material.0 != *wanted {
            material.0 = wanted.clone();
        }
    }
}

/// Aims at bodies where they are drawn, which is what the player sees.
fn click_to_kick(
    mut commands: Commands,
    buttons: Res<ButtonInput<MouseButton>>,
    pointer: Pointer,
    bodies: Query<(Entity, &Collider, &DrawnPose), With<Prop>>,
) {
    if !buttons.just_pressed(MouseButton::Left) {
        return;
    }
    let Some(Ray3d { origin, direction }) = pointer.ray() else {
        return;
    };
    let direction = *direction;
    let hits = bodies.iter().filter_map(|(body, collider, drawn)| {
        collider
            .cast_ray(
                drawn.translation,
                drawn.rotation,
                origin,
                direction,
                f32::MAX,
                true,
            )
            .map(|distance| (body, distance))
    });
    if let Some((body, _)) = hits.min_by(|a, b| a.1.total_cmp(&b.1)) {
        commands.client_trigger(Kick { body, direction });
    }
}
