//! The game's own code, which is the same on every peer.

use bevy::ecs::entity_disabling::Disabled;
use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

/// What an actor is. Each peer builds the body and the mesh from it. All are 1 m across.
#[derive(Component, Serialize, Deserialize, Clone, Copy, Debug, PartialEq)]
pub enum Prop {
    /// A dynamic cube with `Velocity` and `Sleeping`.
    Crate,
    /// A dynamic ball with neither, as in the shortest game.
    Ball,
    /// A dynamic ball with no weight and no drag, which keeps its velocity.
    Balloon,
    /// A kinematic cube, moved by its `Transform`.
    Paddle,
    /// No body at all.
    Marker,
}

/// Moves an entity's `Transform` at this velocity, on each fixed step of the peer that has it.
#[derive(Component, Clone, Copy)]
pub struct Glide(pub Vec3);

/// Turns an entity's [`Glide`] about the vertical, in radians a second.
#[derive(Component, Clone, Copy)]
pub struct Orbit(pub f32);

/// Every pose that a prop has had on this peer.
#[derive(Component, Default)]
pub struct Trail {
    /// Of its mesh, at the end of each frame.
    pub drawn: Vec<Transform>,
    /// Of the prop itself, after each fixed step.
    pub stepped: Vec<Transform>,
}

pub fn rapier() -> RapierPhysicsPlugin<NoUserData> {
    RapierPhysicsPlugin::default().in_fixed_schedule()
}

/// Adds everything that comes after replicon.
pub fn add_game(app: &mut App) {
    app.add_plugins((rapier(), ActorPlugins));
    add_props(app);
}

/// Adds the props and a floor at height 0, but no plugin.
pub fn add_props(app: &mut App) {
    app.replicate::<Prop>()
        .add_observer(build_prop)
        .add_systems(Startup, spawn_floor)
        .add_systems(FixedUpdate, glide.before(PhysicsSet::SyncBackend))
        .add_systems(FixedLast, record_steps)
        .add_systems(Last, record_frames);
}

/// A prop's `SmoothedMesh` child.
pub fn mesh_of(world: &World, prop: Entity) -> Entity {
    let children = world.get::<Children>(prop).expect("a prop has children");
    children
        .iter()
        .find(|&child| world.entity(child).contains::<SmoothedMesh>())
        .expect("a prop has a mesh")
}

fn spawn_floor(mut commands: Commands) {
    commands.spawn((
        RigidBody::Fixed,
        Collider::cuboid(150.0, 0.5, 150.0),
        Transform::from_xyz(0.0, -0.5, 0.0),
    ));
}

fn build_prop(add: On<Add, Prop>, props: Query<&Prop, Allow<Disabled>>, mut commands: Commands) {
    let cube = Collider::cuboid(0.5, 0.5, 0.5);
    let drag = |angular_damping| Damping {
        linear_damping: 0.0,
        angular_damping,
    };
    let mut prop = commands.entity(add.entity);
    match props.get(add.entity).unwrap() {
        Prop::Crate => prop.insert_if_new((
            RigidBody::Dynamic,
            cube,
            drag(0.3),
            Velocity::zero(),
            Sleeping::default(),
        )),
        Prop::Ball => prop.insert_if_new((
            RigidBody::Dynamic,
            Collider::ball(0.5),
            drag(2.0),
            Restitution::coefficient(0.6),
        )),
        Prop::Balloon => {
            prop.insert_if_new((RigidBody::Dynamic, Collider::ball(0.5), GravityScale(0.0)))
        }
        Prop::Paddle => prop.insert_if_new((RigidBody::KinematicPositionBased, cube)),
        Prop::Marker => &mut prop,
    }
    .insert(Trail::default())
    .with_child((SmoothedMesh, Transform::default()));
}

fn glide(time: Res<Time>, mut gliders: Query<(&mut Transform, &mut Glide, Option<&Orbit>)>) {
    for (mut transform, mut glide, orbit) in &mut gliders {
        if let Some(orbit) = orbit {
            glide.0 = Quat::from_rotation_y(orbit.0 * time.delta_secs()) * glide.0;
        }
        transform.translation += glide.0 * time.delta_secs();
    }
}

fn record_steps(mut props: Query<(&Transform, &mut Trail)>) {
    for (&transform, mut trail) in &mut props {
        trail.stepped.push(transform);
    }
}

fn record_frames(
    meshes: Query<(&GlobalTransform, &ChildOf), With<SmoothedMesh>>,
    mut trails: Query<&mut Trail>,
) {
    for (pose, child_of) in &meshes {
        if let Ok(mut trail) = trails.get_mut(child_of.parent()) {
            trail.drawn.push(pose.compute_transform());
        }
    }
}
