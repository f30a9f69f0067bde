//! The first game: two players join a server over UDP, walk forwards and push a crate.
//!
//! The three share a process so that one command shows them all. Each would normally be its own
//! program, ending in `app.run()`, as in `character.rs`.

use bevy::{prelude::*, state::app::StatesPlugin};
use bevy_rapier3d::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::prelude::*;

fn game() -> App {
    let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
    let mut app = App::new();
    app.add_plugins((MinimalPlugins, TransformPlugin, StatesPlugin))
        .add_plugins((RepliconPlugins, ActorPlugins, physics))
        .add_systems(OnEnter(ServerState::Running), |mut commands: Commands| {
            let body = (RigidBody::Dynamic, Collider::cuboid(1.0, 0.5, 0.5));
            let place = Transform::from_xyz(0.0, 0.6, -2.0);
            commands.spawn((NetActor::default(), body, place));
        })
        .add_observer(welcome)
        .add_systems(Update, walk)
        .finish();
    app.world_mut().spawn(Collider::cuboid(50.0, 0.1, 50.0));
    app
}

fn welcome(add: On<Add, AuthorizedClient>, others: Query<&Character>, mut commands: Commands) {
    let place = Transform::from_xyz(others.count() as f32 - 0.5, 1.1, 0.0);
    let player = ControlledBy(ClientId::Client(add.entity));
    commands.spawn((Character::default(), player, place));
}

fn walk(mut input: Single<&mut CharacterInput, With<LocallyControlled>>) {
    input.movement = Vec3::NEG_Z;
}

/// Plays for three seconds, and returns where the second player draws each actor.
fn play() -> Result<Vec<Vec3>> {
    let mut apps = [game(), game(), game()];
    apps[0].world_mut().host("127.0.0.1:0", Admit::Anyone);
    apps[0].update();
    let session = apps[0].world().resource::<Session>();
    let address = session.address().ok_or("cannot listen on loopback")?;
    apps[1].world_mut().join(address);
    apps[2].world_mut().join(address);

    for _ in 0..180 {
        apps.iter_mut().for_each(App::update);
        std::thread::sleep(std::time::Duration::from_millis(16));
    }
    let world = apps[2].world_mut();
    let mut poses = world.query::<&DrawnPose>();
    Ok(poses.iter(world).map(|pose| pose.translation).collect())
}

fn main() -> Result {
    for place in play()? {
        println!("The second player draws an actor at {place:.1}.");
    }
    Ok(())
}

#[test]
fn both_players_walk_and_the_crate_is_pushed() {
    let places = play().unwrap();

    assert_eq!(places.len(), 3);
    assert!(places.iter().all(|place| place.z < -4.0), "{places:?}");
}

#[test]
fn the_readme_shows_this_game() {
    let source = include_str!("minimal.rs");
    let game = &source[source.find("use bevy").unwrap()..source.find("/// Plays").unwrap()];

    assert!(include_str!("../README.md").contains(game));
}
