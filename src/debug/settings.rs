//! What the overlay shows, and its keys.

use bevy::prelude::*;

/// What [`ActorDebugPlugin`](crate::ActorDebugPlugin) shows, and its keys. It can be changed at any
/// time.
#[derive(Resource, Reflect, Debug, Clone, Copy, PartialEq)]
#[type_path = "bevy_replicon_actors::debug"]
#[reflect(Resource)]
pub struct DebugSettings {
    /// Whether the panel is open, as it is by default.
    pub panel: bool,
    /// Whether gizmos are drawn, as they are by default.
    pub gizmos: bool,
    /// The keys, which also work while the panel is closed.
    pub keys: DebugKeys,
}

impl Default for DebugSettings {
    fn default() -> Self {
        Self {
            panel: true,
            gizmos: true,
            keys: default(),
        }
    }
}

/// The keys of [`ActorDebugPlugin`](crate::ActorDebugPlugin): `F1` to `F8`, in this order, by
/// default. `None` leaves a key to the game.
#[derive(Reflect, Debug, Clone, Copy, PartialEq, Eq)]
pub struct DebugKeys {
    /// Opens or closes the panel.
    pub panel: Option<KeyCode>,
    /// Shows or hides the gizmos.
    pub gizmos: Option<KeyCode>,
    /// Steps through [`Link::PERFECT`](crate::testing::Link::PERFECT),
    /// [`Link::TYPICAL`](crate::testing::Link::TYPICAL) and
    /// [`Link::BAD`](crate::testing::Link::BAD).
    pub link: Option<KeyCode>,
    /// Raises the delay each way, up to 250 ms and then back to none.
    pub delay: Option<KeyCode>,
    /// Raises the jitter, up to 80 ms and then back to none.
    pub jitter: Option<KeyCode>,
    /// Raises the loss, up to 50% and then back to none.
    pub loss: Option<KeyCode>,
    /// Steps through each [`Correction`](crate::Correction).
    pub correction: Option<KeyCode>,
    /// Flips [`SmoothingSettings::enabled`](crate::SmoothingSettings::enabled).
    pub smoothing: Option<KeyCode>,
}

impl Default for DebugKeys {
    fn default() -> Self {
        Self {
            panel: Some(KeyCode::F1),
            gizmos: Some(KeyCode::F2),
            link: Some(KeyCode::F3),
            delay: Some(KeyCode::F4),
            jitter: Some(KeyCode::F5),
            loss: Some(KeyCode::F6),
            correction: Some(KeyCode::F7),
            smoothing: Some(KeyCode::F8),
        }
    }
}
