//! Works out how much of an actor the game's visibility filters hide from a client. The filters of its carriers (the
//! actors that it is attached to) count too.

use bevy::ecs::{entity_disabling::Disabled, system::SystemParam};
use bevy::prelude::*;
use bevy_replicon::server::visibility::client_visibility::ClientVisibility;

use super::{filter_scopes::Hiding, filters::Filters, pooled_filters::Skipped, presence::Filtered};
use crate::actor::replication::quiet::Replicating;
use crate::actor::ties::hierarchy::Hierarchy;
use crate::core::hierarchy::with_carriers;

#[derive(SystemParam)]
pub(crate) struct Denials<'w, 's> {
    pub filters: Res<'w, Filters>,
    pub hierarchy: Hierarchy<'w, 's>,
    replicated: Query<'w, 's, (), (Replicating, Allow<Disabled>)>,
}

impl Denials<'_, '_> {
    /// What the filters hide of an actor at this moment. The value stored in `Presences` may be older.
    pub fn of(&self, actor: Entity, visibility: &ClientVisibility, skipped: &Skipped) -> Filtered {
        let own = |entity| {
            let hiding = self.filters.hiding(visibility, entity);
            match skipped.entities.contains(&entity) {
                true => hiding.max(Hiding::Updates),
                false => hiding,
            }
        };
        let lineage = with_carriers(Some(actor), |&actor| self.hierarchy.carrier(actor));
        let mut hidings = lineage.map(own);
        let hiding = hidings.next().unwrap_or_default();
        let mut below = hiding;
        let hiding =
            if hidings.any(|carrier| std::mem::replace(&mut below, carrier).leaves_with(carrier)) {
                Hiding::Entity
            } else if self.replicated.contains(actor) {
                hiding
            } else {
                hiding.max(Hiding::Updates)
            };
        let bits = self.filters.denying(visibility, actor);
        Filtered { bits, hiding }
    }
}
