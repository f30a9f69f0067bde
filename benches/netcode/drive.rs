//! A player drives alone, on ray-cast wheels or on wheels with motors.

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon_actors::prelude::*;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use crate::{
    owner::OWNER,
    players::car::{self, Car, Controls},
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs},
    scene::Prop,
    session::Network,
    yard::Yard,
};

/// A chassis on four balls, which steers by driving its two sides at different speeds.
#[derive(Component, Serialize, Deserialize)]
struct Motors;

impl MovementRules for Motors {
    type Input = Controls;

    fn step(&mut self, input: &Controls, context: &mut MoveContext) {
        context.change_joints(|_, joint| {
            let side = joint.local_anchor1().x.signum();
            let speed = -30.0 * (f32::from(input.throttle) - 0.6 * side * f32::from(input.steer));
            joint
                .set_motor_velocity(JointAxis::AngX, speed, 100.0)
                .set_motor_max_force(JointAxis::AngX, 400.0);
        });
    }
}

#[derive(Resource, Default)]
struct Corrections(u32);

fn count(
    mut corrected: MessageReader<ActorCorrected>,
    own: Query<(), With<LocallyControlled>>,
    mut total: ResMut<Corrections>,
) {
    total.0 += corrected
        .read()
        .filter(|one| one.distance > 0.02 && own.contains(one.entity))
        .count() as u32;
}

pub fn drive(_: &mut Runs) -> Vec<Check> {
    let mut checks = Vec::new();
    for (network, most) in [(Network::Typical, 0.0), (Network::Bad, 2.0)] {
        for (name, has_motors) in [("Motors", true), ("Ray-cast", false)] {
            let value = corrections(network, has_motors).into();
            checks.push(Check::new(
                format_args!("{name}, `{}`", network.name()),
                "corrections over 2 cm",
                value,
                Target::AtMost(most),
            ));
        }
    }
    checks
}

fn corrections(network: Network, has_motors: bool) -> u32 {
    let mut yard = Yard::new(network.link(), 1, |app| {
        app.add_plugins(car::plugin)
            .add_movement_rules::<Motors>()
            .init_resource::<Corrections>()
            .add_systems(Last, count)
            .add_observer(|add: On<Add, Motors>, mut commands: Commands| {
                let body = (
                    RigidBody::Dynamic,
                    Collider::cuboid(0.85, 0.3, 1.5),
                    ColliderMassProperties::Mass(300.0),
                );
                commands.entity(add.entity).insert(body);
            })
            .add_observer(|add: On<Add, Prop>, mut commands: Commands| {
                commands.entity(add.entity).insert((
                    AdditionalMassProperties::Mass(20.0),
                    Friction::coefficient(1.0),
                ));
            });
    });
    let car = if has_motors {
        yard.join(OWNER, Vec3::ZERO, Motors)
    } else {
        yard.join(OWNER, Vec3::ZERO, Car)
    };
    for (x, z) in [(-1.0, -1.0), (1.0, -1.0), (-1.0, 1.0), (1.0, 1.0)]
        .into_iter()
        .filter(|_| has_motors)
    {
        let axle = vec3(1.36 * x, -0.2, 1.05 * z);
        let joint = ImpulseJoint::new(car, RevoluteJointBuilder::new(Vec3::X).local_anchor1(axle));
        yard.spawn(Vec3::Y + axle, (Prop::Ball { diameter: 0.8 }, joint));
    }
    yard.warm_up();
    yard.client(OWNER).insert_resource(Corrections::default());
    let mut rng = Rng::with_seed(1);
    for tick in 0..MEASURED_TICKS {
        if tick % 45 == 0 {
            *yard.input(OWNER, car) = Controls {
                throttle: (rng.f32() < 0.8).into(),
                steer: rng.i8(-1..=1),
            };
        }
        yard.step();
    }
    assert!(
        yard.truth(car).length() > 5.0,
        "the car should get somewhere"
    );
    yard.client(OWNER).world().resource::<Corrections>().0
}
