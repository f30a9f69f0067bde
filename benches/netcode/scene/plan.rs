//! What stands where in each scene, and what its script does, for any physics engine.

use bevy::prelude::*;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

const SCRIPT_SEED: u64 = 1;
const WALL_HEIGHT: f32 = 20.0;
pub const ANGULAR_DAMPING: f32 = 0.3;
pub const BALL_RESTITUTION: f32 = 0.6;

#[derive(Serialize, Deserialize, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scene {
    /// A hundred large bodies, packed closely, of which one is kicked four times a second.
    Arena,
    /// Nine hundred small cubes, through which a large one ploughs.
    Cubes,
    /// Four thousand cubes, far apart, of which two are kicked on every tick.
    Crowd,
}

/// What a body is. Replicated, so that each peer can build it.
#[derive(Component, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub enum Prop {
    Cube { side: f32, density: f32 },
    Ball { diameter: f32 },
}

impl Prop {
    pub fn cube(side: f32) -> Self {
        Self::Cube { side, density: 1.0 }
    }
}

/// A box that never moves.
#[derive(Clone, Copy)]
pub struct Slab {
    pub centre: Vec3,
    pub size: Vec3,
}

impl Scene {
    pub fn floor(self) -> Slab {
        let width = match self {
            Self::Arena => 20.0,
            Self::Cubes => 80.0,
            Self::Crowd => 400.0,
        };
        Slab {
            centre: Vec3::Y * -0.5,
            size: vec3(width, 1.0, width),
        }
    }

    /// The floor and its walls.
    pub fn level(self) -> impl Iterator<Item = Slab> {
        let width = self.floor().size.x;
        let walls = [Vec3::X, Vec3::NEG_X, Vec3::Z, Vec3::NEG_Z].map(|outwards| Slab {
            centre: (outwards * (width + 1.0) + Vec3::Y * WALL_HEIGHT) / 2.0,
            size: outwards.abs() + outwards.zyx().abs() * width + Vec3::Y * WALL_HEIGHT,
        });
        [self.floor()].into_iter().chain(walls)
    }

    /// Each body, and where it starts.
    pub fn props(self) -> Vec<(Prop, Vec3)> {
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
            Self::Crowd => grid(64, 6.0, 0.5).map(|at| (Prop::cube(1.0), at)).collect(),
        }
    }
}

/// A square of `side` by `side` points, centred above the origin.
pub fn grid(side: u16, spacing: f32, height: f32) -> impl Iterator<Item = Vec3> {
    let place = move |index: u16| (f32::from(index) - f32::from(side - 1) / 2.0) * spacing;
    (0..side).flat_map(move |row| (0..side).map(move |col| vec3(place(col), height, place(row))))
}

/// The scene's bodies in the order spawned, on a peer that runs the script.
#[derive(Resource, Deref)]
pub struct Bodies(pub Vec<Entity>);

/// What the script knows of a body. It changes only the velocities.
#[derive(Clone, Copy)]
pub struct Motion {
    pub position: Vec3,
    pub linear: Vec3,
    pub angular: Vec3,
}

/// The script runs for as long as this resource exists.
#[derive(Resource)]
pub struct Script {
    scene: Scene,
    tick: u32,
    rng: Rng,
}

impl Script {
    pub fn new(scene: Scene) -> Self {
        Self {
            scene,
            tick: 0,
            rng: Rng::with_seed(SCRIPT_SEED),
        }
    }

    /// Runs one tick of `seconds`, and returns the bodies whose motion it changes.
    pub fn advance(
        &mut self,
        seconds: f32,
        bodies: &[Entity],
        motion: impl Fn(Entity) -> Motion,
    ) -> Vec<(Entity, Motion)> {
        self.tick += 1;
        let kicks = match self.scene {
            Scene::Arena => usize::from(self.tick.is_multiple_of(15)),
            Scene::Crowd => 2,
            Scene::Cubes => return self.plough(seconds, bodies, motion),
        };
        let kick = |_| {
            let body = bodies[self.rng.usize(..bodies.len())];
            (body, self.kick(motion(body)))
        };
        (0..kicks).map(kick).collect()
    }

    fn kick(&mut self, mut body: Motion) -> Motion {
        body.linear += vec3(
            self.between(-8.0, 8.0),
            self.between(3.0, 7.0),
            self.between(-8.0, 8.0),
        );
        body.angular = self.spin();
        body
    }

    fn plough(
        &mut self,
        seconds: f32,
        bodies: &[Entity],
        motion: impl Fn(Entity) -> Motion,
    ) -> Vec<(Entity, Motion)> {
        let elapsed = self.tick as f32 * seconds;
        let goal = 10.0 * vec3((0.6 * elapsed).cos(), 0.0, (0.78 * elapsed).sin());
        let mut large = motion(bodies[0]);
        let acceleration = 6.0 * (goal - large.position) - 3.0 * large.linear;
        large.linear += acceleration.with_y(0.0) * seconds;

        let mut changed = vec![(bodies[0], large)];
        if self.tick.is_multiple_of(30) {
            for &body in &bodies[1..] {
                let mut cube = motion(body);
                let away = cube.position - large.position;
                if away.length() < 4.0 {
                    let upwards = Vec3::Y * self.between(4.0, 6.0);
                    cube.linear = away.normalize_or_zero() * 3.0 + upwards;
                    cube.angular = self.spin();
                    changed.push((body, cube));
                }
            }
        }
        changed
    }

    fn between(&mut self, low: f32, high: f32) -> f32 {
        low.lerp(high, self.rng.f32())
    }

    fn spin(&mut self) -> Vec3 {
        Vec3::from_array([(); 3].map(|()| self.between(-4.0, 4.0)))
    }
}
