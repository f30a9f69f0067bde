//! lightyear's server and client, with the settings that gave it the lowest error.

use std::time::Duration;

use avian3d::prelude::*;
use bevy::{
    ecs::schedule::SingleThreadedExecutor, prelude::*, state::app::StatesPlugin,
    time::TimeUpdateStrategy,
};
use lightyear::{
    avian3d::plugin::LightyearAvianPlugin,
    crossbeam::CrossbeamIo,
    frame_interpolation::{FrameInterpolate, FrameInterpolationPlugin},
    prelude::{
        client::{ClientPlugins, InputDelayConfig, RawClient},
        server::{RawServer, ServerPlugins},
        *,
    },
};

use crate::{
    scene::{Prop, Scene},
    world::{self, Index},
};

pub const STEP: Duration = Duration::from_nanos(16_666_667);
const STEPS_BETWEEN_SENDS: u32 = 3;
/// The client would run this far ahead. Delaying input, of which a watcher has none, brings it
/// back to the server's present, where the error is taken.
const INPUT_DELAY_TICKS: u16 = 7;
/// The default of 200 ms draws corrections more gently, for a larger error.
const CORRECTION_HALF_LIFE: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Predicted,
    Interpolated,
}

/// The scene on Avian alone.
pub fn offline(scene: Scene) -> App {
    let mut app = new_app(scene, |app| {
        app.add_plugins(physics());
    });
    world::start(&mut app, scene, || ());
    app
}

pub fn server(scene: Scene, method: Method, io: CrossbeamIo) -> App {
    let mut app = new_app(scene, |app| {
        app.add_plugins((
            ServerPlugins {
                tick_duration: STEP,
            },
            protocol,
        ))
        .insert_resource(ReplicationMetadata::new(STEP * STEPS_BETWEEN_SENDS));
    });

    // No socket reports these two as linked, so that is done here.
    let world = app.world_mut();
    let server = world.spawn(RawServer).insert(Linked).id();
    world.flush();
    world
        .spawn((io, LinkOf { server }, ReplicationSender))
        .insert(Linked);

    let replicate = || Replicate::to_clients(NetworkTarget::All);
    match method {
        Method::Predicted => world::start(&mut app, scene, || {
            (
                replicate(),
                PredictionTarget::to_clients(NetworkTarget::All),
            )
        }),
        Method::Interpolated => world::start(&mut app, scene, || {
            (
                replicate(),
                InterpolationTarget::to_clients(NetworkTarget::All),
            )
        }),
    }
    app
}

pub fn client(scene: Scene, io: CrossbeamIo) -> App {
    let mut app = new_app(scene, |app| {
        app.add_plugins((
            ClientPlugins {
                tick_duration: STEP,
            },
            protocol,
        ));
        if !app.is_plugin_added::<FrameInterpolationPlugin>() {
            app.add_plugins(FrameInterpolationPlugin);
        }
        let mut prediction = PredictionManager::default();
        prediction.correction_policy = CorrectionPolicy::new(0.5, CORRECTION_HALF_LIFE);
        let delay = InputDelayConfig::fixed_input_delay(INPUT_DELAY_TICKS);
        app.insert_resource(prediction)
            .insert_resource(InputTimelineConfig::default().with_input_delay(delay))
            .add_systems(Update, build_bodies);
    });

    let world = app.world_mut();
    let entity = world.spawn((io, RawClient, ReplicationReceiver)).id();
    world.trigger(Connect { entity });
    world.flush();
    app
}

fn new_app(scene: Scene, build: impl FnOnce(&mut App)) -> App {
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, StatesPlugin));
    build(&mut app);
    app.insert_resource(Time::<Fixed>::from_duration(STEP))
        .insert_resource(TimeUpdateStrategy::ManualDuration(STEP));
    app.finish();
    app.cleanup();
    // One system at a time, as for the other contenders.
    for (_, schedule) in app.world_mut().resource_mut::<Schedules>().iter_mut() {
        schedule.set_executor(SingleThreadedExecutor::new());
    }
    world::spawn_level(app.world_mut(), scene);
    app
}

/// Sleeping stays on, as it does for the other contenders.
fn physics() -> bevy::app::PluginGroupBuilder {
    PhysicsPlugins::default()
        .build()
        .disable::<PhysicsInterpolationPlugin>()
}

fn protocol(app: &mut App) {
    app.component::<Prop>().replicate();
    app.component::<Index>().replicate();
    // lightyear keeps `Transform` in step by itself.
    app.add_plugins(LightyearAvianPlugin::default())
        .add_plugins(physics().disable::<PhysicsTransformPlugin>());
}

/// Only what is predicted is simulated, once its position has come.
fn build_bodies(
    mut commands: Commands,
    new: Query<(Entity, &Prop), (With<Predicted>, With<Position>, Without<RigidBody>)>,
) {
    for (entity, prop) in &new {
        commands
            .entity(entity)
            .insert((FrameInterpolate, prop.body()));
    }
}
