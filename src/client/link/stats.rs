//! A client's connection statistics.

use std::time::Duration;

use bevy::prelude::*;

/// What a client has measured of its connection to the server.
#[derive(Resource, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::client::receive"]
#[reflect(Resource)]
#[non_exhaustive]
pub struct SnapshotStats {
    /// The time to the server and back, including the wait for each peer's next frame.
    pub round_trip: Duration,
    /// The round trip's mean deviation.
    pub jitter: Duration,
    /// The share of recent snapshots that never came, from 0 to 1.
    pub loss: f32,
    /// Snapshots received on this connection.
    pub snapshots: u64,
    /// Actor states in those snapshots.
    pub records: u64,
    /// The total size of those snapshots, without the transport's headers.
    pub bytes: u64,
}

/// The server's statistics about this client, from snapshot headers. Diagnostics read them.
#[derive(Resource, Debug, Default)]
pub(crate) struct ServerReport {
    pub budget_used: f32,
    /// Inputs that arrived late since diagnostics last reset this count.
    pub late_inputs: u32,
    /// The server's wrapping count of late inputs, as last received.
    pub late_count: Option<u8>,
}
