//! Lag compensation: queries against the world as a client drew it.

pub(crate) mod history;
pub(crate) mod query;
pub(crate) mod settings;
pub(crate) mod view;

use bevy::prelude::*;

use self::settings::RewindSettings;
use super::gather::Gather;
use crate::core::settings::{Overrides, add_setting};
use crate::core::{sets::ActorSystems, stages::Stage};

pub(crate) fn plugin(app: &mut App) {
    add_setting::<RewindSettings>(app, Overrides::Nowhere);
    let serving = in_state(bevy_replicon::prelude::ServerState::Running);
    app.init_resource::<history::PoseHistories>()
        .add_observer(history::shift)
        .add_observer(history::note_size)
        .add_systems(
            Stage::AfterStep,
            history::record
                .after(Gather)
                .in_set(ActorSystems::PreReplication)
                .run_if(serving),
        );
}
