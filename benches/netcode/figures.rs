//! What a run measures, and for how long. The lightyear contender uses this file too.

use serde::{Deserialize, Serialize};

use crate::{players::NamedView, recording::Error, scene::Scene};

pub const WARM_UP_TICKS: u32 = 4 * 60;
pub const MEASURED_TICKS: u32 = 20 * 60;

#[derive(Serialize, Deserialize, Clone, Copy)]
pub struct Figures {
    /// Against the server's present. Drawing between fixed steps may trail it by up to a tick.
    pub error: Error,
    /// Against the server at whatever delay fits best.
    pub delayed_error: Error,
    pub roughness: f64,
    pub kbit_per_second: f64,
    /// The client's frame time over that of the scene offline.
    pub client_cost: f64,
    /// The server's frame time less that of the scene offline.
    pub server_cost_ms: f64,
}

/// The file in which another program leaves its figures.
#[derive(Serialize, Deserialize)]
pub struct Stored {
    /// All on the typical link.
    pub runs: Vec<StoredRun>,
    #[serde(default)]
    pub views: Vec<NamedView>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    pub scene: Scene,
    pub method: String,
    pub figures: Figures,
}

impl Figures {
    pub const HEADING: [&str; 8] = [
        "Error, cm",
        "99%, cm",
        "Best delay, ms",
        "Error then, cm",
        "Roughness",
        "kbit/s",
        "Client cost",
        "Server, ms",
    ];

    pub fn cells(&self) -> [String; 8] {
        [
            format!("{:.2}", self.error.mean_cm),
            format!("{:.1}", self.error.p99_cm),
            format!("{:.0}", self.delayed_error.shift_ticks * 1000.0 / 60.0),
            format!("{:.2}", self.delayed_error.mean_cm),
            format!("{:.2}", self.roughness),
            format!("{:.1}", self.kbit_per_second),
            format!("{:.2}", self.client_cost),
            format!("{:.2}", self.server_cost_ms),
        ]
    }
}
