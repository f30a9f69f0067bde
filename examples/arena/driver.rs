//! Getting into a car and out of it: the server hands a player's control from one to the other.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

use crate::{
    car::{Car, CarInput},
    carry::nearest,
    runner::Actions,
};

/// Metres, between centres.
const REACH: f32 = 3.5;
const SEAT: Vec3 = Vec3::new(0.0, 0.6, 0.3);
/// A driver leaps out upwards, where no wall can be. Metres, and metres a second.
const EXIT_HEIGHT: f32 = 1.6;
const LEAP: Vec2 = Vec2::new(3.5, 5.0);

pub fn plugin(app: &mut App) {
    app.add_systems(
        FixedUpdate,
        (enter, leave)
            .chain()
            .before(PhysicsSet::SyncBackend)
            .run_if(in_state(ServerState::Running)),
    );
}

fn enter(
    mut commands: Commands,
    runners: Query<(Entity, &Actions, &Transform, &ControlledBy)>,
    empty_cars: Query<(Entity, &Transform), (With<Car>, Without<ControlledBy>)>,
    attached: Query<&Attachment>,
) {
    let mut taken = Vec::new();
    for (runner, actions, pose, &player) in &runners {
        if !actions.enter_car || attached.iter().any(|load| load.parent() == runner) {
            continue;
        }
        let free = empty_cars.iter().filter(|(car, _)| !taken.contains(car));
        if let Some(car) = nearest(free, pose.translation, REACH) {
            taken.push(car);
            commands.entity(car).insert(player);
            commands
                .entity(runner)
                .remove::<ControlledBy>()
                .attach(car, AttachPose::Snap)
                .insert(Transform::from_translation(SEAT));
        }
    }
}

fn leave(
    mut commands: Commands,
    cars: Query<(&CarInput, &Transform, &ControlledBy)>,
    drivers: Query<(Entity, &Attachment), With<Character>>,
) {
    for (driver, seat) in &drivers {
        let Ok((CarInput { leave: true, .. }, car, &player)) = cars.get(seat.parent()) else {
            continue;
        };
        let upright = Quat::from_rotation_y(car.rotation.to_euler(EulerRot::YXZ).0);
        let leap = upright * Vec3::new(-LEAP.x, LEAP.y, 0.0);
        commands.entity(seat.parent()).remove::<ControlledBy>();
        commands
            .entity(driver)
            .detach(Velocity::linear(leap))
            .teleport(car.translation + Vec3::Y * EXIT_HEIGHT, upright)
            .insert(player);
    }
}
