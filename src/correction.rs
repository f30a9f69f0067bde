//! Brings a client's actors to where the server has them.

#[cfg(feature = "client")]
pub(crate) mod history;
#[cfg(feature = "client")]
pub(crate) mod path;
#[cfg(feature = "client")]
pub(crate) mod predict;
#[cfg(feature = "client")]
pub(crate) mod rest;
#[cfg(feature = "client")]
pub(crate) mod riding;
pub(crate) mod settings;
pub(crate) mod steer;
#[cfg(feature = "client")]
mod steering;

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::{RigidBodyState, Setting, SettingError, Tick};

#[cfg(feature = "client")]
pub(crate) fn plugin(app: &mut App) {
    use bevy_replicon::prelude::ClientState;

    use crate::{client::reparent::reparent, control::Control, frames::Seat};

    let connected = || in_state(ClientState::Connected);
    let has_seeds = |seeds: Res<predict::Seeds>| !seeds.list.is_empty();
    let correct = (
        riding::carry,
        riding::rest_frames,
        steering::steer,
        predict::find_seeds,
        predict::predict.run_if(has_seeds),
        predict::drift::pull,
        rest::keep_rest,
    );
    app.init_resource::<rest::Held>()
        .init_resource::<predict::Seeds>()
        .init_resource::<predict::Effort>()
        .add_observer(history::shift)
        .add_systems(First, predict::begin_frame)
        .add_systems(
            FixedPreUpdate,
            (reparent, path::walk)
                .chain()
                .before(Seat)
                .run_if(connected()),
        )
        .add_systems(
            FixedUpdate,
            (rest::release, correct.chain().run_if(connected()))
                .chain()
                .in_set(Control::Reconcile),
        )
        .add_systems(
            FixedPostUpdate,
            history::record
                .after(crate::ActorSystems::PreReplication)
                .run_if(connected()),
        );
}

/// How a client follows the server's actors. Override it for one actor with
/// [`ActorOverride`](crate::ActorOverride).
#[derive(
    Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, Default, PartialEq, Eq, Hash,
)]
#[type_path = "bevy_replicon_actors::correction"]
#[reflect(Resource)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Correction {
    /// Unreal's default: a corrective velocity, and a hard snap when stuck. Actors are about half a
    /// round trip behind. Tune it with [`SteerSettings`](crate::SteerSettings).
    Steer,
    /// A kinematic body on a curve between received states, behind by a delay that adapts to the
    /// link. For scenery that must never be guessed.
    Interpolate,
    /// Each received state is replayed through Rapier to the client's present. For anything that a
    /// player touches. Tune it with [`PredictSettings`](crate::PredictSettings).
    #[default]
    Predict,
}

impl Setting for Correction {
    fn validate(&self) -> Result<(), SettingError> {
        Ok(())
    }
}

/// The server's state that a client's simulating body is being brought to.
#[derive(Component, Reflect, Debug, Clone, Copy)]
#[type_path = "bevy_replicon_actors::correction"]
#[reflect(Component)]
#[non_exhaustive]
pub struct PhysicsTarget {
    /// The latest received state or, while the server stays silent, where that state leads.
    pub state: RigidBodyState,
    /// The server's tick for that state.
    pub tick: Tick,
    /// The client's tick when it was set.
    pub arrived: Tick,
    /// Whether steering has reached it.
    pub(crate) restored: bool,
    #[reflect(ignore)]
    pub(crate) progress: steer::Progress,
}

impl PhysicsTarget {
    pub(crate) fn new(state: RigidBodyState, tick: Tick, arrived: Tick) -> Self {
        Self {
            state,
            tick,
            arrived,
            restored: false,
            progress: steer::Progress::at(state.position),
        }
    }

    pub(crate) fn shift(&mut self, by: Vec3) {
        self.state.position += by;
        self.progress.shift(by);
    }

    pub(crate) fn renew(&mut self, state: RigidBodyState, tick: Tick, arrived: Tick) {
        // Unreal drops a target once it is reached, so the next one starts afresh.
        let progress = if self.restored {
            steer::Progress::at(state.position)
        } else {
            self.progress
        };
        *self = Self {
            progress,
            ..Self::new(state, tick, arrived)
        };
    }
}
