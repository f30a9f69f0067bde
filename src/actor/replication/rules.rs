//! Which of replicon's rules apply to an archetype. Replicon keeps its own test private.

use bevy::ecs::{archetype::Archetype, component::ComponentId};
use bevy_replicon::shared::replication::rules::{
    ReplicationRule, ReplicationRules, filter::FilterRule,
};

/// The rules that match, highest priority first.
pub(crate) fn rules_for<'a>(
    rules: &'a ReplicationRules,
    archetype: &'a Archetype,
) -> impl Iterator<Item = &'a ReplicationRule> {
    rules_where(rules, |id| archetype.contains(id))
}

/// The rules that match an entity which `has` these components.
pub(crate) fn rules_where(
    rules: &ReplicationRules,
    has: impl Fn(ComponentId) -> bool,
) -> impl Iterator<Item = &ReplicationRule> {
    rules.iter().filter(move |rule| {
        rule.components.iter().all(|own| has(own.id))
            && rule.filters.iter().all(|own| passes(own, &has))
    })
}

fn passes(filter: &FilterRule, has: &impl Fn(ComponentId) -> bool) -> bool {
    match filter {
        FilterRule::With(id) => has(*id),
        FilterRule::Without(id) => !has(*id),
        FilterRule::Or(any) => any.iter().any(|own| passes(own, has)),
    }
}
