//! The things in the arena, and the bodies that every peer builds for them.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use serde::{Deserialize, Serialize};

pub fn plugin(app: &mut App) {
    app.add_observer(add_body);
}

#[derive(Component, Serialize, Deserialize, Clone, Copy)]
pub struct Prop {
    pub shape: Shape,
    pub motion: Motion,
    /// Red, green and blue, in sRGB.
    pub colour: [u8; 3],
}

impl Prop {
    pub fn loose(shape: Shape, density: f32, colour: [u8; 3]) -> Self {
        Self {
            shape,
            motion: Motion::Loose { density },
            colour,
        }
    }
}

#[derive(Serialize, Deserialize, Clone, Copy, PartialEq)]
pub enum Shape {
    Box {
        size: Vec3,
    },
    Ball {
        radius: f32,
    },
    /// A square slab.
    Floor {
        side: f32,
    },
}

impl Shape {
    pub const FLOOR_THICKNESS: f32 = 1.0;
}

#[derive(Serialize, Deserialize, Clone, Copy)]
pub enum Motion {
    Fixed,
    /// Moved by the server, and by nothing that it hits.
    Driven,
    Loose {
        density: f32,
    },
}

fn add_body(add: On<Add, Prop>, props: Query<&Prop>, mut commands: Commands) {
    let Ok(prop) = props.get(add.entity) else {
        return;
    };
    let cuboid = |size: Vec3| Collider::cuboid(size.x / 2.0, size.y / 2.0, size.z / 2.0);
    let mut entity = commands.entity(add.entity);
    match prop.shape {
        Shape::Box { size } => entity.insert(cuboid(size)),
        Shape::Floor { side } => {
            entity.insert(cuboid(Vec3::new(side, Shape::FLOOR_THICKNESS, side)))
        }
        Shape::Ball { radius } => {
            entity.insert((Collider::ball(radius), Restitution::coefficient(0.6)))
        }
    };
    match prop.motion {
        Motion::Fixed => entity.insert(RigidBody::Fixed),
        Motion::Driven => entity.insert(RigidBody::KinematicVelocityBased),
        Motion::Loose { density } => entity
            .insert((
                RigidBody::Dynamic,
                ColliderMassProperties::Density(density),
                // Without it a ball rolls for ever, and never sleeps.
                Damping {
                    linear_damping: 0.0,
                    angular_damping: 0.8,
                },
            ))
            .insert_if_new(Velocity::zero()),
    };
}
