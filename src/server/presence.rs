//! Decides how much of each actor a client has, and sets replicon's visibility to match.

use bevy::{
    ecs::{
        entity::EntityHashSet, entity_disabling::Disabled, query::QueryData, system::SystemParam,
    },
    prelude::*,
};
use bevy_replicon::{
    prelude::*,
    server::visibility::{client_visibility::ClientVisibility, filters_mask::FilterBit},
    shared::replication::{registry::FnsId, rules::ReplicationRules},
};

use super::connection::Connection;
use super::interest::Interest;
use super::visibility::{VisibilityRules, claim_bit};
use crate::actor::attachment::Attachment;
use crate::actor::life::{Ends, Pooled};
use crate::actor::predicted_spawn::PredictedSpawn;
use crate::actor::presence::{KeepOnClients, Lasting};
use crate::actor::protocol::Notice;
use crate::actor::{gathered::Gathered, hierarchy::Hierarchy, net_actor::NetActor, spawn::Spawn};
use crate::simulation::control::ControlledBy;

/// How much of an actor a client has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Presence {
    Whole,
    /// Its entity and components, but not its movement.
    Kept,
    Hidden,
}

/// The crate's bits in replicon's visibility.
#[derive(Resource)]
pub(crate) struct Bits {
    pub entity: FilterBit,
    movement: FilterBit,
    /// If the game replicates `Transform`: stops replicon from moving actors too.
    transform: Option<FilterBit>,
    /// If the game replicates `ChildOf`: stops replicon from attaching actors too.
    parent: Option<FilterBit>,
    /// The number that precedes a replicated `ChildOf` in replicon's messages.
    pub child_of: Option<FnsId>,
}

/// Claims the bits, once the game has registered what it replicates.
pub(crate) fn claim_bits(world: &mut World) {
    let rule_of = |id| {
        let rules = world.resource::<ReplicationRules>().iter();
        let mut components = rules.flat_map(|rule| &rule.components);
        components
            .find(|rule| Some(rule.id) == id)
            .map(|rule| rule.fns_id)
    };
    let transform = rule_of(world.component_id::<Transform>());
    let child_of = rule_of(world.component_id::<ChildOf>());
    let bits = Bits {
        entity: claim_bit::<Entity>(world, ScopeLifetime::WhileVisible),
        movement: claim_bit::<SingleComponent<Spawn>>(world, ScopeLifetime::WhileVisible),
        transform: transform
            .map(|_| claim_bit::<SingleComponent<Transform>>(world, ScopeLifetime::AlwaysPresent)),
        parent: child_of.map(|_| {
            claim_bit::<SingleComponent<ChildOf>>(world, ScopeLifetime::AfterFirstVisibility)
        }),
        child_of,
    };
    world.insert_resource(bits);
}

/// The entities whose presence may have changed, for reasons other than distance.
#[derive(Resource, Default)]
pub(crate) struct Changes(pub EntityHashSet);

/// Marks an entity that a replicated component has named.
#[derive(Component)]
pub(crate) struct Named;

#[derive(QueryData)]
struct Facts {
    spawn: Option<&'static Spawn>,
    controller: Option<&'static ControlledBy>,
    children: Option<&'static Children>,
    is_replicated: Has<Replicated>,
    is_actor: Has<NetActor>,
    is_pooled: Has<Pooled>,
    is_lasting: Has<Lasting>,
    is_kept: Has<KeepOnClients>,
    is_attached: Has<Attachment>,
    has_signature: Has<Signature>,
    is_predicted: Has<PredictedSpawn>,
}

/// Sets a client's visibility of actors, and of the replicated entities under them.
#[derive(SystemParam)]
pub(crate) struct Presenter<'w, 's> {
    pub bits: Res<'w, Bits>,
    facts: Query<'w, 's, Facts, Allow<Disabled>>,
    hierarchy: Hierarchy<'w, 's>,
    pub all: Query<'w, 's, Entity, (With<Gathered>, Allow<Disabled>)>,
}

impl Presenter<'_, '_> {
    pub fn update(
        &self,
        (client, visibility): (Entity, &mut ClientVisibility),
        interest: &mut Interest,
        (entity, tick): (Entity, RepliconTick),
    ) {
        let Ok(facts) = self.facts.get(entity) else {
            return;
        };
        let (bits, carrier) = (&self.bits, || self.actor_above(entity));
        // Replicon leaves an entity without `Replicated` as each client last had it.
        if facts.is_replicated {
            let had = !visibility.get(entity).contains(bits.entity);
            let is_level = facts.has_signature && !facts.is_predicted;
            let presence = if !facts.is_actor {
                // A client despawns a replicated child with its parent, so it must be sent again.
                match bits.parent.and_then(|_| carrier()) {
                    Some(actor)
                        if !facts.is_attached && visibility.get(actor).contains(bits.entity) =>
                    {
                        Presence::Hidden
                    }
                    _ => Presence::Whole,
                }
            } else if facts.spawn.is_some_and(|spawn| interest.shows(spawn.id)) {
                Presence::Whole
            } else if is_level && facts.is_pooled && !interest.offered.contains_key(&entity) {
                // Replicon would send it without its signature, and the client would have two.
                Presence::Hidden
            } else if facts.is_lasting
                && (facts.is_kept
                    // Its carrier may never come in range, and the client's own copy must not stay.
                    || is_level && carrier().is_some()
                    || interest.offered.contains_key(&entity)
                    || had && (interest.named.contains(&entity) || self.is_own(client, entity)))
            {
                Presence::Kept
            } else {
                Presence::Hidden
            };
            if is_level && facts.is_actor && presence != Presence::Hidden {
                interest.offered.entry(entity).or_insert(tick);
            }
            visibility.set(entity, bits.entity, presence != Presence::Hidden);
            // Replicon panics if a component is hidden on the tick that it is removed.
            visibility.set(
                entity,
                bits.movement,
                presence != Presence::Kept || facts.spawn.is_none(),
            );
            if let Some(bit) = bits.transform {
                visibility.set(entity, bit, !facts.is_actor);
            }
            if let Some(bit) = bits.parent {
                let is_carried = facts.is_attached || facts.is_actor && carrier().is_some();
                visibility.set(entity, bit, !is_carried);
            }
        }
        let is_part = |child: &&Entity| self.facts.get(**child).is_ok_and(|child| !child.is_actor);
        if bits.parent.is_some()
            && self
                .hierarchy
                .ancestors(entity)
                .all(|above| above != entity)
        {
            for &child in facts.children.into_iter().flatten().filter(is_part) {
                self.update((client, visibility), interest, (child, tick));
            }
        }
    }

    fn actor_above(&self, entity: Entity) -> Option<Entity> {
        let mut ancestors = self.hierarchy.ancestors(entity);
        ancestors.find(|&above| self.facts.get(above).is_ok_and(|above| above.is_actor))
    }

    /// Whether the client controls the actor, or one that carries it.
    fn is_own(&self, client: Entity, actor: Entity) -> bool {
        let mut lineage = self
            .facts
            .iter_many(self.hierarchy.ancestors(actor).chain([actor]));
        lineage.any(|facts| facts.controller == Some(&ControlledBy(ClientId::Client(client))))
    }
}

/// Keeps `Lasting` on the actors that some client may have without their movement.
pub(crate) fn mark_lasting(
    mut commands: Commands,
    mut changes: ResMut<Changes>,
    new: Query<
        Entity,
        (
            (With<NetActor>, Without<Lasting>, Allow<Disabled>),
            Or<(
                With<KeepOnClients>,
                With<Pooled>,
                With<Named>,
                (With<Signature>, Without<PredictedSpawn>),
            )>,
        ),
    >,
    retired: Query<
        Entity,
        (
            With<Lasting>,
            With<Replicated>,
            Without<NetActor>,
            Allow<Disabled>,
        ),
    >,
) {
    for actor in &new {
        commands.entity(actor).insert(Lasting);
        changes.0.insert(actor);
    }
    for actor in &retired {
        commands.entity(actor).remove::<Lasting>();
    }
}

pub(crate) fn note_change<E: EntityEvent, B: Bundle>(
    event: On<E, B>,
    mut changes: ResMut<Changes>,
    concerned: Query<(), (Or<(With<Replicated>, With<Children>)>, Allow<Disabled>)>,
    state: Res<State<ServerState>>,
) {
    if *state == ServerState::Running && concerned.contains(event.event_target()) {
        changes.0.insert(event.event_target());
    }
}

/// Stops hiding a `Spawn` that is being removed, which would make replicon panic.
pub(crate) fn unhide_ended(
    ends: Ends,
    mut clients: Query<&mut ClientVisibility>,
    bits: If<Res<Bits>>,
) {
    for mut visibility in &mut clients {
        visibility.set(ends.entity, bits.movement, true);
    }
}

/// Withholds the movement of an actor that loses `Replicated`, as replicon does its components.
pub(crate) fn pause(
    remove: On<Remove, Replicated>,
    mut clients: Query<(&mut Connection, &mut ClientVisibility)>,
    actors: Query<&Spawn, Allow<Disabled>>,
    (mut rules, bits): (ResMut<VisibilityRules>, If<Res<Bits>>),
) {
    let is_despawn = remove.trigger().new_archetype.is_none();
    let spawn = actors.get(remove.entity).ok();
    if !is_despawn {
        rules.unreplicated.extend(spawn.map(|_| remove.entity));
    }
    for (mut connection, mut visibility) in &mut clients {
        if is_despawn {
            connection.interest.offered.remove(&remove.entity);
            connection.interest.named.remove(&remove.entity);
            continue;
        }
        // Replicon also panics over newly hidden components of an entity that it does not replicate.
        for bit in [Some(bits.movement), bits.transform, bits.parent]
            .into_iter()
            .flatten()
        {
            visibility.set(remove.entity, bit, true);
        }
        if let Some(spawn) = spawn.filter(|spawn| connection.acks.actor(spawn.id).is_some()) {
            connection.acks.forget(spawn.id);
            connection.buffers.withheld.push(spawn.id);
        }
    }
}

pub(crate) fn resume(add: On<Add, Replicated>, mut rules: ResMut<VisibilityRules>) {
    rules.unreplicated.remove(&add.entity);
}

/// Tells the clients that have a disabled actor of its despawn. Replicon takes it for one that has
/// lost `Replicated`, and says nothing.
pub(crate) fn tell_of_disabled_despawn(
    despawn: On<Despawn, Gathered>,
    mut notices: MessageWriter<ToClients<Notice>>,
    disabled: Query<(), (With<Disabled>, With<Replicated>)>,
    clients: Query<(Entity, &ClientVisibility)>,
    (rules, bits): (Res<VisibilityRules>, If<Res<Bits>>),
) {
    let actor = despawn.entity;
    for (client, visibility) in clients.iter().filter(|_| disabled.contains(actor)) {
        if rules.shows(visibility, actor) && !visibility.get(actor).contains(bits.entity) {
            notices.write(Notice::DespawnedInPool(actor).to(client));
        }
    }
}
