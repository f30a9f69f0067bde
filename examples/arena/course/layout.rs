//! The parts of the course, which starts at its zero and runs along −Z.

use std::f64::consts::TAU;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

pub const PLANET: Vec3 = vec3(0.0, 7.0, -55.0);
/// The heights of the two floors that the lift serves.
pub const LIFT_STOPS: [f32; 2] = [6.0, 10.0];
const LIFT_PERIOD_SECONDS: f64 = 10.0;

pub(super) fn plugin(app: &mut App) {
    app.replicate_and_record::<Part>("part")
        .add_observer(add_body)
        .add_systems(FixedUpdate, run_lifts.before(ActorSystems::Correct));
}

#[derive(Component, Serialize, Deserialize, Clone, Copy)]
pub struct Part {
    pub kind: Kind,
    pub size: Vec3,
}

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
pub enum Kind {
    Block,
    Water,
    Ladder,
    JumpPad,
    Lift,
    Door,
    Planet,
    /// The ball within which a planet pulls.
    GravityField,
}

/// On the server: a lift's lowest height, and how long it has run.
#[derive(Component)]
struct Shaft {
    bottom: f32,
    seconds: f64,
}

/// Spawns the course on the server.
pub fn spawn(commands: &mut Commands, start: Vec3) {
    let [low, high] = LIFT_STOPS;
    let ball = |kind, radius: f32| (kind, (PLANET - radius).into(), (PLANET + radius).into());
    let parts = [
        // The start, and a tunnel to crouch through.
        (Kind::Block, [-4.0, -4.0, -10.0], [4.0, 0.0, 4.0]),
        (Kind::Block, [-4.0, 1.3, -7.0], [4.0, 2.0, -4.0]),
        (Kind::Block, [-4.0, 0.0, -7.0], [-3.0, 1.3, -4.0]),
        (Kind::Block, [3.0, 0.0, -7.0], [4.0, 1.3, -4.0]),
        // The pool.
        (Kind::Block, [-3.5, -4.0, -18.0], [3.5, -3.0, -10.0]),
        (Kind::Block, [-4.0, -4.0, -18.0], [-3.5, 0.0, -10.0]),
        (Kind::Block, [3.5, -4.0, -18.0], [4.0, 0.0, -10.0]),
        (Kind::Water, [-3.5, -3.0, -18.0], [3.5, -0.3, -10.0]),
        // A tower to climb and roll on, and the next one to be thrown on to.
        (Kind::Ladder, [-0.6, -3.0, -18.0], [0.6, 3.0, -17.8]),
        (Kind::Block, [-4.0, -4.0, -28.0], [4.0, 3.0, -18.0]),
        (Kind::JumpPad, [-1.2, 3.0, -26.6], [1.2, 3.15, -25.2]),
        (Kind::Block, [-4.0, -4.0, -36.0], [4.0, low, -28.0]),
        (Kind::Lift, [-1.5, low - 0.3, -38.98], [1.5, low, -36.02]),
        // The top deck, and its revolving door.
        (Kind::Block, [-4.0, high - 0.5, -49.0], [4.0, high, -39.0]),
        (Kind::Block, [-4.0, high, -43.7], [-2.1, high + 2.3, -43.3]),
        (Kind::Block, [2.1, high, -43.7], [4.0, high + 2.3, -43.3]),
        (
            Kind::Door,
            [-2.0, high + 0.1, -43.6],
            [2.0, high + 2.3, -43.4],
        ),
        ball(Kind::Planet, 4.0),
        ball(Kind::GravityField, 7.0),
    ];
    for (kind, from, to) in parts {
        let [from, to] = [from, to].map(Vec3::from_array);
        let (centre, size) = (start + from.midpoint(to), to - from);
        let (bottom, seconds) = (centre.y, 0.0);
        commands
            .spawn((
                NetActor::default(),
                Part { kind, size },
                Transform::from_translation(centre),
            ))
            .insert_if((Shaft { bottom, seconds }, Velocity::zero()), || {
                kind == Kind::Lift
            });
    }
}

fn add_body(add: On<Add, Part>, parts: Query<&Part>, mut commands: Commands) {
    let Ok(part) = parts.get(add.entity) else {
        return;
    };
    let Vec3 { x, y, z } = part.size / 2.0;
    let mut entity = commands.entity(add.entity);
    entity.insert((RigidBody::Fixed, Collider::cuboid(x, y, z)));
    match part.kind {
        Kind::Block => &mut entity,
        Kind::Water => entity.insert(Water::default()),
        Kind::Ladder => entity.insert(Ladder::default()),
        Kind::JumpPad => entity.insert(Sensor),
        Kind::Lift => entity.insert(RigidBody::KinematicVelocityBased),
        Kind::Door => entity.insert((
            RigidBody::Dynamic,
            LockedAxes::all() - LockedAxes::ROTATION_LOCKED_Y,
            ColliderMassProperties::Mass(20.0),
            Damping {
                linear_damping: 0.0,
                angular_damping: 2.0,
            },
        )),
        Kind::Planet => entity.insert(Collider::ball(x)),
        Kind::GravityField => entity.insert((Collider::ball(x), Sensor)),
    };
}

fn run_lifts(time: Res<Time>, mut lifts: Query<(&mut Shaft, &Transform, &mut Velocity)>) {
    for (mut shaft, pose, mut velocity) in &mut lifts {
        shaft.seconds += time.delta_secs_f64();
        let share = lift_share(shaft.seconds / LIFT_PERIOD_SECONDS);
        let height = shaft.bottom + (LIFT_STOPS[1] - LIFT_STOPS[0]) * share;
        velocity.linear.y = (height - pose.translation.y) / time.delta_secs();
    }
}

/// How far up a lift is after so many round trips, from 0 to 1.
pub fn lift_share(trips: f64) -> f32 {
    // Cutting off the wave's crests leaves time to step on and off.
    let share = (0.5 - 0.65 * (TAU * trips).cos()).clamp(0.0, 1.0) as f32;
    share * share * (3.0 - 2.0 * share)
}
