//! The diagnostics plugin's type, and the paths of the diagnostics that it measures.

use std::time::Duration;

use bevy::diagnostic::DiagnosticPath;

/// Measures the connection and the corrections, into Bevy's `DiagnosticsStore`, four times a second.
///
/// The plugin is not among [`ActorPlugins`](crate::ActorPlugins), and without it nothing is measured. Add it after
/// them. A server's store has the mean over its clients, or the sum for rates a second; each client's own figures are
/// in its `ConnectedClientDiagnostics`. Only a client measures corrections and replays.
#[derive(Default)]
pub struct ActorDiagnosticsPlugin;

impl ActorDiagnosticsPlugin {
    /// Milliseconds to the server and back, including the wait for each peer's next frame.
    pub const ROUND_TRIP: DiagnosticPath = DiagnosticPath::const_new("actors/round_trip");
    /// The round trip's mean deviation, in milliseconds.
    pub const JITTER: DiagnosticPath = DiagnosticPath::const_new("actors/jitter");
    /// The share of snapshots lost, from 0 to 1.
    pub const LOSS: DiagnosticPath = DiagnosticPath::const_new("actors/loss");
    /// Bytes a second from the server, through replicon, with an estimate of the headers. A client
    /// counts only what arrives.
    pub const BYTES_DOWN: DiagnosticPath = DiagnosticPath::const_new("actors/bytes_down");
    /// Bytes a second to the server, through replicon, with an estimate of the headers.
    pub const BYTES_UP: DiagnosticPath = DiagnosticPath::const_new("actors/bytes_up");
    /// The share of the bandwidth budget used in the last second, from 0 to 1.
    pub const BUDGET_USED: DiagnosticPath = DiagnosticPath::const_new("actors/budget_used");
    /// Milliseconds by which the client runs ahead of the server, so that its inputs are in time.
    pub const CLOCK_LEAD: DiagnosticPath = DiagnosticPath::const_new("actors/clock_lead");
    /// The mean distance of a correction, in metres.
    pub const CORRECTION_SIZE: DiagnosticPath = DiagnosticPath::const_new("actors/correction_size");
    /// Snaps a second.
    pub const SNAPS: DiagnosticPath = DiagnosticPath::const_new("actors/snaps");
    /// Physics steps replayed a second.
    pub const REPLAYED_STEPS: DiagnosticPath = DiagnosticPath::const_new("actors/replayed_steps");
    /// Inputs a second that reached the server after their tick. An unchanged input counts only after an outage, since
    /// the server repeats the last input anyway.
    pub const LATE_INPUTS: DiagnosticPath = DiagnosticPath::const_new("actors/late_inputs");
}

pub(crate) fn millis(time: Duration) -> f32 {
    time.as_secs_f32() * 1000.0
}
