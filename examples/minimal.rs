//! The smallest whole server and client: a ball falls on one and is drawn on the other, over UDP.
//!
//! They share a process here so that one command shows both. Each would normally be its own
//! program, ending in `app.run()`.

use std::{
    net::{SocketAddr, UdpSocket},
    path::PathBuf,
    thread,
    time::{Duration, SystemTime},
};

use bevy::{prelude::*, state::app::StatesPlugin, time::common_conditions::on_timer};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{prelude::*, recording::*};
use bevy_replicon_renet::{netcode::*, renet::ConnectionConfig, *};
use clap::Parser;
use serde::{Deserialize, Serialize};

#[derive(Component, Serialize, Deserialize)]
struct Ball;

#[derive(Parser)]
struct Flags {
    /// Record the server to this file
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Play this recording instead
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    play: Option<PathBuf>,
}

fn main() -> Result {
    let flags = Flags::parse();
    let mut apps = match flags.play {
        Some(file) => vec![viewer(Playback::open(file)?)],
        None => {
            let socket = UdpSocket::bind("127.0.0.1:0")?;
            let client = client(socket.local_addr()?)?;
            vec![server(socket)?, client]
        }
    };
    if let Some(file) = flags.record {
        apps[0].insert_resource(Recorder::create(file)?);
    }
    for _ in 0..180 {
        apps.iter_mut().for_each(App::update);
        thread::sleep(Duration::from_millis(16));
    }
    Ok(())
}

/// What both peers have.
fn game() -> App {
    let mut app = App::new();
    app.add_plugins((
        (MinimalPlugins, TransformPlugin, StatesPlugin),
        (RepliconPlugins, RepliconRenetPlugins),
        RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule(),
        ActorPlugins,
    ))
    .replicate_and_record::<Ball>("ball")
    .add_observer(|add: On<Add, Ball>, mut commands: Commands| {
        commands
            .entity(add.entity)
            .insert((RigidBody::Dynamic, Collider::ball(0.5)));
    })
    .add_systems(Startup, |mut commands: Commands| {
        commands.spawn(Collider::cuboid(10.0, 0.1, 10.0));
    });
    app.finish();
    app
}

fn server(socket: UdpSocket) -> Result<App> {
    let config = ServerConfig {
        current_time: SystemTime::UNIX_EPOCH.elapsed()?,
        max_clients: 8,
        protocol_id: 0,
        public_addresses: vec![socket.local_addr()?],
        // Fine on a LAN. On the internet, use renet's connect tokens.
        authentication: ServerAuthentication::Unsecure,
    };
    let mut app = game();
    let server = RenetServer::new(channels(&app));
    app.insert_resource(server)
        .insert_resource(NetcodeServerTransport::new(config, socket)?)
        .add_systems(Startup, |mut commands: Commands| {
            commands.spawn((
                NetActor::default(),
                Ball,
                Transform::from_xyz(0.0, 20.0, 0.0),
            ));
        });
    Ok(app)
}

fn client(server_addr: SocketAddr) -> Result<App> {
    let authentication = ClientAuthentication::Unsecure {
        client_id: 1,
        protocol_id: 0,
        server_addr,
        user_data: None,
    };
    let now = SystemTime::UNIX_EPOCH.elapsed()?;
    let socket = UdpSocket::bind("127.0.0.1:0")?;
    let mut app = game();
    let client = RenetClient::new(channels(&app));
    app.insert_resource(client)
        .insert_resource(NetcodeClientTransport::new(now, authentication, socket)?)
        .add_systems(
            Update,
            print_ball.run_if(on_timer(Duration::from_millis(300))),
        );
    Ok(app)
}

fn viewer(playback: Playback) -> App {
    let mut app = game();
    app.insert_resource(playback).add_systems(
        Update,
        print_ball.run_if(on_timer(Duration::from_millis(300))),
    );
    app
}

fn print_ball(ball: Single<&DrawnPose, With<Ball>>) {
    println!("the client draws the ball {:.2} m up", ball.translation.y);
}

/// Read after all plugins and registrations, since they add channels.
fn channels(app: &App) -> ConnectionConfig {
    let channels = app.world().resource::<RepliconChannels>();
    ConnectionConfig {
        server_channels_config: channels.server_configs(),
        client_channels_config: channels.client_configs(),
        ..default()
    }
}
