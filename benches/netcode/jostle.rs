//! What 32 characters cost a step, apart and in a crowd, beside Rapier's own controller.

use std::time::Instant;

use bevy::prelude::*;
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    prelude::*,
    testing::{STEP, offline_app},
};

use crate::{
    report::{Check, Target},
    runs::{MEASURED_TICKS, Runs, WARM_UP_TICKS},
};

const CHARACTERS: u8 = 32;
/// How often each picks a new place to run to.
const AIM_TICKS: u32 = 20;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Controller {
    Character,
    KinematicCharacterController,
}

pub fn cost(_: &mut Runs) -> Vec<Check> {
    let empty = step_micros(Controller::Character, 0, false);
    let checks = |(controller, target)| {
        let [apart, jostling] = [false, true].map(|jostles| {
            (step_micros(controller, CHARACTERS, jostles) - empty) / f64::from(CHARACTERS)
        });
        [
            Check::new(controller, "µs a step, each, apart", apart, Target::None),
            Check::new(
                controller,
                "µs a step, each, jostling",
                jostling,
                Target::None,
            ),
            Check::new(controller, "jostling, of apart", jostling / apart, target),
        ]
    };
    let targets = [
        (Controller::Character, Target::AtMost(4.0)),
        (Controller::KinematicCharacterController, Target::None),
    ];
    targets.into_iter().flat_map(checks).collect()
}

/// The median time of an offline game's frame.
fn step_micros(controller: Controller, count: u8, jostles: bool) -> f64 {
    let mut app = offline_app(|app| {
        let rapier = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
        app.add_plugins((RepliconPlugins, rapier, ActorPlugins));
    });
    crate::executor::use_default(&mut app);
    let world = app.world_mut();
    world.spawn((
        Collider::cuboid(50.0, 0.5, 50.0),
        Transform::from_xyz(0.0, -0.5, 0.0),
    ));
    let homes = (0..count).map(|i| {
        vec3(
            f32::from(i % 8) * 6.0 - 21.0,
            0.92,
            f32::from(i / 8) * 6.0 - 9.0,
        )
    });
    let runners: Vec<_> = homes
        .map(|home| (spawn(world, controller, home), home))
        .collect();

    let (mut random, mut times) = (fastrand::Rng::with_seed(1), Vec::new());
    let mut ways = vec![Vec3::ZERO; runners.len()];
    for tick in 0..2 * WARM_UP_TICKS + MEASURED_TICKS {
        for ((&(runner, home), way), turn) in runners.iter().zip(&mut ways).zip(tick..) {
            let mut runner = app.world_mut().entity_mut(runner);
            if turn % AIM_TICKS == 0 {
                let stray = vec3(random.f32() - 0.5, 0.0, random.f32() - 0.5) * 3.0;
                let goal = if jostles { stray } else { home + stray };
                *way = (goal - runner.get::<Transform>().unwrap().translation)
                    .with_y(0.0)
                    .normalize_or_zero();
            }
            match runner.get_mut::<KinematicCharacterController>() {
                Some(mut rapier) => {
                    rapier.translation = Some((*way * 6.0 - Vec3::Y) * STEP.as_secs_f32())
                }
                None => runner.get_mut::<CharacterInput>().unwrap().movement = *way,
            }
        }
        let start = Instant::now();
        app.update();
        times.push(start.elapsed());
    }
    let mut times = times.split_off(2 * WARM_UP_TICKS as usize);
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e6
}

fn spawn(world: &mut World, controller: Controller, home: Vec3) -> Entity {
    let mut runner = world.spawn((NetActor::default(), Transform::from_translation(home)));
    match controller {
        Controller::Character => runner.insert(Character::default()),
        Controller::KinematicCharacterController => runner.insert((
            RigidBody::KinematicPositionBased,
            Collider::capsule_y(0.5, 0.4),
            KinematicCharacterController {
                autostep: Some(default()),
                ..default()
            },
        )),
    }
    .id()
}
