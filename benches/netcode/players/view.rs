//! How truly one player sees the others. The lightyear contender uses this file too.

use serde::{Deserialize, Serialize};

use crate::recording::{Recording, percentile};

#[derive(Serialize, Deserialize, Clone, Copy)]
pub struct View {
    pub off_path_p99_cm: f64,
    /// The median. It is negative for a player who is drawn ahead of the server.
    pub late_ms: f64,
    pub roughness: f64,
    pub kbit_per_second: f64,
}

/// A view, and how it came about.
#[derive(Serialize, Deserialize, Clone)]
pub struct NamedView {
    pub players: String,
    pub link: String,
    pub method: String,
    pub view: View,
}

impl View {
    pub fn new(recording: &Recording, kbit_per_second: f64) -> Self {
        let (mut off_path, mut late) = (Vec::new(), Vec::new());
        for frame in recording.placeable() {
            for player in 0..recording[frame].len() {
                let place = recording.place(frame, player);
                off_path.push(f64::from(place.off_path) * 100.0);
                if recording.is_brisk(frame, player) {
                    late.push((frame as f64 - f64::from(place.frame)) * 1000.0 / 60.0);
                }
            }
        }
        Self {
            off_path_p99_cm: percentile(&mut off_path, 99),
            late_ms: percentile(&mut late, 50),
            roughness: recording.roughness(),
            kbit_per_second,
        }
    }
}

impl NamedView {
    pub const HEADING: [&str; 7] = [
        "Players",
        "Link",
        "Method",
        "Off path, 99%, cm",
        "Late, ms",
        "Roughness",
        "kbit/s",
    ];

    pub fn cells(&self) -> Vec<String> {
        vec![
            self.players.clone(),
            self.link.clone(),
            self.method.clone(),
            format!("{:.1}", self.view.off_path_p99_cm),
            format!("{:.0}", self.view.late_ms),
            format!("{:.2}", self.view.roughness),
            format!("{:.1}", self.view.kbit_per_second),
        ]
    }
}
