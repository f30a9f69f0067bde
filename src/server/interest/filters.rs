//! Tracks what each of the game's visibility filters hides, and lets an actor's movement through the filters that are
//! declared to hide only other components.

use std::{
    marker::PhantomData,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use bevy::ecs::{entity::EntityHashMap, entity_disabling::Disabled};
use bevy::{prelude::*, reflect::structs::GetField};
use bevy_replicon::{
    prelude::*,
    server::visibility::{
        client_visibility::ClientVisibility,
        filters_mask::{FilterBit, FiltersMask},
        registry::FilterRegistry,
    },
    shared::replication::{
        registry::ReplicationRegistry,
        visibility::{FilterScope, VisibilityScope},
    },
};

use super::filter_scopes::{FilterBits, Hiding, probe};
use crate::actor::replication::quiet::Replicating;
use crate::actor::ties::joints::Joints;
use crate::actor::{gathered::Gathered, presence::Lasting, replication::spawn::Spawn};
use crate::core::{problems, stages::Stage};

/// What the crate knows of each of replicon's visibility bits.
#[derive(Resource, Default)]
pub(crate) struct Filters {
    /// The bits that the crate sets to hide what is not relevant.
    pub own: FilterBits,
    /// The game's bits that hide only components, each with its scope.
    pub declared: Vec<(FilterBit, VisibilityScope)>,
    hidings: [Option<Hiding>; u32::BITS as usize],
    /// The game's bits that are known to be registered. Those without a hiding have yet to be probed.
    seen: AtomicU32,
}

impl Filters {
    /// The game's bits that deny the client this entity.
    pub fn denying(&self, visibility: &ClientVisibility, entity: Entity) -> FilterBits {
        FilterBits::of(visibility.get(entity)).without(self.own)
    }

    /// The most that the entity's own filters hide from the client. A filter that is not probed yet counts as
    /// `Hiding::Updates`, which freezes the entity on the client rather than despawning it.
    pub fn hiding(&self, visibility: &ClientVisibility, entity: Entity) -> Hiding {
        let hidings = self.denying(visibility, entity).indices().map(|index| {
            self.hidings[index].unwrap_or_else(|| {
                self.seen.fetch_or(1 << index, Relaxed);
                Hiding::Updates
            })
        });
        hidings.max().unwrap_or_default()
    }

    /// Whether the game is known to have a filter.
    pub fn are_used(&self) -> bool {
        self.seen.load(Relaxed) != 0
    }

    /// Notes that every bit below `first_own` is registered.
    pub fn note_registered(&mut self, first_own: FilterBit) {
        *self.seen.get_mut() |= (1 << *first_own) - 1;
    }

    fn unprobed(&self) -> Option<usize> {
        (FilterBits(self.seen.load(Relaxed)).indices()).find(|&index| self.hidings[index].is_none())
    }
}

/// The entities of which something was hidden from a client since replicon last sent, each with the bits that hid it.
pub(crate) fn newly_hidden(
    visibility: &ClientVisibility,
) -> impl Iterator<Item = (Entity, FiltersMask)> {
    // Replicon offers this list only through reflection.
    let lost = visibility.get_field::<EntityHashMap<FiltersMask>>("lost");
    (lost.into_iter().flatten()).map(|(&entity, &mask)| (entity, mask))
}

pub(crate) fn probe_new(world: &mut World) {
    while let Some(index) = world.resource::<Filters>().unprobed() {
        let hiding = probe(world, FilterBit::new(index as u8));
        world.resource_mut::<Filters>().hidings[index] = Some(hiding);
    }
}

/// Registers a scope with replicon, which takes one of its visibility bits.
pub(crate) fn claim_bit<S: FilterScope>(world: &mut World, lifetime: ScopeLifetime) -> FilterBit {
    world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
        world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            filters.register_scope::<S>(world, &mut registry, lifetime)
        })
    })
}

/// Notes that `bit` hides only the components of `S`, and returns that scope.
pub(crate) fn declare<S: FilterScope>(
    world: &mut World,
    bit: FilterBit,
) -> Option<VisibilityScope> {
    let scope = world.try_resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
        S::visibility_scope(world, &mut registry)
    })?;
    let mut filters = world.get_resource_or_init::<Filters>();
    // A filter of whole entities has no movement to let through.
    if matches!(scope, VisibilityScope::Entity)
        || filters.declared.iter().any(|(old, _)| *old == bit)
    {
        return None;
    }
    *filters.hidings.get_mut(usize::from(*bit))? = Some(Hiding::Nothing);
    filters.declared.push((bit, scope.clone()));
    Some(scope)
}

pub(crate) fn declare_filter<F: VisibilityFilter>(app: &mut App) {
    let world = app.world_mut();
    let Some(bit) = world.get_resource().and_then(FilterRegistry::get_bit::<F>) else {
        let name = ShortName::of::<F>();
        let message = format!(
            "`keep_movement_visible` was ignored for `{name}`. Call `add_visibility_filter` first."
        );
        return problems::report(world, "unknown filter", message);
    };
    if let Some(VisibilityScope::AllExcept(_)) = declare::<F::Scope>(world, bit) {
        let wider = claim_bit::<WithMovement<F::Scope>>(world, F::LIFETIME);
        declare::<F::Scope>(world, wider);
        app.add_systems(
            Stage::SetVisibility,
            widen::<F>(bit, wider).in_set(Widen).ambiguous_with(Widen),
        )
        .add_observer(
            move |remove: On<Remove, F>, mut clients: Query<&mut ClientVisibility>| {
                for mut visibility in &mut clients {
                    visibility.set(remove.entity, wider, true);
                }
            },
        );
    }
}

/// The systems that [`widen`] makes.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Widen;

/// An `AllExcept` scope that also lets through the crate's own replicated components.
struct WithMovement<S>(PhantomData<S>);

impl<S: FilterScope> FilterScope for WithMovement<S> {
    fn visibility_scope(world: &mut World, registry: &mut ReplicationRegistry) -> VisibilityScope {
        let mut scope = S::visibility_scope(world, registry);
        let own = <(Spawn, Joints, Lasting)>::visibility_scope(world, registry);
        if let (VisibilityScope::AllExcept(mask), VisibilityScope::Components(own)) =
            (&mut scope, own)
        {
            *mask |= &own;
        }
        scope
    }
}

/// Applies a filter to actors through the `wider` bit, instead of its own.
fn widen<F: VisibilityFilter>(
    own: FilterBit,
    wider: FilterBit,
) -> impl FnMut(
    Query<(Entity, &F), (With<Gathered>, Replicating, Allow<Disabled>)>,
    Query<(Entity, Option<&F::ClientComponent>, &mut ClientVisibility)>,
) {
    move |actors, mut clients| {
        for (client, theirs, mut visibility) in &mut clients {
            for (actor, filter) in &actors {
                visibility.set(actor, own, true);
                visibility.set(actor, wider, filter.is_visible(client, theirs));
            }
        }
    }
}
