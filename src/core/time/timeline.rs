//! The times at which a client can place or draw an actor.

use crate::core::correction::Correction;

/// How far behind the client's present an actor is. `Delays` holds the length of each in ticks.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Timeline {
    /// The present, for an actor that this peer moves itself. It never waits for snapshots.
    #[default]
    Local,
    /// The present, extrapolated from the newest received state.
    Present,
    /// Behind by the age of a snapshot when it arrives.
    Arrival,
    /// Far enough behind to lie between two received states.
    Interpolation,
    /// Behind by the actor's own lag, which `client/lag` chooses on each step.
    Lagged,
}

impl Timeline {
    /// The timeline on which `correction` draws a body that is out of the player's reach.
    pub fn of(correction: Correction) -> Self {
        match correction {
            Correction::Steer => Self::Arrival,
            Correction::Interpolate => Self::Interpolation,
            Correction::Predict => Self::Present,
            Correction::Auto => Self::Lagged,
        }
    }
}
