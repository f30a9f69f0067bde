//! The system sets that order the client's modules, and helpers to register their systems.

use bevy::prelude::*;
use bevy_replicon::prelude::*;

/// The parts of `Stage::OnRep`, in order.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum OnRep {
    /// The actors that replicon has spawned become proxies.
    Adopt,
    /// Snapshots are decoded into each `SnapshotBuffer`.
    Decode,
    /// Predicted spawns are confirmed or rejected.
    Confirm,
    /// Each proxy gets its `Plan` and its new state.
    Route,
    /// New proxies on a path get their lagged poses.
    Lag,
    /// Joints are made between the proxies that exist.
    Join,
}

/// The parts of leaving `ClientState::Connected`, in order.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Disconnect {
    /// `Time<Virtual>` is restored, and a likely refusal by the server is reported.
    Link,
    /// The proxies are despawned.
    Life,
    /// Resources go back to their defaults.
    Reset,
}

/// Turns slices into replicon's updates, in `Stage::BeforeReceive`.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct JoinSlices;

/// Stores a step's result in each `History`. Lags are chosen before that, and drawn after.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct RecordHistory;

pub(crate) fn connected() -> impl FnMut(Option<Res<State<ClientState>>>) -> bool + Clone {
    in_state(ClientState::Connected)
}

/// Adds a resource that lasts for one connection.
pub(crate) fn per_connection<R: Resource + Default>(app: &mut App) {
    let reset = |mut commands: Commands| commands.insert_resource(R::default());
    app.init_resource::<R>().add_systems(
        OnExit(ClientState::Connected),
        reset.in_set(Disconnect::Reset),
    );
}
