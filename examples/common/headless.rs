//! Runs peers with no window, in real time.

use std::{
    net::SocketAddr,
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use bevy::prelude::*;
use bevy_replicon::prelude::*;
use bevy_replicon_actors::{
    NetActor,
    recording::{Playback, Recorder},
    testing::Link,
};

use super::{
    Game,
    config::Config,
    peer::{self, STEPS_PER_SECOND},
    players::{self, HomeTeam},
    report::Report,
    tap::Tap,
    transport,
};

/// How long a combined run lasts unless told otherwise.
pub const DEFAULT_LENGTH: Duration = Duration::from_secs(10);

/// Runs a server and a client in turn, so that they can be compared on every frame. Each bot is a
/// further client, with a connection and a thread of its own.
pub fn both<G: Game>(
    config: &Config<G::Scene>,
    length: Duration,
    recorder: Option<Recorder>,
) -> Result<Report, String> {
    let mut server = start::<G>(config, |app| transport::listen(app, transport::FREE_PORT));
    record(&mut server, recorder);
    let address = transport::listening(&mut server)?;
    let (mut tap, tapped) =
        Tap::before(address).map_err(|error| format!("cannot open a socket: {error}"))?;
    let join =
        |at: SocketAddr| start::<G>(config, |app| connect_bot(app, &at.to_string(), config.link));
    let mut client = join(tapped);

    let mut report = Report::new(config.link);
    let running = AtomicBool::new(true);
    let play = || {
        let mut bot = join(address);
        each_frame(Some(length), || {
            bot.update();
            Ok(running.load(Ordering::Relaxed) && transport::still_open(bot.world())?)
        })
    };
    thread::scope(|scope| {
        let bots: Vec<_> = (0..config.bots).map(|_| scope.spawn(play)).collect();
        let result = each_frame(Some(length), || {
            server.update();
            tap.pass();
            client.update();
            tap.pass();
            report.read_client(client.world_mut());
            report.bytes = tap.bytes;
            report.compare(server.world_mut(), client.world_mut());
            transport::still_open(client.world())
        });
        running.store(false, Ordering::Relaxed);
        bots.into_iter().fold(result, |result, bot| {
            result.and(bot.join().unwrap_or(Err("a bot panicked".into())))
        })
    })?;
    finish_recording(&mut server)?;
    report.checked()
}

pub fn server<G: Game>(
    config: &Config<G::Scene>,
    address: SocketAddr,
    length: Option<Duration>,
    recorder: Option<Recorder>,
) -> Result<(), String> {
    let mut server = start::<G>(config, |app| {
        app.insert_resource(HomeTeam {
            host: false,
            bots: config.bots,
        });
        transport::announce(app);
        transport::listen(app, address);
    });
    record(&mut server, recorder);
    transport::listening(&mut server)?;

    each_frame(length, || {
        server.update();
        Ok(true)
    })?;
    finish_recording(&mut server)?;
    hang_up(server);
    Ok(())
}

/// Runs a client until its time is up or the server closes.
pub fn client<G: Game>(
    config: &Config<G::Scene>,
    server: &str,
    length: Option<Duration>,
    recorder: Option<Recorder>,
) -> Result<Report, String> {
    let mut client = start::<G>(config, |app| {
        let news = format!("Connected to {server}.");
        app.add_systems(OnEnter(ClientState::Connected), move || println!("{news}"));
        connect_bot(app, server, config.link);
    });
    record(&mut client, recorder);

    let mut report = Report::new(config.link);
    each_frame(length, || {
        client.update();
        let open = transport::still_open(client.world())?;
        if open {
            report.read_client(client.world_mut());
        } else {
            println!("The server closed the connection.");
        }
        Ok(open)
    })?;
    transport::answered(client.world())?;
    finish_recording(&mut client)?;
    hang_up(client);
    report.checked()
}

/// Plays a recording at the top speed, and tells what it holds.
pub fn play<G: Game>(
    config: &Config<G::Scene>,
    mut playback: Playback,
    length: Option<Duration>,
) -> Result<String, String> {
    playback.set_speed(8.0);
    let mut app = start::<G>(config, |_| {});
    app.insert_resource(playback);
    each_frame(length, || {
        app.update();
        let playback = app.world().resource::<Playback>();
        playback
            .error()
            .map_or(Ok(!playback.is_paused()), |error| Err(error.to_string()))
    })?;
    let world = app.world_mut();
    let actors = world.query::<&NetActor>().iter(world).count();
    let playback = world.resource::<Playback>();
    let mut summary = format!(
        "Played {:.1} s of {:.1} s, and ended with {actors} actors and {} players.\n",
        playback.position().as_secs_f32(),
        playback.duration().as_secs_f32(),
        playback.players().len()
    );
    for mark in playback.marks() {
        summary += &format!("{:7.1} s  {:?}\n", mark.position.as_secs_f32(), mark.name);
    }
    Ok(summary)
}

pub fn record(app: &mut App, recorder: Option<Recorder>) {
    if let Some(recorder) = recorder {
        app.insert_resource(recorder);
    }
}

fn finish_recording(app: &mut App) -> Result<(), String> {
    let recorder = app.world_mut().remove_resource::<Recorder>();
    recorder
        .map_or(Ok(()), Recorder::finish)
        .map_err(|error| format!("the recording failed: {error}"))
}

/// With no window there are no keys, so a bot plays.
fn connect_bot(app: &mut App, server: &str, link: Link) {
    transport::connect(app.add_plugins(players::autopilot), server, link);
}

fn start<G: Game>(config: &Config<G::Scene>, open: impl FnOnce(&mut App)) -> App {
    let mut app = peer::headless::<G>(config);
    open(&mut app);
    app.finish();
    app.cleanup();
    app
}

/// Gives the transport a last frame, in which it tells the other side.
fn hang_up(mut app: App) {
    app.world_mut().write_message(AppExit::Success);
    app.update();
}

/// Calls `frame` at the rate of the physics, while it returns true and there is time left.
fn each_frame(
    length: Option<Duration>,
    mut frame: impl FnMut() -> Result<bool, String>,
) -> Result<(), String> {
    let period = Duration::from_secs_f64(1.0 / STEPS_PER_SECOND);
    let started = Instant::now();
    let mut due = started;
    while length.is_none_or(|length| started.elapsed() < length) && frame()? {
        let now = Instant::now();
        due = now.max(due + period);
        thread::sleep(due - now);
    }
    Ok(())
}
