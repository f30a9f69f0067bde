//! What every example game shares: flags, the settings file, the transport, players and bots,
//! windows and the headless report. A game implements [`Game`] and calls [`run`].

// No one game uses all of it.
#![allow(dead_code, unused_imports, unused_macros)]

pub mod chassis;
mod cli;
pub mod config;
#[cfg(test)]
pub mod harness;
pub mod headless;
pub mod peer;
pub mod players;
pub mod report;
pub mod speed;
mod tap;
pub mod transport;
#[cfg(feature = "demo")]
pub mod view;
#[cfg(feature = "demo")]
mod windowed;

use std::process::ExitCode;

use bevy::{
    log::{DEFAULT_FILTER, Level, LogPlugin},
    prelude::*,
};
use serde::de::DeserializeOwned;

use cli::{Cli, Mode};
use config::Config;
use players::Player;

/// The parts in which one game differs from another.
pub trait Game: 'static {
    /// The example's name, as given to `cargo run --example`.
    const NAME: &str;
    /// One line for `--help`.
    const ABOUT: &str;
    /// The text of the built-in settings file.
    const CONFIG: &str;

    /// The `[scene]` table of the settings file. Every peer has it as a resource.
    type Scene: Resource + DeserializeOwned + Clone;

    /// Adds the game to any peer. Replicon, Rapier and `ActorPlugins` are already there.
    fn rules(app: &mut App);

    /// The actor that the server spawns for a player who joins, or for a [`players::Bot`].
    fn player(player: Player, scene: &Self::Scene) -> impl Bundle + use<Self>;

    /// Adds meshes and controls to a peer with a window. That already has lights, a HUD, a camera
    /// that follows the player, and a character's mesh and keys.
    #[cfg(feature = "demo")]
    fn view(app: &mut App);
}

/// Runs the game as the command line asks.
pub fn run<G: Game>() -> ExitCode {
    let cli = Cli::parse_for::<G>();

    // The logger is global, and one process may hold several apps.
    App::new().add_plugins(LogPlugin {
        level: Level::WARN,
        // How a connection ended is reported once, by `transport`.
        filter: format!("{DEFAULT_FILTER},renetcode=off,bevy_replicon_actors::session=off"),
        ..default()
    });

    launch::<G>(&cli).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn launch<G: Game>(cli: &Cli) -> Result<ExitCode, String> {
    let mut config = Config::load(cli.config.as_deref(), G::CONFIG)?;
    if let Some(preset) = cli.link {
        config.link = preset.link();
    }
    config.bots = cli.bots.unwrap_or(config.bots);

    #[cfg(feature = "demo")]
    if !cli.headless {
        if windowed::has_display() {
            return windowed::run::<G>(cli, &config);
        }
        println!("There is no display (DISPLAY is not set), so this run is headless.");
    }
    #[cfg(not(feature = "demo"))]
    if !cli.headless {
        println!(
            "For windows, run: cargo run --example {} --features demo",
            G::NAME
        );
    }

    if let Some(playback) = cli.playback()? {
        print!("{}", headless::play::<G>(&config, playback, cli.seconds)?);
        return Ok(ExitCode::SUCCESS);
    }
    let recorder = cli.recorder()?;
    match &cli.mode {
        None => {
            let length = cli.seconds.unwrap_or(headless::DEFAULT_LENGTH);
            println!(
                "Running a server, a client and {} more for bots over UDP for {} s.",
                config.bots,
                length.as_secs_f32()
            );
            print!("{}", headless::both::<G>(&config, length, recorder)?);
        }
        Some(Mode::Server { address, port }) => {
            headless::server::<G>(&config, (*address, *port).into(), cli.seconds, recorder)?;
        }
        Some(Mode::Client { address, port, .. }) => {
            let server = transport::address(address, *port);
            print!(
                "{}",
                headless::client::<G>(&config, &server, cli.seconds, recorder)?
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}
