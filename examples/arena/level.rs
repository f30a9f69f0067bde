//! The server builds the scene and keeps it lively. Clients know nothing of this script.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::grab::Grabbable;
use bevy_replicon_actors::prelude::*;

use crate::{
    car::{self, Car},
    contraptions::mount_turret,
    course,
    net::actor,
    prop::{Motion, Prop, Shape},
    scene::{ArenaScene, Launcher, Lift, Stack},
};

const FLOOR_COLOUR: [u8; 3] = [62, 82, 132];
const WALL_COLOUR: [u8; 3] = [150, 163, 196];
const WALL_HEIGHT: f32 = 0.9;
const WALL_THICKNESS: f32 = 0.5;
/// Heavy enough to topple a stack.
const SHOT_DENSITY: f32 = 7.0;
/// The widest thing that a player can pick up, in metres.
pub const ARMFUL: f32 = 1.4;
/// A body below this height has fallen off.
const ABYSS: f32 = -8.0;

pub fn plugin(app: &mut App) {
    app.add_systems(OnEnter(ServerState::Running), (build_floor, build_scene))
        .add_systems(
            FixedUpdate,
            (launch, expire, send_home, run_lifts)
                .chain()
                .before(PhysicsSet::SyncBackend)
                .run_if(in_state(ServerState::Running)),
        );
}

#[derive(Resource)]
pub struct Random(pub fastrand::Rng);

#[derive(Component)]
struct Cannon {
    launcher: Launcher,
    reload: Timer,
}

#[derive(Component)]
struct Lifetime(Timer);

/// Where a body returns to when it falls off, or when its stack is rebuilt.
#[derive(Component)]
pub struct Home {
    pose: Transform,
    rebuild: Option<Timer>,
}

impl Home {
    pub fn at(pose: Transform) -> Self {
        Self {
            pose,
            rebuild: None,
        }
    }
}

/// A lift's lowest height, and how long it has run.
#[derive(Component)]
struct Shaft {
    bottom: f32,
    seconds: f64,
}

fn build_floor(mut commands: Commands, scene: Res<ArenaScene>) {
    let fixed = |shape, colour| Prop {
        shape,
        motion: Motion::Fixed,
        colour,
    };
    let side = scene.floor;
    commands.spawn(actor(
        fixed(Shape::Floor { side }, FLOOR_COLOUR),
        Transform::from_xyz(0.0, -Shape::FLOOR_THICKNESS / 2.0, 0.0),
    ));

    let height = WALL_HEIGHT + Shape::FLOOR_THICKNESS;
    for out in [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z] {
        let along = out.zyx();
        let size = out.abs() * WALL_THICKNESS + along.abs() * (side + WALL_THICKNESS);
        // Each wall fills one corner.
        let centre =
            out * (side + WALL_THICKNESS) / 2.0 + out.cross(Vec3::Y) * WALL_THICKNESS / 2.0;
        let size = size.with_y(height);
        commands.spawn(actor(
            fixed(Shape::Box { size }, WALL_COLOUR),
            Transform::from_translation(centre.with_y(WALL_HEIGHT - height / 2.0)),
        ));
    }
}

fn build_scene(mut commands: Commands, scene: Res<ArenaScene>) {
    commands.insert_resource(Random(fastrand::Rng::with_seed(scene.seed)));

    for block in &scene.blocks {
        let moves = block.spin != 0.0 || block.lift.is_some();
        let prop = Prop {
            shape: Shape::Box { size: block.size },
            motion: if moves { Motion::Driven } else { Motion::Fixed },
            colour: block.colour,
        };
        let rotation = Quat::from_rotation_y(block.turn) * Quat::from_rotation_z(block.tilt);
        let pose = Transform::from_translation(block.at).with_rotation(rotation);
        let entity = commands
            .spawn(actor(prop, pose))
            .insert_if(Velocity::angular(Vec3::Y * block.spin), || moves)
            .id();
        if let Some(lift) = block.lift {
            let (bottom, seconds) = (block.at.y, 0.0);
            commands
                .entity(entity)
                .insert((lift, Shaft { bottom, seconds }));
        }
        if let Some(at) = block.turret {
            mount_turret(&mut commands, entity, at);
        }
    }

    for stack in &scene.stacks {
        let size = Vec3::splat(stack.size);
        let prop = Prop::loose(Shape::Box { size }, 1.0, stack.colour);
        for pose in crate_poses(stack) {
            let rebuild = Some(Timer::new(stack.rebuild_every, TimerMode::Repeating));
            commands
                .spawn((actor(prop, pose), Home { pose, rebuild }))
                .insert_if(Grabbable::default(), || stack.size <= ARMFUL);
        }
    }

    for ball in &scene.balls {
        let radius = ball.radius;
        let prop = Prop::loose(Shape::Ball { radius }, 1.0, ball.colour);
        let pose = Transform::from_translation(ball.at);
        commands
            .spawn((actor(prop, pose), Home::at(pose)))
            .insert_if(Grabbable::default(), || 2.0 * radius <= ARMFUL);
    }

    for parked in &scene.cars {
        let prop = Prop::loose(
            Shape::Box { size: car::CHASSIS },
            car::DENSITY,
            parked.colour,
        );
        let pose = Transform::from_translation(parked.at)
            .with_rotation(Quat::from_rotation_y(parked.turn));
        commands.spawn((actor(prop, pose), Car::default(), Home::at(pose)));
    }

    for place in &scene.courses {
        course::layout::spawn(&mut commands, place.at);
    }

    for launcher in &scene.launchers {
        commands.spawn(Cannon {
            launcher: launcher.clone(),
            reload: Timer::new(launcher.every, TimerMode::Repeating),
        });
    }
}

/// Centred rows, from the bottom up, with a little air between neighbours.
fn crate_poses(stack: &Stack) -> impl Iterator<Item = Transform> {
    let rotation = Quat::from_rotation_y(stack.turn);
    stack
        .rows
        .iter()
        .enumerate()
        .flat_map(move |(row, &count)| {
            (0..count).map(move |column| {
                let across = 1.06 * (column as f32 - (count - 1) as f32 / 2.0);
                let offset = Vec3::new(across, row as f32 + 0.5, 0.0) * stack.size;
                Transform::from_translation(stack.at + rotation * offset).with_rotation(rotation)
            })
        })
}

fn launch(
    mut commands: Commands,
    time: Res<Time>,
    physics: Single<&RapierConfiguration>,
    mut random: ResMut<Random>,
    mut cannons: Query<&mut Cannon>,
) {
    for mut cannon in &mut cannons {
        if !cannon.reload.tick(time.delta()).just_finished() {
            continue;
        }
        let launcher = &cannon.launcher;
        let mut stray = || launcher.scatter * (2.0 * random.0.f32() - 1.0);
        let target = launcher.target + Vec3::new(stray(), 0.0, stray());
        let flight = launcher.flight.as_secs_f32();
        let velocity = (target - launcher.at) / flight - physics.gravity * flight / 2.0;

        let radius = launcher.radius;
        commands
            .spawn((
                actor(
                    Prop::loose(Shape::Ball { radius }, SHOT_DENSITY, launcher.colour),
                    Transform::from_translation(launcher.at),
                ),
                Velocity::linear(velocity),
                Lifetime(Timer::new(launcher.lifetime, TimerMode::Once)),
            ))
            .insert_if(Grabbable::default(), || 2.0 * radius <= ARMFUL);
    }
}

fn run_lifts(time: Res<Time>, mut lifts: Query<(&Lift, &mut Shaft, &Transform, &mut Velocity)>) {
    for (lift, mut shaft, pose, mut velocity) in &mut lifts {
        shaft.seconds += time.delta_secs_f64();
        let share = course::layout::lift_share(shaft.seconds / lift.every.as_secs_f64());
        let height = shaft.bottom + lift.rise * share;
        velocity.linear.y = (height - pose.translation.y) / time.delta_secs();
    }
}

fn expire(
    mut commands: Commands,
    time: Res<Time>,
    mut shots: Query<(Entity, &Transform, &mut Lifetime), Without<Attachment>>,
) {
    for (shot, pose, mut lifetime) in &mut shots {
        if lifetime.0.tick(time.delta()).is_finished() || pose.translation.y < ABYSS {
            commands.entity(shot).despawn();
        }
    }
}

fn send_home(
    mut commands: Commands,
    time: Res<Time>,
    mut bodies: Query<(Entity, &Transform, Option<&mut Velocity>, &mut Home), Without<Attachment>>,
) {
    for (body, pose, velocity, mut home) in &mut bodies {
        let due = home
            .rebuild
            .as_mut()
            .is_some_and(|timer| timer.tick(time.delta()).just_finished());
        // A crate that has stayed put is left asleep.
        let displaced = pose.translation.distance(home.pose.translation) > 0.03;
        if (due && displaced) || pose.translation.y < ABYSS {
            if let Some(mut velocity) = velocity {
                *velocity = Velocity::zero();
            }
            // Clients show a teleport as a jump, where a plain move would glide.
            commands
                .entity(body)
                .teleport(home.pose.translation, home.pose.rotation);
        }
    }
}
