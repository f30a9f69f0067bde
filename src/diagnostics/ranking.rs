//! Ranks actors by the bandwidth that they use, and by how much they are corrected.

use bevy::{
    ecs::{entity::EntityHashMap, system::SystemParam},
    prelude::*,
};

use super::period::Period;
use crate::core::costs::{Costs, MEMORY};

/// Decays each actor's rates, and drops those that are negligible or whose actor is gone.
pub(crate) fn fade(mut costs: ResMut<Costs>, period: Res<Period>, existing: Query<()>) {
    let Costs { bytes, metres } = &mut *costs;
    for (rates, least) in [(bytes, 0.1), (metres, 1e-4)] {
        rates.retain(|&actor, rate| {
            *rate *= (-period.seconds / MEMORY).exp();
            *rate > least && existing.contains(actor)
        });
    }
}

/// Ranks actors by what they have cost over the last few seconds.
/// Without [`ActorDiagnosticsPlugin`](crate::ActorDiagnosticsPlugin) the lists are empty.
#[derive(SystemParam)]
pub struct ActorRanking<'w> {
    costs: Option<Res<'w, Costs>>,
}

impl ActorRanking<'_> {
    /// The actors whose records take the most bytes a second: on a server, to all clients together.
    pub fn most_bytes(&self, count: usize) -> Vec<(Entity, f32)> {
        self.costs
            .as_ref()
            .map_or_else(Vec::new, |costs| highest(&costs.bytes, count))
    }

    /// The actors that a client corrects by the most metres a second.
    pub fn most_corrected(&self, count: usize) -> Vec<(Entity, f32)> {
        self.costs
            .as_ref()
            .map_or_else(Vec::new, |costs| highest(&costs.metres, count))
    }
}

fn highest(rates: &EntityHashMap<f32>, count: usize) -> Vec<(Entity, f32)> {
    let mut ranked: Vec<_> = rates.iter().map(|(&actor, &rate)| (actor, rate)).collect();
    ranked.sort_unstable_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(&b.0)));
    ranked.truncate(count);
    ranked
}
