//! lightyear's server and client, on Avian.

use std::{
    net::{Ipv4Addr, SocketAddr},
    time::Duration,
};

use avian3d::prelude::*;
use bevy::{
    ecs::schedule::SingleThreadedExecutor, prelude::*, state::app::StatesPlugin,
    time::TimeUpdateStrategy,
};
use lightyear::{
    avian3d::plugin::LightyearAvianPlugin,
    crossbeam::CrossbeamIo,
    frame_interpolation::FrameInterpolationPlugin,
    prelude::{
        client::{ClientPlugins, RawClient},
        server::{RawServer, ServerPlugins},
        *,
    },
};

use crate::{scene::Prop, world::Index};

pub const STEP: Duration = Duration::from_nanos(16_666_667);
const STEPS_BETWEEN_SENDS: u32 = 3;

/// Only what is predicted is simulated, once its position has come.
pub type Unbuilt = (With<Predicted>, With<Position>, Without<RigidBody>);

#[derive(Clone, Copy, Debug)]
pub enum Method {
    Predicted,
    Interpolated,
}

impl Method {
    pub fn name(self) -> String {
        format!("lightyear, {self:?}").to_lowercase()
    }
}

/// Avian alone.
pub fn offline() -> App {
    new_app(|app| {
        app.add_plugins(physics());
    })
}

pub fn server(build: impl FnOnce(&mut App)) -> App {
    let mut app = new_app(|app| {
        app.add_plugins((
            ServerPlugins {
                tick_duration: STEP,
            },
            protocol,
        ))
        .insert_resource(ReplicationMetadata::new(STEP * STEPS_BETWEEN_SENDS));
        build(app);
    });
    // No socket reports the server or its clients as linked, so that is done here.
    app.world_mut().spawn(RawServer).insert(Linked);
    app.world_mut().flush();
    app
}

/// Returns the server's entity for a new client. The address only tells it from the others.
pub fn accept(server: &mut App, io: CrossbeamIo, number: u16) -> Entity {
    let world = server.world_mut();
    let mut servers = world.query_filtered::<Entity, With<RawServer>>();
    let server = servers.single(world).unwrap();
    let address = PeerAddr(SocketAddr::from((Ipv4Addr::LOCALHOST, number)));
    let mut client = world.spawn((io, address, LinkOf { server }, ReplicationSender));
    client.insert(Linked).id()
}

pub fn client(io: CrossbeamIo, build: impl FnOnce(&mut App)) -> App {
    let mut app = new_app(|app| {
        app.add_plugins((
            ClientPlugins {
                tick_duration: STEP,
            },
            protocol,
        ));
        if !app.is_plugin_added::<FrameInterpolationPlugin>() {
            app.add_plugins(FrameInterpolationPlugin);
        }
        build(app);
    });

    let world = app.world_mut();
    let entity = world.spawn((io, RawClient, ReplicationReceiver)).id();
    world.trigger(Connect { entity });
    world.flush();
    app
}

fn new_app(build: impl FnOnce(&mut App)) -> App {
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
