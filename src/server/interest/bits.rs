//! Passes each client's `Presence` of each actor to replicon, by setting bits in its `ClientVisibility`.

use bevy::{
    ecs::{
        entity_disabling::Disabled,
        query::{QueryData, QueryFilter},
        system::SystemParam,
    },
    prelude::*,
};
use bevy_replicon::{
    prelude::*,
    server::visibility::{
        client_visibility::ClientVisibility,
        filters_mask::{FilterBit, FiltersMask},
    },
    shared::replication::rules::ReplicationRules,
};

use super::filters::{Filters, claim_bit};
use super::presence::{Changes, Grounds, Presence};
use super::{denial::Denials, filter_scopes::Hiding, pooled_filters::Skipped};
use crate::actor::life::{Ends, Pooled};
use crate::actor::presence::{KeepOnClients, Lasting};
use crate::actor::replication::quiet::{QuietActor, Replicating};
use crate::actor::replication::{protocol::Notice, spawn::Spawn};
use crate::actor::ties::{attachment::Attachment, joints::Joints};
use crate::actor::{gathered::Gathered, net_actor::NetActor, predicted_spawn::PredictedSpawn};
use crate::core::disabling::AnyDisabled;
use crate::server::{link::connection::Connection, send::registry::ActorRegistry};
use crate::simulation::control::ControlledBy;

/// The crate's bits in replicon's visibility.
#[derive(Resource)]
pub(crate) struct Bits {
    entity: FilterBit,
    movement: FilterBit,
    /// Hides `Joints`, since a joint to the ground would reveal the actor's position.
    joints: FilterBit,
    /// If the game replicates `Transform`: stops replicon from moving actors too.
    transform: Option<FilterBit>,
    /// If the game replicates `ChildOf`: stops replicon from attaching actors too.
    parent: Option<FilterBit>,
}

impl Bits {
    /// Whether the crate hides the whole entity by this mask.
    pub fn hide_entity(&self, mask: FiltersMask) -> bool {
        mask.contains(self.entity)
    }

    fn of_components(&self) -> impl Iterator<Item = FilterBit> + use<> {
        let optional = [self.transform, self.parent].into_iter().flatten();
        optional.chain([self.movement, self.joints])
    }
}

/// Claims the bits, once the game has registered what it replicates.
pub(crate) fn claim_bits(world: &mut World) {
    let is_replicated = |id| {
        let rules = world.resource::<ReplicationRules>().iter();
        (rules.flat_map(|rule| &rule.components)).any(|rule| Some(rule.id) == id)
    };
    let transform = is_replicated(world.component_id::<Transform>());
    let child_of = is_replicated(world.component_id::<ChildOf>());
    let bits = Bits {
        entity: claim_bit::<Entity>(world, ScopeLifetime::WhileVisible),
        movement: claim_bit::<SingleComponent<Spawn>>(world, ScopeLifetime::WhileVisible),
        joints: claim_bit::<SingleComponent<Joints>>(world, ScopeLifetime::WhileVisible),
        transform: transform
            .then(|| claim_bit::<SingleComponent<Transform>>(world, ScopeLifetime::AlwaysPresent)),
        parent: child_of.then(|| {
            claim_bit::<SingleComponent<ChildOf>>(world, ScopeLifetime::AfterFirstVisibility)
        }),
    };
    let mut filters = world.resource_mut::<Filters>();
    filters.note_registered(bits.entity);
    (bits.of_components().chain([bits.entity])).for_each(|bit| filters.own.insert(bit));
    world.insert_resource(bits);
}

#[derive(QueryData)]
struct Facts {
    spawn: Option<&'static Spawn>,
    controller: Option<&'static ControlledBy>,
    children: Option<&'static Children>,
    is_replicated: Has<Replicated>,
    is_quiet: Has<QuietActor>,
    is_actor: Has<NetActor>,
    is_lasting: Has<Lasting>,
    is_kept: Has<KeepOnClients>,
    is_attached: Has<Attachment>,
    is_predicted: Has<PredictedSpawn>,
    has_signature: Has<Signature>,
    has_joints: Has<Joints>,
}

/// Sets a client's visibility of actors, and of the replicated entities under them.
#[derive(SystemParam)]
pub(crate) struct Presenter<'w, 's> {
    bits: Res<'w, Bits>,
    registry: Res<'w, ActorRegistry>,
    facts: Query<'w, 's, Facts, Allow<Disabled>>,
    denials: Denials<'w, 's>,
}

impl Presenter<'_, '_> {
    /// Decides and stores an entity's `Presence`, and that of its descendants that are not actors.
    pub fn settle(
        &self,
        client: Entity,
        connection: &mut Connection,
        visibility: &mut ClientVisibility,
        entity: Entity,
    ) {
        let Ok(facts) = self.facts.get(entity) else {
            return;
        };
        // Replicon leaves an entity without `Replicated` as each client last had it.
        if facts.is_replicated || facts.is_quiet {
            let presence = if facts.is_actor {
                Presence::decide(self.grounds(client, connection, visibility, entity, &facts))
            } else if !facts.is_attached && self.is_under_hidden(entity, connection, visibility) {
                Presence::Hidden
            } else {
                Presence::Whole
            };
            if let Some(spawn) = facts.spawn.filter(|_| facts.is_actor)
                && connection.set_presence(spawn.id, presence)
            {
                debug!("making `{entity}` {presence:?} for client `{client}`");
            }
            self.set_bits(visibility, entity, &facts, presence);
            if facts.is_quiet && presence != Presence::Hidden {
                connection.presences.to_wake.push(entity);
            }
        }
        let is_part = |child: &&Entity| self.facts.get(**child).is_ok_and(|child| !child.is_actor);
        if (self.bits.parent.is_some() || self.denials.filters.are_used())
            && (self.denials.hierarchy.ancestors(entity)).all(|above| above != entity)
        {
            for &child in facts.children.into_iter().flatten().filter(is_part) {
                self.settle(client, connection, visibility, child);
            }
        }
    }

    /// Hides an actor until the next tick. Replicon then sends it anew, with its signature.
    pub fn reset(
        &self,
        connection: &mut Connection,
        visibility: &mut ClientVisibility,
        actor: Entity,
    ) {
        if !self.facts.contains(actor) {
            return;
        }
        visibility.set(actor, self.bits.entity, false);
        connection.interest.offered.remove(&actor);
        connection.presences.unsettled.push(actor);
        if let Some(id) = self.registry.id_of(actor) {
            connection.interest.withdraw(id);
            connection.interest.urgent.push(id);
            connection.set_presence(id, Presence::Hidden);
        }
    }

    fn grounds(
        &self,
        client: Entity,
        connection: &Connection,
        visibility: &ClientVisibility,
        actor: Entity,
        facts: &FactsItem,
    ) -> Grounds {
        let (interest, hierarchy) = (&connection.interest, &self.denials.hierarchy);
        let is_own = || {
            let owner = ControlledBy(ClientId::Client(client));
            let mut lineage = self
                .facts
                .iter_many(hierarchy.ancestors(actor).chain([actor]));
            lineage.any(|facts| facts.controller == Some(&owner))
        };
        Grounds {
            hiding: connection.presences.filtered(actor).hiding,
            is_shown: facts.spawn.is_some_and(|spawn| interest.shows(spawn.id)),
            is_lasting: facts.is_lasting,
            // Replicon would send a disabled level actor without its signature, so it is not offered.
            is_public: if facts.has_signature && !facts.is_predicted {
                interest.offered.contains_key(&actor)
            } else {
                facts.is_kept
            },
            is_own: facts.is_lasting && is_own(),
            had_entity: connection.presences.are_told
                && !visibility.get(actor).contains(self.bits.entity),
        }
    }

    fn set_bits(
        &self,
        visibility: &mut ClientVisibility,
        entity: Entity,
        facts: &FactsItem,
        presence: Presence,
    ) {
        let (bits, is_kept) = (&self.bits, presence == Presence::Kept);
        visibility.set(entity, bits.entity, presence != Presence::Hidden);
        // Replicon panics if a component is hidden on the tick that it is removed.
        visibility.set(entity, bits.movement, !is_kept || facts.spawn.is_none());
        visibility.set(entity, bits.joints, !is_kept || !facts.has_joints);
        if let Some(bit) = bits.transform {
            visibility.set(entity, bit, !facts.is_actor);
        }
        if let Some(bit) = bits.parent {
            let is_carried =
                facts.is_attached || facts.is_actor && self.actor_above(entity).is_some();
            visibility.set(entity, bit, !is_carried);
        }
    }

    /// Whether a replicated entity that is not an actor must be hidden along with its nearest actor ancestor.
    fn is_under_hidden(
        &self,
        part: Entity,
        connection: &Connection,
        visibility: &ClientVisibility,
    ) -> bool {
        let (actor, filters) = (self.actor_above(part), &self.denials.filters);
        // A client despawns a replicated child with its parent, so it must be sent again.
        let is_despawned = self.bits.parent.is_some()
            && actor.is_some_and(|actor| visibility.get(actor).contains(self.bits.entity));
        let own = filters.hiding(visibility, part);
        is_despawned
            || actor
                .is_some_and(|actor| own.leaves_with(connection.presences.filtered(actor).hiding))
    }

    fn actor_above(&self, entity: Entity) -> Option<Entity> {
        let mut ancestors = self.denials.hierarchy.ancestors(entity);
        // An attached entity does not replicate its `ChildOf`, so a client keeps it without its carrier.
        let ends = |&above: &Entity| {
            self.facts
                .get(above)
                .is_ok_and(|above| above.is_actor || above.is_attached)
        };
        ancestors
            .find(ends)
            .filter(|&above| self.facts.get(above).is_ok_and(|above| above.is_actor))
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
                (With<ControlledBy>, With<Attachment>),
                (With<Signature>, Without<PredictedSpawn>),
            )>,
        ),
    >,
    retired: Query<
        Entity,
        (
            With<Lasting>,
            Replicating,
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

pub(crate) fn note_change<E: EntityEvent, B: Bundle, F: QueryFilter>(
    event: On<E, B>,
    mut changes: ResMut<Changes>,
    concerned: Query<(), (Or<(Replicating, With<Children>)>, F, Allow<Disabled>)>,
    state: Res<State<ServerState>>,
) {
    if *state == ServerState::Running && concerned.contains(event.event_target()) {
        changes.0.insert(event.event_target());
    }
}

/// Stops hiding a `Spawn` that is being removed, which would make replicon panic.
pub(crate) fn unhide_ended(
    ends: Ends,
    mut clients: Query<(&mut Connection, &mut ClientVisibility)>,
    actors: Query<&Spawn, Allow<Disabled>>,
    filters: Res<Filters>,
    bits: If<Res<Bits>>,
) {
    let actor = ends.entity;
    for (mut connection, mut visibility) in &mut clients {
        visibility.set(actor, bits.movement, true);
        // Replicon sends no removal while a filter freezes the entity, and would then never send the next `Spawn`.
        if filters.hiding(&visibility, actor).is_fog()
            && (actors.get(actor)).is_ok_and(|spawn| connection.interest.shows(spawn.id))
        {
            connection.interest.resetting.push(actor);
        }
    }
}

/// Replicon panics over newly hidden components of an entity that it does not replicate.
pub(crate) fn unhide_unreplicated(
    remove: On<Remove, Replicated>,
    mut clients: Query<&mut ClientVisibility>,
    quiet: Query<(), With<QuietActor>>,
    bits: If<Res<Bits>>,
) {
    if remove.trigger().new_archetype.is_some() && !quiet.contains(remove.entity) {
        for mut visibility in &mut clients {
            (bits.of_components()).for_each(|bit| visibility.set(remove.entity, bit, true));
        }
    }
}

/// Drops each client's data about a despawned actor. If the actor was disabled, this also notifies the clients that
/// have it: replicon mistakes that despawn for a loss of `Replicated`, and sends nothing.
pub(crate) fn forget_despawned(
    despawn: On<Despawn, Gathered>,
    mut notices: MessageWriter<ToClients<Notice>>,
    mut clients: Query<(Entity, &mut Connection, &mut Skipped, &ClientVisibility)>,
    disabled: Query<(), (AnyDisabled, With<Replicated>)>,
    filters: Res<Filters>,
    bits: If<Res<Bits>>,
) {
    let actor = despawn.entity;
    for (client, mut connection, mut skipped, visibility) in &mut clients {
        if disabled.contains(actor)
            && filters.hiding(visibility, actor) <= Hiding::Movement
            && !visibility.get(actor).contains(bits.entity)
        {
            notices.write(Notice::DespawnedInPool(actor).to(client));
        }
        connection.presences.set_filtered(actor, default());
        connection.interest.offered.remove(&actor);
        skipped.entities.remove(&actor);
    }
}
