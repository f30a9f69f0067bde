//! Which of replicon's rules apply to an archetype. Replicon keeps its own test private.

use bevy::ecs::archetype::Archetype;
use bevy_replicon::shared::replication::rules::{
    ReplicationRule, ReplicationRules, filter::FilterRule,
};

/// The rules that match, highest priority first.
pub(crate) fn rules_for<'a>(
    rules: &'a ReplicationRules,
    archetype: &'a Archetype,
) -> impl Iterator<Item = &'a ReplicationRule> {
    rules.iter().filter(|rule| {
        rule.components.iter().all(|own| archetype.contains(own.id))
            && rule.filters.iter().all(|own| passes(own, archetype))
    })
}

fn passes(filter: &FilterRule, archetype: &Archetype) -> bool {
    match filter {
        FilterRule::With(id) => archetype.contains(*id),
        FilterRule::Without(id) => !archetype.contains(*id),
        FilterRule::Or(any) => any.iter().any(|own| passes(own, archetype)),
    }
}
