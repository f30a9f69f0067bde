//! The command line.

use std::{
    net::{IpAddr, Ipv4Addr},
    path::PathBuf,
    time::Duration,
};

use bevy_replicon_actors::recording::{Playback, Recorder};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::{
    Game,
    config::{LinkPreset, MAX_BOTS},
};

const DEFAULT_PORT: u16 = 5740;

#[derive(Parser)]
#[command(after_help = "With no command, a server and a client run together on a free port.")]
pub struct Cli {
    #[command(subcommand)]
    pub mode: Option<Mode>,

    /// Read the scene and the settings from this file instead of the built-in one
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Stop after this long [default: 10 for a combined headless run, otherwise never]
    #[arg(long, global = true, value_name = "N", value_parser = seconds)]
    pub seconds: Option<Duration>,

    /// Give the client this simulated link instead of the one in the settings
    #[arg(long, global = true)]
    pub link: Option<LinkPreset>,

    /// Add this many bots instead of the number in the settings
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u8).range(..=i64::from(MAX_BOTS)))]
    pub bots: Option<u8>,

    /// Record the match to this file: the server's, or with `client` what that receives
    #[arg(long, global = true, value_name = "FILE")]
    pub record: Option<PathBuf>,

    /// Play a recording, with the settings that it was made with
    #[arg(long, value_name = "FILE", conflicts_with = "record")]
    pub play: Option<PathBuf>,

    /// Open no window
    #[arg(long, global = true)]
    pub headless: bool,

    /// Draw no shadows, sky or anti-aliasing, for machines without a graphics card
    #[cfg(feature = "demo")]
    #[arg(long, global = true)]
    pub cheap: bool,
}

#[derive(Subcommand)]
pub enum Mode {
    /// Run only a server
    Server {
        /// The address to listen on; 0.0.0.0 lets other machines join
        #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into())]
        address: IpAddr,

        /// The UDP port to listen on; 0 takes a free one
        #[arg(long, default_value_t = DEFAULT_PORT)]
        port: u16,
    },
    /// Run only a client
    Client {
        /// The server's address or host name
        #[arg(long, default_value = "127.0.0.1")]
        address: String,

        /// The server's UDP port
        #[arg(long, default_value_t = DEFAULT_PORT, value_parser = clap::value_parser!(u16).range(1..))]
        port: u16,

        /// Set by a combined run on the process of its second window
        #[cfg(feature = "demo")]
        #[arg(long, hide = true)]
        paired: bool,
    },
}

impl Cli {
    pub fn recorder(&self) -> Result<Option<Recorder>, String> {
        let create = |file: &PathBuf| {
            Recorder::create(file)
                .map_err(|error| format!("cannot record to {}: {error}", file.display()))
        };
        self.record.as_ref().map(create).transpose()
    }

    pub fn playback(&self) -> Result<Option<Playback>, String> {
        if self.play.is_some() && self.mode.is_some() {
            return Err("`--play` needs no server or client. Leave the command out".into());
        }
        let open = |file: &PathBuf| {
            Playback::open(file).map_err(|error| format!("cannot play {}: {error}", file.display()))
        };
        self.play.as_ref().map(open).transpose()
    }

    pub fn parse_for<G: Game>() -> Self {
        let matches = Self::command().name(G::NAME).about(G::ABOUT).get_matches();
        Self::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|length| !length.is_zero())
        .ok_or("expected a number of seconds above zero")
}
