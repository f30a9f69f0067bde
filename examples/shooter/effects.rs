//! Tracers, fireballs and smoke, which are this peer's alone.

use bevy::{light::NotShadowCaster, prelude::*};
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::{InstantReplay, ReplayedEvent};

use crate::{
    blast::{self, Blast},
    rifle::Tracer,
    rocket::Rocket,
};

pub fn plugin(app: &mut App) {
    app.init_resource::<Shapes>()
        .add_plugins((effect(show_tracer), effect(show_blast)))
        .add_observer(light_rocket)
        // Before anything new is shown, so that even a slow window draws each effect once.
        .add_systems(PreUpdate, fade)
        .add_systems(Update, leave_smoke);
}

/// Shows an event as it happens, unless a kill cam hides the present, and again when one comes to it.
fn effect<E: Event>(show: fn(&E, &mut Commands, &Shapes)) -> impl Plugin {
    move |app: &mut App| {
        app.add_observer(
            move |event: On<E>,
                  mut commands: Commands,
                  shapes: Res<Shapes>,
                  replay: Option<Res<InstantReplay>>| {
                if !replay.is_some_and(|replay| replay.is_playing()) {
                    show(&event, &mut commands, &shapes);
                }
            },
        )
        .add_observer(
            move |past: On<ReplayedEvent<E>>, mut commands: Commands, shapes: Res<Shapes>| {
                show(&past.event().event, &mut commands, &shapes);
            },
        );
    }
}

/// Each is a metre across.
#[derive(Resource)]
struct Shapes {
    ball: Handle<Mesh>,
    bar: Handle<Mesh>,
}

impl FromWorld for Shapes {
    fn from_world(world: &mut World) -> Self {
        Self {
            ball: world.add_asset(Sphere::new(0.5).mesh().uv(20, 14)),
            bar: world.add_asset(Cuboid::from_length(1.0)),
        }
    }
}

#[derive(Component)]
struct Fading {
    opacity_per_second: f32,
}

/// Where a rocket's smoke has reached.
#[derive(Component)]
struct Smoking(Option<Vec3>);

fn show(
    commands: &mut Commands,
    mesh: &Handle<Mesh>,
    pose: Transform,
    colour: Color,
    seconds: f32,
) {
    let mesh = Mesh3d(mesh.clone());
    commands.queue(move |world: &mut World| {
        let material = MeshMaterial3d::<StandardMaterial>(world.add_asset(StandardMaterial {
            unlit: true,
            ..colour.into()
        }));
        let opacity_per_second = colour.alpha() / seconds;
        world.spawn((
            mesh,
            material,
            pose,
            NotShadowCaster,
            Fading { opacity_per_second },
        ));
    });
}

fn line(from: Vec3, to: Vec3, width: f32) -> Transform {
    Transform::from_translation(from.midpoint(to))
        .looking_at(to, Vec3::Y)
        .with_scale(vec3(width, width, from.distance(to)))
}

fn show_tracer(tracer: &Tracer, commands: &mut Commands, shapes: &Shapes) {
    let colour = Color::srgba(0.5, 1.0, 1.0, 0.9);
    show(
        commands,
        &shapes.bar,
        line(tracer.from, tracer.to, 0.05),
        colour,
        0.4,
    );
}

fn show_blast(blast: &Blast, commands: &mut Commands, shapes: &Shapes) {
    for (share, colour, seconds) in [
        (0.5, Color::srgba(1.0, 0.95, 0.6, 0.99), 0.45),
        (1.0, Color::srgba(1.0, 0.45, 0.1, 0.6), 0.6),
    ] {
        let pose =
            Transform::from_translation(blast.at).with_scale(Vec3::splat(blast::RADIUS * share));
        show(commands, &shapes.ball, pose, colour, seconds);
    }
}

/// An interpolated rocket arrives some time before it is drawn.
fn light_rocket(
    appeared: On<ActorAppeared>,
    mut commands: Commands,
    rockets: Query<(), With<Rocket>>,
) {
    if rockets.contains(appeared.entity) {
        commands.entity(appeared.entity).try_insert(Smoking(None));
    }
}

fn leave_smoke(
    mut commands: Commands,
    mut rockets: Query<(&DrawnPose, &mut Smoking)>,
    shapes: Res<Shapes>,
) {
    for (pose, mut smoking) in &mut rockets {
        if let Some(from) = smoking
            .0
            .replace(pose.translation)
            .filter(|&from| from != pose.translation)
        {
            let colour = Color::srgba(0.95, 0.92, 0.88, 0.6);
            show(
                &mut commands,
                &shapes.bar,
                line(from, pose.translation, 0.14),
                colour,
                0.8,
            );
        }
    }
}

fn fade(
    mut commands: Commands,
    effects: Query<(Entity, &Fading, &MeshMaterial3d<StandardMaterial>)>,
    mut materials: ResMut<Assets<StandardMaterial>>,
    time: Res<Time>,
) {
    for (effect, fading, material) in &effects {
        let Some(mut material) = materials.get_mut(material) else {
            continue;
        };
        let opacity = material.base_color.alpha() - fading.opacity_per_second * time.delta_secs();
        material.base_color.set_alpha(opacity);
        if opacity <= 0.0 {
            commands.entity(effect).despawn();
        }
    }
}
