//! A dedicated server that admits only players with tokens. Run it with no arguments for its commands.
//!
//! `token` stands for a login service, which would check who the player is and answer over HTTPS.

use std::{env, fs, io::Write, time::Duration};

use bevy::{app::ScheduleRunnerPlugin, log::LogPlugin, prelude::*, state::app::StatesPlugin};
use bevy_rapier3d::prelude::*;
use bevy_replicon::{prelude::*, shared::backend::connected_client::NetworkId};
use bevy_replicon_actors::prelude::*;

const USAGE: &str = "\
Run these in turn, each after `cargo run --example dedicated --`:
  key server.key                                  makes the server's secret
  serve server.key 127.0.0.1:5740                 runs the server
  token server.key 127.0.0.1:5740 7 player.token  lets player 7 in once, within a minute
  join player.token                               runs that player";

fn main() -> AppExit {
    let words: Vec<_> = env::args().skip(1).collect();
    let words: Vec<_> = words.iter().map(String::as_str).collect();
    match command(&words) {
        Ok(Some(mut app)) => app.add_plugins(LogPlugin::default()).run(),
        Ok(None) => AppExit::Success,
        Err(error) => {
            eprintln!("error: {error}");
            AppExit::error()
        }
    }
}

/// Carries out a command, and returns the app to run if it has one.
fn command(words: &[&str]) -> Result<Option<App>, Box<dyn std::error::Error>> {
    let read = |file| fs::read(file).map_err(|error| format!("cannot read {file}: {error}"));
    let mut app = game();
    match *words {
        ["key", file] => {
            write_secret(file, &TokenKey::generate().to_bytes())?;
            return Ok(None);
        }
        ["token", key, server, player, file] => {
            let key = TokenKey::from_bytes(&read(key)?)?;
            let token = key.issue(player.parse()?, server.parse()?, Duration::from_secs(60))?;
            write_secret(file, &token.to_bytes())?;
            return Ok(None);
        }
        // On 0.0.0.0 or behind a router, also set `SessionSettings::public_addresses`.
        ["serve", key, address] => {
            let key = TokenKey::from_bytes(&read(key)?)?;
            app.world_mut().host(address, Admit::Tokens(key));
        }
        ["join", token] => app.world_mut().join(JoinToken::from_bytes(&read(token)?)?),
        _ => return Err(format!("expected a command. {USAGE}").into()),
    }
    Ok(Some(app))
}

/// Writes a new file, which on Unix only its owner can read.
fn write_secret(file: &str, bytes: &[u8]) -> Result<(), String> {
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let created = options.write(true).create_new(true).open(file);
    created
        .and_then(|mut created| created.write_all(bytes))
        .map_err(|error| format!("cannot create {file}: {error}"))
}

fn game() -> App {
    // With no window to wait for, the loop would use a whole core.
    let frames = ScheduleRunnerPlugin::run_loop(Duration::from_secs_f64(1.0 / 64.0));
    let physics = RapierPhysicsPlugin::<NoUserData>::default().in_fixed_schedule();
    let mut app = App::new();
    app.add_plugins((MinimalPlugins.set(frames), TransformPlugin, StatesPlugin))
        .add_plugins((RepliconPlugins, ActorPlugins, physics))
        .add_observer(welcome)
        .add_observer(|left: On<Remove, ControlledBy>, mut commands: Commands| {
            commands.entity(left.entity).try_despawn();
        })
        .add_observer(|_: On<Add, LocallyControlled>| info!("this player has a character"))
        // The crate has logged the reason.
        .add_observer(|_: On<SessionFailed>, mut exit: MessageWriter<AppExit>| {
            exit.write(AppExit::error());
        });
    app.world_mut().spawn(Collider::cuboid(50.0, 0.1, 50.0));
    app
}

/// The id comes from the token, so the server can trust it.
fn welcome(add: On<Add, AuthorizedClient>, ids: Query<&NetworkId>, mut commands: Commands) {
    if let Ok(id) = ids.get(add.entity) {
        info!("player {} joined", id.get());
        let player = ControlledBy(ClientId::Client(add.entity));
        let place = Transform::from_xyz(0.0, 1.1, 0.0);
        commands.spawn((Character::default(), player, place));
    }
}

#[test]
fn a_player_with_a_token_gets_a_character() {
    let folder = env::temp_dir().join(format!("dedicated-{}", std::process::id()));
    fs::create_dir(&folder).unwrap();
    let [key, token] = ["key", "token"].map(|name| folder.join(name).display().to_string());
    let run = |words: &[&str]| command(words).unwrap();

    run(&["key", &key]);
    let mut server = run(&["serve", &key, "127.0.0.1:0"]).unwrap();
    server.finish();
    server.update();
    let address = server.world().resource::<Session>().address().unwrap();
    run(&["token", &key, &address.to_string(), "7", &token]);
    let mut client = run(&["join", &token]).unwrap();
    client.finish();
    fs::remove_dir_all(folder).unwrap();

    let mut own = client.world_mut().query::<&LocallyControlled>();
    assert!((0..600).any(|_| {
        server.update();
        client.update();
        std::thread::sleep(Duration::from_millis(16));
        own.single(client.world()).is_ok()
    }));
    let mut ids = server.world_mut().query::<&NetworkId>();
    assert_eq!(ids.single(server.world()).unwrap().get(), 7);
}
