//! What the server knows of how a player draws the world.

use bevy::{platform::collections::HashMap, prelude::*};

use crate::core::correction::Correction;
use crate::wire::{id::ActorId, view::View};

/// On a client's entity: the actors that it does not follow with its default correction.
#[derive(Component, Debug, Default)]
pub(crate) struct Overrides(pub HashMap<ActorId, Correction>);

/// On a controlled actor: what its player saw, as of the current step.
#[derive(Component, Debug, Default)]
pub(crate) struct PlayerView {
    /// The latest view received, with its lags relative to the tick of the input that carried it.
    pub view: Option<View>,
    /// How many ticks late this step's input is, if it holds a press. Otherwise zero.
    pub late: i32,
}
