//! The worlds that are measured, and the scripts that stir them.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

const SCRIPT_SEED: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scene {
    /// A hundred large bodies, packed closely, of which one is kicked four times a second.
    Arena,
    /// Nine hundred small cubes, through which a large one ploughs.
    Cubes,
}

/// What a body is. Replicated, so that each peer can build it.
#[derive(Component, Serialize, Deserialize, Clone, Copy)]
pub enum Prop {
    Cube { side: f32, density: f32 },
    Ball { diameter: f32 },
}

/// The scene's bodies in the order spawned, on a peer that runs the script.
#[derive(Resource, Deref)]
pub struct Bodies(Vec<Entity>);

/// The script runs for as long as this resource exists.
#[derive(Resource)]
pub struct Script {
    tick: u32,
    rng: Rng,
}

impl Prop {
    pub fn body(self) -> impl Bundle {
        let (collider, density, restitution) = match self {
            Self::Cube { side, density } => {
                let half = side / 2.0;
                (Collider::cuboid(half, half, half), density, 0.0)
            }
            Self::Ball { diameter } => (Collider::ball(diameter / 2.0), 1.0, 0.6),
        };
        (
            RigidBody::Dynamic,
            collider,
            ColliderMassProperties::Density(density),
            Restitution::coefficient(restitution),
            Damping {
                linear_damping: 0.0,
                angular_damping: 0.3,
            },
            Velocity::zero(),
            Sleeping::default(),
        )
    }

    fn cube(side: f32) -> Self {
        Self::Cube { side, density: 1.0 }
    }
}

impl Scene {
    /// Spawns the floor and its walls, which every peer with physics has.
    pub fn spawn_level(self, world: &mut World) {
        const WALL_HEIGHT: f32 = 20.0;
        let width = match self {
            Self::Arena => 20.0,
            Self::Cubes => 80.0,
        };
        let mut slab = |centre: Vec3, size: Vec3| {
            let Vec3 { x, y, z } = size / 2.0;
            let at = Transform::from_translation(centre);
            world.spawn((RigidBody::Fixed, Collider::cuboid(x, y, z), at));
        };
        slab(Vec3::Y * -0.5, vec3(width, 1.0, width));
        for outwards in [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z] {
            let along = outwards.zyx().abs();
            slab(
                (outwards * (width + 1.0) + Vec3::Y * WALL_HEIGHT) / 2.0,
                outwards.abs() + along * width + Vec3::Y * WALL_HEIGHT,
            );
        }
    }

    /// Spawns the bodies, each with `marker`, and starts the script. Clients never do this.
    pub fn start(self, app: &mut App, marker: impl Bundle + Clone) {
        let world = app.world_mut();
        let bodies = self
            .props()
            .into_iter()
            .map(|(prop, at)| (prop, Transform::from_translation(at), marker.clone()))
            .map(|bundle| world.spawn(bundle).id())
            .collect();
        let script = match self {
            Self::Arena => kick_at_random.into_configs(),
            Self::Cubes => plough.into_configs(),
        };
        app.insert_resource(Bodies(bodies))
            .insert_resource(Script {
                tick: 0,
                rng: Rng::with_seed(SCRIPT_SEED),
            })
            .add_systems(
                FixedUpdate,
                (count_ticks, script)
                    .chain()
                    .before(PhysicsSet::SyncBackend)
                    .run_if(resource_exists::<Script>),
            );
    }

    fn props(self) -> Vec<(Prop, Vec3)> {
        match self {
            Self::Arena => grid(10, 1.6, 0.5)
                .enumerate()
                .map(|(index, at)| match index % 4 {
                    0 => (Prop::Ball { diameter: 1.0 }, at),
                    _ => (Prop::cube(1.0), at),
                })
                .collect(),
            Self::Cubes => {
                let large = Prop::Cube {
                    side: 1.5,
                    density: 3.0,
                };
                let small = grid(30, 1.0, 0.2).map(|at| (Prop::cube(0.4), at));
                [(large, Vec3::Y * 3.0)].into_iter().chain(small).collect()
            }
        }
    }
}

/// A square of `side` by `side` points, centred above the origin.
fn grid(side: u16, spacing: f32, height: f32) -> impl Iterator<Item = Vec3> {
    let place = move |index: u16| (f32::from(index) - f32::from(side - 1) / 2.0) * spacing;
    (0..side).flat_map(move |row| (0..side).map(move |col| vec3(place(col), height, place(row))))
}

impl Script {
    fn between(&mut self, low: f32, high: f32) -> f32 {
        low.lerp(high, self.rng.f32())
    }

    fn spin(&mut self) -> Vec3 {
        Vec3::from_array([(); 3].map(|()| self.between(-4.0, 4.0)))
    }

    fn kick(&mut self, velocity: &mut Velocity) {
        velocity.linear += vec3(
            self.between(-8.0, 8.0),
            self.between(3.0, 7.0),
            self.between(-8.0, 8.0),
        );
        velocity.angular = self.spin();
    }
}

fn count_ticks(mut script: ResMut<Script>) {
    script.tick += 1;
}

fn kick_at_random(
    bodies: Res<Bodies>,
    mut script: ResMut<Script>,
    mut velocities: Query<&mut Velocity>,
) -> Result {
    if script.tick.is_multiple_of(15) {
        let body = bodies[script.rng.usize(..bodies.len())];
        script.kick(&mut *velocities.get_mut(body)?);
    }
    Ok(())
}

fn plough(
    time: Res<Time>,
    bodies: Res<Bodies>,
    mut script: ResMut<Script>,
    mut states: Query<(&Transform, &mut Velocity)>,
) -> Result {
    let seconds = script.tick as f32 * time.delta_secs();
    let goal = 10.0 * vec3((0.6 * seconds).cos(), 0.0, (0.78 * seconds).sin());
    let (transform, mut velocity) = states.get_mut(bodies[0])?;
    let centre = transform.translation;
    let acceleration = 6.0 * (goal - centre) - 3.0 * velocity.linear;
    velocity.linear += acceleration.with_y(0.0) * time.delta_secs();

    if script.tick.is_multiple_of(30) {
        for &cube in &bodies[1..] {
            let (transform, mut velocity) = states.get_mut(cube)?;
            let away = transform.translation - centre;
            if away.length() < 4.0 {
                let upwards = Vec3::Y * script.between(4.0, 6.0);
                velocity.linear = away.normalize_or_zero() * 3.0 + upwards;
                velocity.angular = script.spin();
            }
        }
    }
    Ok(())
}
