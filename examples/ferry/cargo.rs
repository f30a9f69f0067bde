//! The crates. One is slung under a pole, and is to be carried from bay to bay.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::grab::{Grabbable, Grip};
use bevy_replicon_actors::prelude::*;
use bevy_replicon_actors::recording::RecordingAppExt;
use serde::{Deserialize, Serialize};

use crate::{
    ship::{Berth, DECK, Ship},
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
    app.replicate_and_record::<Crate>("crate")
        .replicate_and_record::<Load>("load")
        .add_actor_event::<Delivered>()
        .record_event::<Delivered>("delivered")
        .add_systems(OnEnter(ServerState::Running), stow)
        .add_systems(
            FixedUpdate,
            deliver
                .after(PhysicsSet::Writeback)
                .run_if(in_state(ServerState::Running)),
        );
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

/// Announced on the load when it is set down in its bay.
#[derive(Serialize, Deserialize, Clone)]
pub struct Delivered;

fn stow(mut commands: Commands, voyage: Res<Voyage>) {
    let on_deck = Vec3::Y * (CRATE / 2.0 + 0.01);
    let actor = NetActor {
        precision: Precision::FINE,
        ..default()
    };
    commands.spawn((
        actor,
        (Crate, body()),
        Load::default(),
        Grabbable::by_handles(HANDLES),
        Berth(BAYS[0] + on_deck),
    ));
    for number in 0..voyage.loose_crates {
        // Along both rails in turn, unevenly.
        let side = if number % 2 == 0 { -1.0 } else { 1.0 };
        let x = side * (DECK.x / 2.0 - 1.1 - 0.3 * f32::from(number % 3));
        let z = 16.0 * (f32::from(number) / f32::from(voyage.loose_crates) - 0.5);
        let berth = Berth(vec3(x, 0.0, z) + on_deck);
        commands.spawn((NetActor::default(), Crate, body(), berth));
    }
}

fn body() -> impl Bundle {
    (
        RigidBody::Dynamic,
        Collider::cuboid(CRATE / 2.0, CRATE / 2.0, CRATE / 2.0),
        ColliderMassProperties::Mass(MASS),
        // Or the load would swing under its pole for ever.
        Damping {
            linear_damping: 0.0,
            angular_damping: 3.0,
        },
    )
}

fn deliver(
    mut commands: Commands,
    ship: Single<&Transform, With<Ship>>,
    load: Single<(Entity, &Transform, &mut Load)>,
    grips: Query<&Grip>,
) {
    let (actor, pose, mut load) = load.into_inner();
    if grips.iter().all(|grip| grip.held().is_none())
        && pose.translation.distance(**ship * load.bay()) < BAY_RADIUS
    {
        load.deliveries += 1;
        commands.entity(actor).announce(Delivered);
    }
}
