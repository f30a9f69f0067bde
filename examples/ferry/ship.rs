//! The ferry: a kinematic actor that the server moves. What stands on it rides it with no more code.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::voyage::Voyage;

/// Its top is at the ship's origin.
pub const DECK: Vec3 = Vec3::new(10.0, 2.4, 24.0);
pub const RAIL_HEIGHT: f32 = 1.0;
const RAIL_THICKNESS: f32 = 0.3;
/// Whatever sinks below this is put back on board.
const DEPTHS: f32 = -5.0;

pub fn plugin(app: &mut App) {
    app.replicate_and_record::<Ship>("ship")
        .add_systems(OnEnter(ServerState::Running), launch)
        .add_systems(
            FixedUpdate,
            (
                sail.before(PhysicsSet::SyncBackend),
                rescue.after(PhysicsSet::Writeback),
            )
                .run_if(in_state(ServerState::Running)),
        )
        .add_observer(board);
}

#[derive(Component, Serialize, Deserialize)]
pub struct Ship;

/// Where on the deck the server puts an actor, at first and after it has fallen overboard.
#[derive(Component)]
pub struct Berth(pub Vec3);

/// The size and centre of each of the four rails.
pub fn rails() -> impl Iterator<Item = (Vec3, Vec3)> {
    let edge = (DECK - RAIL_THICKNESS) / 2.0;
    let (height, y) = (RAIL_HEIGHT, RAIL_HEIGHT / 2.0);
    [-1.0, 1.0].into_iter().flat_map(move |side| {
        [
            (
                vec3(RAIL_THICKNESS, height, DECK.z),
                vec3(side * edge.x, y, 0.0),
            ),
            (
                vec3(DECK.x, height, RAIL_THICKNESS),
                vec3(0.0, y, side * edge.z),
            ),
        ]
    })
}

fn launch(mut commands: Commands, voyage: Res<Voyage>, time: Res<Time<Fixed>>) {
    let actor = NetActor {
        // At the default, rounding its rotation would move the bow by centimetres.
        precision: Precision::FINE,
        ..default()
    };
    let parts = rails().chain([(DECK, Vec3::NEG_Y * DECK.y / 2.0)]);
    let boxes = parts.map(|(size, at)| {
        let shape = Collider::cuboid(size.x / 2.0, size.y / 2.0, size.z / 2.0);
        (at, Quat::IDENTITY, shape)
    });
    commands.spawn((
        (actor, Ship, voyage.pose(time.elapsed())),
        RigidBody::KinematicPositionBased,
        Collider::compound(boxes.collect()),
        Friction::coefficient(0.7),
    ));
}

fn sail(voyage: Res<Voyage>, time: Res<Time>, mut ship: Single<&mut Transform, With<Ship>>) {
    **ship = voyage.pose(time.elapsed());
}

fn at_berth(berth: &Berth, voyage: &Voyage, time: &Time<Fixed>) -> (Transform, Velocity) {
    (
        voyage.pose(time.elapsed()) * Transform::from_translation(berth.0),
        Velocity::linear(voyage.velocity(time.elapsed(), berth.0)),
    )
}

fn board(
    add: On<Add, Berth>,
    mut commands: Commands,
    berths: Query<&Berth>,
    voyage: Res<Voyage>,
    time: Res<Time<Fixed>>,
) {
    if let Ok(berth) = berths.get(add.entity) {
        let start = at_berth(berth, &voyage, &time);
        commands.entity(add.entity).insert(start);
    }
}

fn rescue(
    mut commands: Commands,
    actors: Query<(Entity, &Transform, &Berth)>,
    voyage: Res<Voyage>,
    time: Res<Time<Fixed>>,
) {
    for (actor, pose, berth) in &actors {
        if pose.translation.y < DEPTHS {
            let (pose, velocity) = at_berth(berth, &voyage, &time);

            commands
                .entity(actor)
                .teleport(pose.translation, pose.rotation)
                .insert(velocity);
        }
    }
}
