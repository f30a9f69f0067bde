//! Reports on a client why the server refused its connection.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::stats::SnapshotStats;
use crate::core::{problems::ActorProblems, time::world_time::WorldTime};
use crate::wire;

pub(crate) fn explain(_: On<ProtocolMismatch>, problems: Res<ActorProblems>) {
    report(&problems, "the server refused this client: it");
}

/// Reports a likely protocol mismatch when a connection ends before any snapshot. Replicon sends
/// its refusal unreliably and disconnects at once, so the refusal often never arrives.
pub(crate) fn suspect(
    stats: Res<SnapshotStats>,
    (method, time): (Res<AuthMethod>, Res<WorldTime>),
    problems: Res<ActorProblems>,
) {
    if stats.snapshots == 0 && !time.is_played && *method == AuthMethod::ProtocolCheck {
        report(
            &problems,
            "the connection ended before the server let this client in. Unless the client left or the link failed, or \
             the server's log gives another cause, the server",
        );
    }
}

fn report(problems: &ActorProblems, opening: &str) {
    problems.report("protocol", || {
        format!(
            "{opening} has another wire version of `bevy_replicon_actors` than this one's ({}), \
             or registers other types. Run the same build on both.",
            wire::VERSION
        )
    });
}
