//! Actor movement replication for `bevy_replicon` and Rapier.
