//! A character's events in the form that is sent, replayed and recorded.

use bevy::prelude::*;
use serde::{Deserialize, Serialize};

use crate::simulation::character::motion::MovementMode;

/// Any of a character's events, in the form that is sent to clients.
#[derive(Serialize, Deserialize, Debug, Clone, Copy, PartialEq)]
pub(crate) enum Incident {
    Landed {
        speed: f32,
    },
    Jumped {
        in_air: bool,
    },
    Hit {
        other: Option<Entity>,
        offset: Vec3,
        normal: Vec3,
        speed: f32,
    },
    Crushed {
        by: Option<Entity>,
    },
    ModeChanged {
        from: MovementMode,
        to: MovementMode,
    },
}
