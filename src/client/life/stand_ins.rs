//! Empty entities that stand in for server entities which this client lacks, so that a component or a message can still
//! refer to them.
//!
//! A stand-in is in replicon's `ServerEntityMap`, so it becomes the real entity if that arrives.

use std::time::Duration;

use bevy::ecs::{entity_disabling::Disabled, relationship::RelationshipAccessor};
use bevy::prelude::*;
use bevy_replicon::{
    bytes::{Buf, Bytes},
    client::{ServerUpdateTick, confirm_history::ConfirmHistory},
    postcard_utils,
    prelude::*,
    shared::{
        backend::channels::ServerChannel,
        replication::registry::{FnsId, ReplicationRegistry, test_fns::TestFnsEntityExt},
        server_entity_map::ServerEntityMap,
    },
};
use serde::{Deserialize, Serialize};

use super::names::Names;
use crate::actor::replication::{mentions::entities_in, protocol::Channels, spawn::Spawn};
use crate::actor::ties::joints::StandIns;
use crate::actor::ties::{apply_attachment::clear_attachment, attachment::Attachment};
use crate::actor::{presence::ActorAbsent, replication::events::EventChannels};
use crate::core::param::with_param;

/// How long a stand-in lasts after a message has named it.
const LIFE: Duration = Duration::from_secs(30);
/// The longest that a message is expected to wait in replicon for the update that it follows.
const MAX_WAIT: Duration = Duration::from_secs(5);

#[derive(Component)]
pub(crate) struct Vacant {
    /// After this time, the stand-in is despawned unless a component refers to it.
    until: Duration,
}

/// The server's entities in messages that replicon has yet to read.
#[derive(Resource, Default)]
pub(crate) struct Mentioned(Vec<Mention>);

struct Mention {
    entity: Entity,
    /// The update that the message follows.
    update: RepliconTick,
    arrived: Duration,
}

impl Mentioned {
    /// Whether any message that replicon has yet to read names an entity.
    pub fn any(&self) -> bool {
        !self.0.is_empty()
    }
}

/// Deserializing this component is the only way to make replicon map an entity that it has not received.
#[derive(Component, Serialize, Deserialize)]
struct Reservation(#[entities] Vec<Entity>);

#[derive(Resource)]
struct ReservationFns(FnsId);

/// Must run after the game's own registrations, so that their ids stay the same as on the server.
pub(crate) fn register_reservation(world: &mut World) {
    let (_, fns) = world.resource_scope(|world, mut registry: Mut<ReplicationRegistry>| {
        registry.register_rule_fns(world, RuleFns::<Reservation>::default())
    });
    world.insert_resource(ReservationFns(fns));
}

/// Makes a stand-in for each of these server entities that the client lacks, or extends the life of an existing one.
pub(crate) fn reserve(world: &mut World, mut theirs: Vec<Entity>) {
    theirs.retain(|&entity| entity != Entity::PLACEHOLDER);
    let own = |world: &World, entity| {
        let map = world.resource::<ServerEntityMap>();
        map.to_client().get(entity).copied()
    };
    let mut bytes = Vec::new();
    if theirs.iter().any(|entity| own(world, entity).is_none())
        && let Some(&ReservationFns(fns)) = world.get_resource()
        && postcard_utils::to_extend_mut(&Reservation(theirs.clone()), &mut bytes).is_ok()
    {
        let mut scratch = world.spawn_empty();
        scratch.apply_write(bytes, fns, RepliconTick::default());
        scratch.despawn();
    }
    let until = world.resource::<Time<Real>>().elapsed() + LIFE;
    for entity in &theirs {
        if let Some(Ok(mut entity)) = own(world, entity).map(|own| world.get_entity_mut(own))
            && is_placeholder(&entity.as_readonly())
        {
            entity.insert(Vacant { until });
        }
    }
}

pub(crate) fn is_placeholder(entity: &EntityRef) -> bool {
    !entity.contains::<Remote>()
        && (entity.contains::<Vacant>() || !entity.contains::<ConfirmHistory>())
}

/// Makes the stand-ins that this frame's messages need. Replicon drops a message that names an
/// entity which it cannot map.
pub(crate) fn receive_mentions(world: &mut World) {
    let now = world.resource::<Time<Real>>().elapsed();
    let applied = **world.resource::<ServerUpdateTick>();
    let mut mentions = std::mem::take(&mut world.resource_mut::<Mentioned>().0);
    mentions.retain(|mention| mention.update.is_newer(applied) && now < mention.arrived + MAX_WAIT);

    let (messages, channels) = (
        world.resource::<ClientMessages>(),
        world.resource::<Channels>(),
    );
    let events = &world.resource::<EventChannels>().0;
    let count = world.resource::<RepliconChannels>().server_channels().len();
    for channel in (0..count).filter(|id| channels.is_games(*id) && !events.contains(id)) {
        for message in messages.iter_received(channel) {
            let update = postcard_utils::from_buf(&mut &message[..]).unwrap_or_default();
            mentions.extend(entities_in(message).map(|entity| Mention {
                entity,
                update,
                arrived: now,
            }));
        }
    }
    // Replicon logs an error if it matches a signature to an entity that has a stand-in.
    let updates = messages.iter_received(ServerChannel::Updates);
    let matched = Vec::from_iter(
        updates
            .filter_map(|update| matched_in(update.clone()))
            .flatten(),
    );
    for theirs in &matched {
        let own = world.resource::<ServerEntityMap>().to_client().get(theirs);
        if let Some(&own) = own.filter(|&&own| world.get::<Vacant>(own).is_some())
            && !world.resource::<Names>().contains(own)
        {
            despawn(world.entity_mut(own));
        }
    }
    let theirs = mentions.iter().map(|mention| mention.entity);
    reserve(
        world,
        theirs.filter(|entity| !matched.contains(entity)).collect(),
    );
    world.resource_mut::<Mentioned>().0 = mentions;
}

/// The server entities that a replicon update message asks the client to match by `Signature`.
fn matched_in(mut update: Bytes) -> Option<impl Iterator<Item = Entity>> {
    const USER_DATA: u8 = 1;
    const MAPPINGS: u8 = 2;
    let (flags, _): (u8, RepliconTick) = postcard_utils::from_buf(&mut update).ok()?;
    if flags & MAPPINGS == 0 {
        return None;
    }
    if flags & USER_DATA != 0 {
        let len: usize = postcard_utils::from_buf(&mut update).ok()?;
        update.advance(len.min(update.len()));
    }
    // The last section has no count.
    let count = if flags & !(USER_DATA | MAPPINGS) == 0 {
        usize::MAX
    } else {
        postcard_utils::from_buf(&mut update).ok()?
    };
    let next = move || {
        let entity = postcard_utils::entity_from_buf(&mut update).ok()?;
        postcard_utils::from_buf::<[u8; 8], _>(&mut update).ok()?;
        Some(entity)
    };
    Some(std::iter::from_fn(next).take(count))
}

/// Strips an actor that is no longer replicated to this client, so that its entity becomes a stand-in.
pub(crate) fn vacate(mut actor: EntityWorldMut) {
    let entity = actor.id();
    actor.world_scope(|world| {
        // Despawning a socket reparents its attached actors to this actor, so loop until no child is left.
        while let Some(&child) = world
            .get::<Children>(entity)
            .and_then(|children| children.first())
        {
            match world.get::<Attachment>(child) {
                Some(_) => clear_attachment(world, child),
                None => drop(world.despawn(child)),
            }
        }
    });
    actor.remove::<Spawn>().despawn_related::<StandIns>();
    // Removing the target of a relationship would remove the components that name it.
    let world = actor.world();
    let history = world.component_id::<ConfirmHistory>();
    let components = world.inspect_entity(entity).into_iter().flatten();
    let removed = components.filter(|info| {
        let relationship = info.relationship_accessor();
        Some(info.id()) != history
            && !matches!(
                relationship,
                Some(RelationshipAccessor::RelationshipTarget { .. })
            )
    });
    let removed = Vec::from_iter(removed.map(|info| info.id()));
    let until = Duration::ZERO;
    (actor.remove_by_ids(&removed)).insert((Vacant { until }, ActorAbsent));
}

/// Unmarks the stand-ins whose entity has arrived.
pub(crate) fn fill(
    mut commands: Commands,
    arrived: Query<Entity, (With<Vacant>, With<Remote>, Allow<Disabled>)>,
) {
    for entity in &arrived {
        commands.entity(entity).remove::<(Vacant, ActorAbsent)>();
    }
}

/// Despawns the stand-ins that nothing names any more.
pub(crate) fn expire(world: &mut World) {
    let (names, now) = (
        world.resource::<Names>(),
        world.resource::<Time<Real>>().elapsed(),
    );
    // Replicon makes placeholders for components by itself, and never despawns them.
    let is_unmarked = |entity: EntityRef| is_placeholder(&entity) && !entity.contains::<Vacant>();
    let unmarked = (names.iter()).filter(|&own| world.get_entity(own).is_ok_and(is_unmarked));
    for own in Vec::from_iter(unmarked) {
        world.entity_mut(own).insert(Vacant { until: now });
    }
    type All<'w, 's> = (
        Query<'w, 's, (Entity, &'static Vacant), Allow<Disabled>>,
        Res<'w, Names>,
    );
    let expired = with_param::<All, _>(world, |(all, names)| {
        let is_expired = |&(own, vacant): &(_, &Vacant)| now > vacant.until && !names.contains(own);
        Vec::from_iter(all.iter().filter(is_expired).map(|(own, _)| own))
    });
    for own in expired {
        world.get_entity_mut(own).into_iter().for_each(despawn);
    }
}

fn despawn(mut stand_in: EntityWorldMut) {
    // Replicon unmaps a despawned entity only if it has `Remote`.
    stand_in.insert(Remote);
    if stand_in.is_spawned() {
        stand_in.despawn();
    }
}

/// Despawns every stand-in when the connection ends. None has `Remote`, so a game cannot find them.
pub(crate) fn clear_session(world: &mut World) {
    type All<'w, 's> = Query<'w, 's, Entity, (With<Vacant>, Allow<Disabled>)>;
    let mut candidates = with_param::<All, _>(world, |all| Vec::from_iter(all));
    candidates.extend(world.resource::<ServerEntityMap>().to_server().keys());
    for own in candidates {
        if world.get_entity(own).is_ok_and(|own| is_placeholder(&own)) {
            world.despawn(own);
        }
    }
    world.resource_mut::<Mentioned>().0.clear();
}
