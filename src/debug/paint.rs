//! What each colour of the gizmos means.

use bevy::prelude::*;

use crate::actor::{net_actor::NetRole, plan::Mover};
use crate::core::time::timeline::Timeline;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Paint {
    Authority,
    Controlled,
    Predicted,
    Between,
    Known,
    Interpolated,
    Steered,
    Asleep,
    Received,
    MeshOffset,
    Snap,
}

impl Paint {
    pub const ALL: [Self; 11] = [
        Self::Authority,
        Self::Controlled,
        Self::Asleep,
        Self::Predicted,
        Self::Between,
        Self::Known,
        Self::Interpolated,
        Self::Steered,
        Self::Received,
        Self::MeshOffset,
        Self::Snap,
    ];

    /// `lag` is how far in the past the actor is drawn under `Correction::Auto`, as a fraction of the maximum.
    pub fn of_body(role: NetRole, mover: Mover, lag: f32, asleep: bool) -> Self {
        match (role, mover.timeline()) {
            (NetRole::AutonomousProxy, _) => Self::Controlled,
            _ if asleep => Self::Asleep,
            (NetRole::Authority, _) | (_, Timeline::Local) => Self::Authority,
            (_, Timeline::Present | Timeline::Lagged) => match lag {
                ..0.02 => Self::Predicted,
                ..0.98 => Self::Between,
                _ => Self::Known,
            },
            (_, Timeline::Interpolation) => Self::Interpolated,
            (_, Timeline::Arrival) => Self::Steered,
        }
    }

    pub const fn colour(self) -> Color {
        match self {
            Self::Authority => Color::srgb(1.0, 0.6, 0.2),
            Self::Controlled => Color::srgb(0.45, 1.0, 0.35),
            Self::Predicted => Color::srgb(0.2, 0.9, 1.0),
            Self::Between => Color::srgb(0.1, 0.8, 0.6),
            Self::Known => Color::srgb(0.2, 0.4, 1.0),
            Self::Interpolated => Color::srgb(0.62, 0.5, 1.0),
            Self::Steered => Color::srgb(1.0, 0.45, 0.85),
            Self::Asleep => Color::srgb(0.42, 0.46, 0.56),
            Self::Received => Color::WHITE,
            Self::MeshOffset => Color::srgb(1.0, 0.92, 0.2),
            Self::Snap => Color::srgb(1.0, 0.2, 0.2),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Authority => "authority",
            Self::Controlled => "controlled",
            Self::Predicted => "predicted",
            Self::Between => "between",
            Self::Known => "known",
            Self::Interpolated => "interpolated",
            Self::Steered => "steered",
            Self::Asleep => "asleep",
            Self::Received => "received",
            Self::MeshOffset => "mesh offset",
            Self::Snap => "snap",
        }
    }
}
