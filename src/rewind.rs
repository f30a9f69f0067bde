//! Lag compensation: queries against the world as a client drew it.

mod query;
pub(crate) mod trail;

use std::time::Duration;

use bevy::{platform::collections::HashMap, prelude::*};
pub use query::{Rewind, RewindHit, Rewound};
use serde::{Deserialize, Serialize};

use crate::{
    Correction,
    gather::Gather,
    settings::{Setting, SettingError, add_setting, check, seconds, up_to},
    wire::{ActorId, view::View},
};

pub(crate) fn plugin(app: &mut App) {
    add_setting::<RewindSettings>(app);
    let serving = in_state(bevy_replicon::prelude::ServerState::Running);
    app.init_resource::<trail::Trails>()
        .add_observer(trail::shift)
        .add_systems(
            FixedPostUpdate,
            trail::record
                .after(Gather)
                .in_set(crate::ActorSystems::PreReplication)
                .run_if(serving),
        );
}

/// How far the server rewinds for a client.
#[derive(Resource, Reflect, Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::rewind"]
#[reflect(Resource)]
#[serde(default, deny_unknown_fields)]
pub struct RewindSettings {
    /// The length of the history, and so the furthest back that a client may claim to have seen.
    /// It needs to cover a round trip plus the interpolation delay. Up to 2 s.
    #[serde(with = "seconds")]
    pub max_rewind: Duration,
}

impl Default for RewindSettings {
    fn default() -> Self {
        Self {
            max_rewind: Duration::from_millis(600),
        }
    }
}

impl Setting for RewindSettings {
    fn validate(&self) -> Result<(), SettingError> {
        check!(self, max_rewind in up_to(2))
    }
}

/// On a client's entity: the actors that it does not follow with its default correction.
#[derive(Component, Debug, Default)]
pub(crate) struct Overrides(pub HashMap<ActorId, Correction>);

/// On a controlled actor: what its player saw, as of the current step.
#[derive(Component, Debug, Default)]
pub(crate) struct Sight {
    /// As the last one that came was, against its own input.
    pub usual: Option<View>,
    /// How many ticks late this step's input is.
    pub late: i32,
}
