//! What a client knows of its connection.

use std::{fmt::Debug, time::Duration};

use bevy::prelude::*;

/// What a client has measured of its connection to the server.
#[derive(Resource, Reflect, Debug, Clone, Copy, Default)]
#[type_path = "bevy_replicon_actors::client::receive"]
#[reflect(Resource)]
#[non_exhaustive]
pub struct SnapshotStats {
    /// To the server and back, waiting for frames included.
    pub round_trip: Duration,
    /// The round trip's mean deviation.
    pub jitter: Duration,
    /// The share of recent snapshots that never came, from 0 to 1.
    pub loss: f32,
    /// Snapshots received on this connection.
    pub snapshots: u64,
    /// Actor states in them.
    pub records: u64,
    /// Their size, without the transport's headers.
    pub bytes: u64,
}

/// What the server says of this client, for diagnostics.
#[derive(Resource, Debug, Default)]
pub(crate) struct ServerReport {
    pub budget_used: f32,
    /// Since this was last taken.
    pub late_inputs: u32,
    pub late_count: Option<u8>,
}
