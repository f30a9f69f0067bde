//! Runs peers in windows. A process has one event loop, so a second window is a second process.

use std::{
    env, io,
    net::SocketAddr,
    process::{Child, Command, ExitCode, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use bevy::{log::LogPlugin, prelude::*, window::Monitor, winit::WinitSettings};

use super::{
    Game,
    cli::{Cli, Mode},
    config::Config,
    headless::record,
    peer,
    players::HomeTeam,
    transport,
    view::{self, Look, Side},
};

/// In logical pixels, where the screen has room.
const WINDOW_SIZE: Vec2 = Vec2::new(960.0, 640.0);

/// Asked before Bevy is, which panics without one. On Linux this build speaks X11 only.
pub fn has_display() -> bool {
    cfg!(any(windows, target_os = "macos"))
        || env::var_os("DISPLAY").is_some_and(|name| !name.is_empty())
}

pub fn run<G: Game>(cli: &Cli, config: &Config<G::Scene>) -> Result<ExitCode, String> {
    if let Some(playback) = cli.playback()? {
        let mut app = window::<G>(cli, config, Side::Playback);
        return Ok(code_of(app.insert_resource(playback).run()));
    }
    let exit = match &cli.mode {
        None => both::<G>(cli, config)?,
        Some(Mode::Server { address, port }) => {
            let mut app = window::<G>(cli, config, Side::Server);
            transport::announce(&mut app);
            transport::listen(&mut app, (*address, *port).into());
            app.add_systems(Update, watch_server);
            record(&mut app, cli.recorder()?);
            app.run()
        }
        Some(Mode::Client {
            address,
            port,
            paired,
        }) => {
            let server = transport::address(address, *port);
            let mut app = window::<G>(cli, config, Side::Client);
            transport::connect(&mut app, &server, config.link);
            app.add_systems(Update, watch_connection);
            if *paired {
                app.add_systems(Update, take_half_the_screen);
                exit_with_parent(&mut app);
            } else {
                record(&mut app, cli.recorder()?);
            }
            app.run()
        }
    };
    Ok(code_of(exit))
}

fn code_of(exit: AppExit) -> ExitCode {
    match exit {
        AppExit::Success => ExitCode::SUCCESS,
        AppExit::Error(code) => code.get().into(),
    }
}

fn both<G: Game>(cli: &Cli, config: &Config<G::Scene>) -> Result<AppExit, String> {
    let mut app = window::<G>(cli, config, Side::Server);
    transport::listen(&mut app, transport::FREE_PORT);
    record(&mut app, cli.recorder()?);

    let client = Arc::new(Mutex::new(None));
    let watched = client.clone();
    let keep_client = move |world: &mut World| {
        if let Ok(mut client) = watched.lock() {
            watch_client(world, &mut client);
        }
    };
    let exit = app
        .add_systems(Update, (take_half_the_screen, watch_server, keep_client))
        .run();

    // Waiting closes the client's standard input, which tells it to go.
    let client = client.lock().ok().and_then(|mut client| client.take());
    match client.map(|mut client| client.wait()) {
        Some(Ok(status)) if !status.success() => Ok(AppExit::error()),
        Some(Err(_)) => Ok(AppExit::error()),
        _ => Ok(exit),
    }
}

/// Starts the client's window once the server has a port, and exits when that window does.
fn watch_client(world: &mut World, client: &mut Option<Child>) {
    if let Some(child) = client {
        if let Ok(Some(_)) = child.try_wait() {
            finish(world, Ok(()));
        }
    } else if let Ok(Some(address)) = transport::bound(world) {
        match spawn_client(address) {
            Ok(child) => *client = Some(child),
            Err(error) => {
                let error = format!("cannot start the client's window: {error}");
                finish(world, Err(error));
            }
        }
    }
}

/// Starts this program again, with the same flags, as a client of `server`.
fn spawn_client(server: SocketAddr) -> io::Result<Child> {
    Command::new(env::current_exe()?)
        .args(["client", "--paired", "--port", &server.port().to_string()])
        .args(env::args_os().skip(1))
        .stdin(Stdio::piped())
        .spawn()
}

/// The pipe from the parent closes however the parent ends, even if it is killed.
fn exit_with_parent(app: &mut App) {
    let pipe = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    app.add_systems(Update, move |mut exit: MessageWriter<AppExit>| {
        if pipe.is_finished() {
            exit.write(AppExit::Success);
        }
    });
}

fn window<G: Game>(cli: &Cli, config: &Config<G::Scene>, side: Side) -> App {
    let window = WindowPlugin {
        primary_window: Some(Window {
            title: format!("{}: {}", G::NAME, side.name()),
            resolution: WINDOW_SIZE.as_uvec2().into(),
            ..default()
        }),
        ..default()
    };

    let mut app = App::new();
    app.add_plugins(DefaultPlugins.set(window).disable::<LogPlugin>())
        // Only one window has the focus, and both must keep up.
        .insert_resource(WinitSettings::continuous())
        .insert_resource(if cli.cheap { Look::Cheap } else { Look::Full })
        .insert_resource(HomeTeam {
            host: true,
            bots: config.bots,
        })
        .insert_resource(side);
    peer::add_game::<G>(&mut app, config);
    app.add_plugins(view::plugin);
    G::view(&mut app);
    if let Some(length) = cli.seconds {
        app.add_systems(Update, exit_after(length));
    }
    app
}

fn exit_after(length: Duration) -> impl Fn(&mut World) {
    move |world| {
        if world.resource::<Time<Real>>().elapsed() < length {
            return;
        }
        match world.resource() {
            Side::Server | Side::Playback => finish(world, Ok(())),
            Side::Client => finish(world, transport::answered(world)),
        }
    }
}

fn watch_server(world: &mut World) {
    if let Err(error) = transport::bound(world) {
        finish(world, Err(error));
    }
}

fn watch_connection(world: &mut World) {
    match transport::still_open(world) {
        Ok(true) => {}
        Ok(false) => {
            println!("The server closed the connection.");
            finish(world, Ok(()));
        }
        Err(error) => finish(world, Err(error)),
    }
}

fn finish(world: &mut World, result: Result<(), String>) {
    if !world.resource::<Messages<AppExit>>().is_empty() {
        return;
    }
    world.write_message(match result {
        Ok(()) => AppExit::Success,
        Err(error) => {
            eprintln!("error: {error}");
            AppExit::error()
        }
    });
}

/// Puts the server left of the screen's centre and the client right of it, once.
fn take_half_the_screen(
    side: Res<Side>,
    monitors: Query<&Monitor>,
    mut window: Single<&mut Window>,
    mut placed: Local<bool>,
) {
    // The main screen is the one at the desktop's origin.
    let main = monitors
        .iter()
        .min_by_key(|monitor| monitor.physical_position.abs().element_sum());
    let Some(monitor) = main.filter(|_| !*placed) else {
        return;
    };
    *placed = true;

    let screen = monitor.physical_size().as_vec2();
    let wanted = WINDOW_SIZE * monitor.scale_factor as f32;
    let size = wanted
        * (screen / Vec2::new(2.0, 1.0) / wanted)
            .min_element()
            .min(1.0);
    let left = match *side {
        Side::Server => screen.x / 2.0 - size.x,
        Side::Client | Side::Playback => screen.x / 2.0,
    };
    let corner = Vec2::new(left, (screen.y - size.y) / 2.0).as_ivec2();
    window.position = WindowPosition::At(monitor.physical_position + corner);
    window
        .resolution
        .set_physical_resolution(size.x as u32, size.y as u32);
}
