//! The scenes on Avian. Its friction, and how it combines two materials, default to Rapier's.

use avian3d::prelude::*;
use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::scene::{ANGULAR_DAMPING, BALL_RESTITUTION, Bodies, Motion, Prop, Scene, Script};

/// A body's place in [`Bodies`], by which the client's copy is found.
#[derive(Component, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub struct Index(pub usize);

impl Prop {
    pub fn body(self) -> impl Bundle {
        let (collider, density, restitution) = match self {
            Self::Cube { side, density } => (Collider::cuboid(side, side, side), density, 0.0),
            Self::Ball { diameter } => (Collider::sphere(diameter / 2.0), 1.0, BALL_RESTITUTION),
        };
        (
            RigidBody::Dynamic,
            collider,
            ColliderDensity(density),
            Restitution::new(restitution),
            AngularDamping(ANGULAR_DAMPING),
        )
    }
}

pub fn standing_at(at: Vec3) -> impl Bundle {
    (
        Transform::from_translation(at),
        Position(at),
        Rotation::IDENTITY,
    )
}

pub fn spawn_level(world: &mut World, scene: Scene) {
    for slab in scene.level() {
        let Vec3 { x, y, z } = slab.size;
        world.spawn((
            RigidBody::Static,
            Collider::cuboid(x, y, z),
            standing_at(slab.centre),
        ));
    }
}

/// Where a client draws each of the `count` bodies, by [`Index`].
pub fn drawn(client: &mut World, count: usize) -> Vec<GlobalTransform> {
    let mut copies = client.query::<(&Index, &GlobalTransform)>();
    let mut drawn: Vec<_> = copies.iter(client).collect();
    assert_eq!(
        drawn.len(),
        count,
        "every body should arrive during the warm-up"
    );
    drawn.sort_by_key(|(index, _)| index.0);
    drawn.into_iter().map(|(_, &pose)| pose).collect()
}

/// Spawns the bodies, each with a `marker`, and starts the script.
pub fn start<B: Bundle>(app: &mut App, scene: Scene, marker: impl Fn() -> B) {
    let world = app.world_mut();
    let spawn = |(index, (prop, at)): (usize, (Prop, Vec3))| {
        let mut body = world.spawn((Index(index), prop, prop.body(), standing_at(at)));
        body.insert(marker()).id()
    };
    let bodies = scene.props().into_iter().enumerate().map(spawn).collect();
    world.flush();
    app.insert_resource(Bodies(bodies))
        .insert_resource(Script::new(scene))
        .add_systems(FixedUpdate, run_script);
}

fn run_script(
    time: Res<Time>,
    bodies: Res<Bodies>,
    mut script: ResMut<Script>,
    mut states: Query<(&Position, &mut LinearVelocity, &mut AngularVelocity)>,
) -> Result {
    let motion = |body| {
        let (position, linear, angular) = states.get(body).unwrap();
        Motion {
            position: position.0,
            linear: linear.0,
            angular: angular.0,
        }
    };
    for (body, motion) in script.advance(time.delta_secs(), &bodies, motion) {
        let (_, mut linear, mut angular) = states.get_mut(body)?;
        (linear.0, angular.0) = (motion.linear, motion.angular);
    }
    Ok(())
}
