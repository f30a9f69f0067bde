//! The crates. One is slung under a pole, and is to be carried from bay to bay.
//!
//! The server alone makes and breaks the joints. They reach clients by themselves.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{
    sailor::Orders,
    ship::{Berth, DECK, Rescued, Ship},
    voyage::Voyage,
};

/// Metres, along each edge.
pub const CRATE: f32 = 0.8;
pub const HALF_POLE: f32 = 1.4;
/// The two ends of the pole, from the centre of the load.
pub const HANDLES: [Vec3; 2] = [vec3(-HALF_POLE, 0.5, 0.0), vec3(HALF_POLE, 0.5, 0.0)];
/// Where a sailor holds it, from the sailor's centre.
pub const GRIP: Vec3 = Vec3::new(0.0, 0.3, 0.0);
/// Metres, from grip to handle.
pub const REACH: f32 = 0.9;
/// On the deck: at the stern, and at the bow.
pub const BAYS: [Vec3; 2] = [vec3(0.0, 0.0, 7.5), vec3(0.0, 0.0, -7.5)];
pub const BAY_RADIUS: f32 = 1.5;
/// Kilograms.
const MASS: f32 = 30.0;

pub fn plugin(app: &mut App) {
    app.replicate::<Crate>()
        .replicate::<Load>()
        .replicate::<Holding>()
        .add_actor_event::<Delivered>()
        .add_systems(OnEnter(ServerState::Running), stow)
        .add_systems(
            FixedUpdate,
            (
                handle.before(PhysicsSet::SyncBackend),
                deliver.after(PhysicsSet::Writeback),
            )
                .run_if(in_state(ServerState::Running)),
        )
        .add_observer(add_body)
        .add_observer(lose_grip);
}

#[derive(Component, Serialize, Deserialize)]
pub struct Crate;

/// The crate that is to be carried.
#[derive(Component, Serialize, Deserialize, Default)]
pub struct Load {
    pub deliveries: u32,
}

impl Load {
    /// Where on the deck it is wanted.
    pub fn bay(&self) -> Vec3 {
        BAYS[usize::from(self.deliveries.is_multiple_of(2))]
    }
}

/// On a sailor who has hold of one of the [`HANDLES`].
#[derive(Component, Serialize, Deserialize, Clone, Copy, PartialEq)]
pub struct Holding(pub usize);

/// Announced on the load when it is set down in its bay.
#[derive(Serialize, Deserialize, Clone)]
pub struct Delivered;

/// The nearest handle that is not `taken`, and where it is.
pub fn free_handle(load: &Transform, taken: &[Holding], to: Vec3) -> Option<(Holding, Vec3)> {
    (0..HANDLES.len())
        .map(|end| (Holding(end), *load * HANDLES[end]))
        .filter(|(end, _)| !taken.contains(end))
        .min_by(|a, b| a.1.distance(to).total_cmp(&b.1.distance(to)))
}

fn stow(mut commands: Commands, voyage: Res<Voyage>) {
    let on_deck = Vec3::Y * (CRATE / 2.0 + 0.01);
    let actor = NetActor {
        precision: Precision::FINE,
        ..default()
    };
    commands.spawn((actor, Crate, Load::default(), Berth(BAYS[0] + on_deck)));
    for number in 0..voyage.loose_crates {
        // Along both rails in turn, unevenly.
        let side = if number % 2 == 0 { -1.0 } else { 1.0 };
        let x = side * (DECK.x / 2.0 - 1.1 - 0.3 * f32::from(number % 3));
        let z = 16.0 * (f32::from(number) / f32::from(voyage.loose_crates) - 0.5);
        commands.spawn((NetActor::default(), Crate, Berth(vec3(x, 0.0, z) + on_deck)));
    }
}

fn add_body(add: On<Add, Crate>, mut commands: Commands) {
    commands.entity(add.entity).insert((
        RigidBody::Dynamic,
        Collider::cuboid(CRATE / 2.0, CRATE / 2.0, CRATE / 2.0),
        ColliderMassProperties::Mass(MASS),
        // Or the load would swing under its pole for ever.
        Damping {
            linear_damping: 0.0,
            angular_damping: 3.0,
        },
    ));
}

fn handle(
    mut commands: Commands,
    load: Single<(Entity, &Transform), With<Load>>,
    sailors: Query<(Entity, &Orders, &Transform, Option<&Holding>)>,
) {
    let (load, load_pose) = *load;
    let mut taken: Vec<_> = sailors
        .iter()
        .filter_map(|(.., end)| end.copied())
        .collect();
    for (sailor, orders, pose, holding) in &sailors {
        let grip = *pose * GRIP;
        if holding.is_some() && orders.let_go {
            commands.entity(sailor).remove::<(Holding, ImpulseJoint)>();
        } else if holding.is_none()
            && orders.take_hold
            && let Some((end, at)) = free_handle(load_pose, &taken, grip)
            && at.distance(grip) < REACH
        {
            taken.push(end);
            // With the load as the parent of both joints, clients draw both sailors on its pole.
            let joint = SphericalJointBuilder::new()
                .local_anchor1(HANDLES[end.0])
                .local_anchor2(GRIP);
            commands
                .entity(sailor)
                .insert((end, ImpulseJoint::new(load, joint)));
        }
    }
}

/// A joint would drag its other end along with whatever was rescued.
fn lose_grip(
    rescued: On<Rescued>,
    mut commands: Commands,
    holders: Query<(Entity, &ImpulseJoint), With<Holding>>,
) {
    for (sailor, joint) in &holders {
        if [sailor, joint.parent].contains(&rescued.0) {
            commands.entity(sailor).remove::<(Holding, ImpulseJoint)>();
        }
    }
}

fn deliver(
    mut commands: Commands,
    ship: Single<&Transform, With<Ship>>,
    load: Single<(Entity, &Transform, &mut Load)>,
    holders: Query<(), With<Holding>>,
) {
    let (actor, pose, mut load) = load.into_inner();
    if holders.is_empty() && pose.translation.distance(**ship * load.bay()) < BAY_RADIUS {
        load.deliveries += 1;
        commands.entity(actor).announce(Delivered);
    }
}
