//! A driven body: a player rolls a ball, by rules that the server runs and the client predicts.
//!
//! The server and the client share a process, and talk over UDP on loopback.

use std::{thread, time::Duration};

use bevy::{prelude::*, state::app::StatesPlugin};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;
use serde::{Deserialize, Serialize};

/// Metres a second squared, at full tilt.
const PUSH: f32 = 6.0;

/// What the player asks for. It travels to the server.
#[derive(Component, Serialize, Deserialize, Clone, Default)]
struct Stick(Vec2);

impl ActorInput for Stick {
    /// A client may send anything, so the server limits it.
    fn validate(&mut self) -> bool {
        self.0 = self.0.clamp_length_max(1.0);
        true
    }
}

/// The rules of a ball. Its fields, if it had any, would be corrected with the pose.
#[derive(Component, Serialize, Deserialize, Default)]
#[require(NetActor, RigidBody::Dynamic, Collider::ball(0.5))]
struct Ball;

impl MovementRules for Ball {
    type Input = Stick;

    /// A client may replay a step many times, so it changes only `self` and the context.
    fn step(&mut self, stick: &Stick, context: &mut MoveContext) {
        let way = Vec3::new(stick.0.x, 0.0, -stick.0.y);
        context.apply_force(way * PUSH * context.mass());
    }
}

fn game() -> App {
    let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, StatesPlugin))
        .add_plugins((RepliconPlugins, ActorPlugins, physics))
        .add_movement_rules::<Ball>()
        .add_observer(welcome)
        .add_systems(Update, steer)
        .finish();
    app.world_mut().spawn(Collider::cuboid(500.0, 0.1, 500.0));
    app
}

fn welcome(add: On<Add, AuthorizedClient>, mut commands: Commands) {
    let player = ControlledBy(ClientId::Client(add.entity));
    commands.spawn((Ball, player, Transform::from_xyz(0.0, 0.6, 0.0)));
}

/// A game would read its keys or its gamepad here.
fn steer(mut stick: Single<&mut Stick, With<LocallyControlled>>) {
    stick.0 = Vec2::X;
}

/// Plays for two seconds, and returns where the server and the client have the ball.
fn play() -> Result<[Vec3; 2]> {
    let (mut server, mut client) = (game(), game());
    server.world_mut().host("127.0.0.1:0", Admit::Anyone);
    server.update();
    let session = server.world().resource::<Session>();
    let address = session.address().ok_or("cannot listen on loopback")?;
    client.world_mut().join(address);

    for _ in 0..120 {
        server.update();
        client.update();
        thread::sleep(Duration::from_millis(16));
    }
    Ok([ball(server.world_mut())?, ball(client.world_mut())?])
}

fn ball(world: &mut World) -> Result<Vec3> {
    let mut balls = world.query_filtered::<&Transform, With<Ball>>();
    Ok(balls.single(world)?.translation)
}

fn main() -> Result {
    let [server, client] = play()?;
    println!("The server has the ball at {server:.2}.");
    println!("The client, which runs a little ahead, has it at {client:.2}.");
    Ok(())
}

#[test]
fn the_client_s_input_rolls_the_ball_on_both_peers() {
    for place in play().unwrap() {
        assert!(place.x > 2.0 && place.z.abs() < 0.5, "{place}");
    }
}
