//! Fields of loose cubes, and the ploughs that scatter them. Only the server knows their course.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::grab::Grabbable;
use bevy_replicon_actors::prelude::*;

use crate::{
    level::{ARMFUL, Home, Random},
    net::actor,
    prop::{Prop, Shape},
    scene::{ArenaScene, Plough},
};

const PLOUGH_DENSITY: f32 = 3.0;
/// The spring that drags a plough after its goal, per second squared, and its damping, per second.
const STIFFNESS: f32 = 6.0;
const DAMPING: f32 = 3.0;

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(ServerState::Running), build)
        .add_systems(
            FixedUpdate,
            (roam, scatter)
                .chain()
                .before(PhysicsSet::SyncBackend)
                .run_if(in_state(ServerState::Running)),
        );
}

/// A cube of a field.
#[derive(Component)]
pub struct FieldCube;

#[derive(Component)]
struct Ploughing {
    plough: Plough,
    seconds: f64,
    throw: Timer,
}

fn build(mut commands: Commands, scene: Res<ArenaScene>) {
    let cube = |side| Shape::Box {
        size: Vec3::splat(side),
    };
    for field in &scene.fields {
        let prop = Prop::loose(cube(field.size), 1.0, field.colour);
        let place = |index| (index as f32 - (field.side - 1) as f32 / 2.0) * field.spacing;
        for index in 0..field.side * field.side {
            let (x, z) = (place(index % field.side), place(index / field.side));
            let pose = Transform::from_translation(field.at + vec3(x, field.size / 2.0, z));
            commands
                .spawn((actor(prop, pose), FieldCube, Home::at(pose)))
                .insert_if(Grabbable::default(), || field.size <= ARMFUL);
        }
    }

    for plough in &scene.ploughs {
        let prop = Prop::loose(cube(plough.size), PLOUGH_DENSITY, plough.colour);
        let pose = Transform::from_translation(plough.at);
        let ploughing = Ploughing {
            plough: plough.clone(),
            seconds: 0.0,
            throw: Timer::new(plough.every, TimerMode::Repeating),
        };
        commands.spawn((actor(prop, pose), ploughing, Home::at(pose)));
    }
}

fn roam(
    time: Res<Time>,
    origin: Res<WorldOrigin>,
    mut ploughs: Query<(&mut Ploughing, &Transform, &mut Velocity)>,
) {
    for (mut ploughing, pose, mut velocity) in &mut ploughs {
        ploughing.seconds += time.delta_secs_f64();
        let Ploughing {
            plough, seconds, ..
        } = &*ploughing;
        let (x, z) = ((0.6 * seconds).cos(), (0.78 * seconds).sin());
        let goal = plough.at + plough.roam * vec3(x as f32, 0.0, z as f32);
        let here = origin.to_shared(pose.translation).as_vec3();
        let acceleration = STIFFNESS * (goal - here) - DAMPING * velocity.linear;
        velocity.linear += acceleration.with_y(0.0) * time.delta_secs();
    }
}

fn scatter(
    time: Res<Time>,
    mut random: ResMut<Random>,
    mut ploughs: Query<(&mut Ploughing, &Transform)>,
    mut cubes: Query<(&Transform, &mut Velocity), (With<FieldCube>, Without<Attachment>)>,
) {
    let mut between = |low: f32, high| low.lerp(high, random.0.f32());
    for (mut ploughing, centre) in &mut ploughs {
        if !ploughing.throw.tick(time.delta()).just_finished() {
            continue;
        }
        for (pose, mut velocity) in &mut cubes {
            let away = pose.translation - centre.translation;
            if away.length() < ploughing.plough.reach {
                velocity.linear = 3.0 * away.normalize_or_zero() + Vec3::Y * between(4.0, 6.0);
                velocity.angular = Vec3::from_array([(); 3].map(|()| between(-4.0, 4.0)));
            }
        }
    }
}
