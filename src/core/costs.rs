//! Each actor's recent bandwidth and corrections. Server and client add to it, for diagnostics.

use bevy::{ecs::entity::EntityHashMap, prelude::*};

/// The time constant of the moving averages, in seconds.
pub(crate) const MEMORY: f32 = 2.0;

/// Bytes of records and metres of correction a second. Present only with the diagnostics plugin.
#[derive(Resource, Debug, Default)]
pub(crate) struct Costs {
    pub bytes: EntityHashMap<f32>,
    pub metres: EntityHashMap<f32>,
}

impl Costs {
    pub fn add_record(&mut self, actor: Entity, bits: usize) {
        *self.bytes.entry(actor).or_default() += bits as f32 / 8.0 / MEMORY;
    }

    pub fn add_correction(&mut self, actor: Entity, metres: f32) {
        *self.metres.entry(actor).or_default() += metres / MEMORY;
    }
}
