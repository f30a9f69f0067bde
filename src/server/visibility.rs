//! Keeps snapshots in line with what the game's own replicon filters show each client.

use std::marker::PhantomData;

use bevy::{
    ecs::{entity::EntityHashSet, entity_disabling::Disabled},
    prelude::*,
};
use bevy_replicon::{
    prelude::*,
    server::{
        server_tick::ServerTick,
        visibility::{
            client_visibility::ClientVisibility, filters_mask::FilterBit, registry::FilterRegistry,
        },
    },
    shared::{
        backend::channels::ServerChannel,
        replication::{
            registry::ReplicationRegistry,
            visibility::{FilterScope, VisibilityScope},
        },
    },
};

use super::{connection::Connection, registry::ActorRegistry};
use crate::actor::spawn::{Appeared, Spawn};
use crate::actor::{gathered::Gathered, joints::Joints, presence::Lasting};
use crate::core::problems;
use crate::core::stages::Stage;

/// What decides whether the game lets a client have an actor's movement. Replicon does not tell
/// what a filter hides, so every filter not listed here is assumed to hide the whole entity.
#[derive(Resource, Debug, Default)]
pub(crate) struct VisibilityRules {
    /// The filters that hide only components, and the crate's own.
    pub ignored: Vec<FilterBit>,
    /// The actors that have lost `Replicated`.
    pub unreplicated: EntityHashSet,
}

impl VisibilityRules {
    pub fn shows(&self, visibility: &ClientVisibility, actor: Entity) -> bool {
        let mut hiding = visibility.get(actor).iter();
        hiding.all(|bit| self.ignored.contains(&bit)) && !self.unreplicated.contains(&actor)
    }
}

/// Runs where the crate sets replicon's visibility, just before replicon sends.
#[derive(SystemSet, Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct SetVisibility;

/// Takes one of replicon's visibility bits, which [`VisibilityRules`] then ignores.
pub(crate) fn claim_bit<S: FilterScope>(world: &mut World, lifetime: ScopeLifetime) -> FilterBit {
    let bit = world.resource_scope(|world, mut filters: Mut<FilterRegistry>| {
        world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
            filters.register_scope::<S>(world, &mut registry, lifetime)
        })
    });
    world
        .get_resource_or_init::<VisibilityRules>()
        .ignored
        .push(bit);
    bit
}

pub(crate) fn declare_component_only<F: VisibilityFilter>(app: &mut App) {
    let world = app.world_mut();
    let Some(bit) = world.get_resource().and_then(FilterRegistry::get_bit::<F>) else {
        let name = ShortName::of::<F>();
        let message = format!(
            "`keep_movement_visible` was ignored for `{name}`. Call `add_visibility_filter` first."
        );
        return problems::report(world, "unknown filter", message);
    };
    let mut rules = world.get_resource_or_init::<VisibilityRules>();
    if rules.ignored.contains(&bit) {
        return;
    }
    rules.ignored.push(bit);
    let scope = world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
        F::Scope::visibility_scope(world, &mut registry)
    });
    if matches!(scope, VisibilityScope::AllExcept(_)) {
        let wider = claim_bit::<WithMovement<F::Scope>>(world, F::LIFETIME);
        app.add_systems(
            Stage::SetVisibility,
            widen::<F>(bit, wider)
                .in_set(SetVisibility)
                .ambiguous_with(SetVisibility),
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
    Query<(Entity, &F), (With<Gathered>, With<Replicated>, Allow<Disabled>)>,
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

/// Tells each client's ack tracker about the spawns that replicon has just sent.
pub(crate) fn note_appearances(
    mut updated: Local<EntityHashSet>,
    mut storage: ResMut<ReplicationStorage>,
    mut clients: Query<(Entity, &mut Connection, &ClientVisibility)>,
    (registry, rules): (Res<ActorRegistry>, Res<VisibilityRules>),
    (messages, tick): (Res<ServerMessages>, Res<ServerTick>),
) {
    let appeared = &mut storage.global.get_or_default::<Appeared>().0;
    if appeared.is_empty() {
        return;
    }
    updated.clear();
    let updates = messages
        .iter_sent()
        .filter(|&(_, channel, _)| channel == usize::from(ServerChannel::Updates));
    updated.extend(updates.map(|(client, ..)| client));
    for (_, mut connection, visibility) in clients
        .iter_mut()
        .filter(|(client, ..)| updated.contains(client))
    {
        for &id in appeared.iter() {
            if let Some(entry) = registry.get(id)
                && connection.interest.shows(id)
                && rules.shows(visibility, entry.entity)
            {
                connection.acks.note_spawn(id, &entry.state, **tick);
                // If the client kept the entity meanwhile, this spawn was for another client.
                if connection.withheld.contains(&id) {
                    connection.acks.resend(id);
                }
            }
        }
    }
    appeared.clear();
}
