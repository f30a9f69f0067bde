//! Tells replicon of a component that was removed from a quiet actor.
//!
//! Replicon notes a removal only if the entity has `Replicated` at that moment, and afterwards the component cannot be put
//! back. But it looks up what to send in the removed component's rule. So `Removal` is given a rule that names the lost
//! component's functions, and is inserted and removed in its place. Replicon keeps one rule for a component in each
//! archetype, so `Digit`s that spell the rule's number select the archetype.
//!
//! `Removal` must never be on an entity while replicon sends, which would read the component that is gone.

use bevy::{ecs::component::ComponentId, prelude::*};
use bevy_replicon::prelude::*;
use bevy_replicon::shared::replication::registry::{FnsId, ReplicationRegistry};
use bevy_replicon::shared::replication::rules::{
    ReplicationRules,
    component::{ComponentRule, IntoComponentRule},
    filter::{FilterRule, FilterRules},
};

#[derive(Component)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
pub(crate) struct Removal;

/// One bit of the number of a rule for `Removal`.
#[derive(Component)]
#[component(storage = "SparseSet", clone_behavior = Ignore)]
struct Digit<const BIT: u8>;

type DigitFns = (fn(&mut World) -> ComponentId, fn(&mut EntityWorldMut));

macro_rules! digits {
    ($($bit:literal)+) => {
        [$((World::register_component::<Digit<$bit>>, |entity| _ = entity.insert(Digit::<$bit>))),+]
    };
}

/// How to register and insert each `Digit`.
const DIGITS: [DigitFns; 16] = digits!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);

/// The functions that each rule for `Removal` names, by the rule's number.
#[derive(Resource, Default)]
struct Numbered(Vec<FnsId>);

/// Adds a rule for `Removal` that matches nothing. Replicon observes only the components that have a rule at startup.
pub(super) fn reserve_marker(world: &mut World) {
    let id = world.register_component::<Removal>();
    let rules = world.resource::<ReplicationRules>().iter();
    if let Some(&any) = rules.flat_map(|rule| &rule.components).next() {
        let rule = ComponentRule::new(id, any.fns_id);
        add_rule(world, rule, vec![FilterRule::Without(id)]);
    }
}

/// Has replicon send the removal of the component that has these functions, from an actor that has `Replicated`.
pub(super) fn repeat(world: &mut World, actor: Entity, fns: FnsId) {
    let number = number_of(world, fns);
    let mut inserted = vec![world.register_component::<Removal>()];
    for (bit, (register, insert)) in DIGITS.into_iter().enumerate() {
        if number >> bit & 1 == 1 {
            inserted.push(register(world));
            _ = (world.get_entity_mut(actor)).map(|mut entity| insert(&mut entity));
        }
    }
    if let Ok(mut entity) = world.get_entity_mut(actor)
        && !entity.insert(Removal).is_despawned()
    {
        entity.remove_by_ids(&inserted);
    }
}

/// The number of the rule that names these functions, which is added on first use.
fn number_of(world: &mut World, fns: FnsId) -> usize {
    let mut numbered = world.get_resource_or_init::<Numbered>();
    if let Some(number) = numbered.0.iter().position(|&own| own == fns) {
        return number;
    }
    let number = numbered.0.len();
    numbered.0.push(fns);
    let filter = |(bit, (register, _)): (usize, DigitFns)| match number >> bit & 1 {
        1 => FilterRule::With(register(world)),
        _ => FilterRule::Without(register(world)),
    };
    let filters = DIGITS.into_iter().enumerate().map(filter).collect();
    let rule = ComponentRule::new(world.register_component::<Removal>(), fns);
    add_rule(world, rule, filters);
    number
}

/// Adds a rule through a scratch app. Only an app can add one, and the real one would hash it into the protocol.
fn add_rule(world: &mut World, rule: ComponentRule, filters: Vec<FilterRule>) {
    let mut rules = world.resource_mut::<ReplicationRules>();
    let mut app = App::empty();
    app.insert_resource(std::mem::take(&mut *rules))
        .insert_resource(GivenFilters(filters))
        .init_resource::<ProtocolHasher>()
        .init_resource::<ReplicationRegistry>()
        .replicate_with_priority_filtered::<_, GivenFilters>(0, GivenRule(rule));
    *rules = app.world_mut().remove_resource().unwrap_or_default();
}

struct GivenRule(ComponentRule);

impl IntoComponentRule for GivenRule {
    fn into_rule(self, _: &mut World, _: &mut ReplicationRegistry) -> ComponentRule {
        self.0
    }
}

#[derive(Resource)]
struct GivenFilters(Vec<FilterRule>);

impl FilterRules for GivenFilters {
    const ARITY: usize = DIGITS.len();
    const DEFAULT_PRIORITY: usize = 0;

    fn push_filters(world: &mut World, filters: &mut Vec<FilterRule>) {
        filters.append(&mut world.resource_mut::<Self>().0);
    }
}
