//! Keeps the actor registry in step with the world's actors.

use std::sync::Arc;

use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::query::QueryData, math::DVec3, prelude::*};
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::registry::{ActorRegistry, ID_REUSE_DELAY};
use super::urgent::UrgentUpdates;
use super::{redaction::Secrets, sudden_change::Predictable, tick::SendTimer};
use crate::actor::life::{Ends, Pooled};
use crate::actor::{dirty::DirtyActors, gathered::Gathered, level::Level};
use crate::actor::{movement::ReplicatedMovement, net_actor::NetActor, origin::WorldOrigin};
use crate::actor::{predicted_spawn::PredictedSpawn, presence::Lasting, replication::spawn::Spawn};
use crate::core::hierarchy::with_carriers;
use crate::core::{
    motion::state::RigidBodyState, problems::ActorProblems, time::clock::ActorClock,
};
use crate::physics::{body::Body, live::Physics};
use crate::server::interest::spatial_grid::{LEAP, Place};
use crate::server::interest::{denial::Denials, filter_scopes::Hiding, pooled_filters::Skipped};
use crate::server::{interest::presence::Presence, link::connection::Connection};
use crate::wire::id::ActorId;
use crate::wire::state::{End, Meta, Mode, Packed};

#[derive(QueryData)]
pub(crate) struct Actor {
    entity: Entity,
    settings: &'static NetActor,
    gathered: &'static Gathered,
    movement: &'static ReplicatedMovement,
    has_signature: Has<Signature>,
    is_predicted: Has<PredictedSpawn>,
}

impl ActorItem<'_, '_> {
    /// Quantizes the actor's gathered state into the registry, and updates the spatial grid.
    /// Returns the state for its `Spawn`.
    fn store(
        &self,
        registry: &mut ActorRegistry,
        id: ActorId,
        origin: DVec3,
        secrets: &Secrets,
    ) -> Arc<Packed> {
        let (gathered, movement) = (self.gathered, self.movement);
        let meta = Meta {
            frame: movement.frame.and_then(|frame| registry.id_of(frame)),
            ..gathered.meta.clone()
        };
        let state = Arc::new(Packed {
            falling: gathered.falling && !movement.asleep,
            extra: gathered.extra.clone(),
            leapt_at: gathered.leapt_at,
            ..Packed::new(movement.tick, meta, &movement.state(), origin)
        });
        let frame = state.meta.frame.and_then(|frame| registry.get(frame));
        let frame = frame.map(|frame| &frame.state);
        let in_frame = |frame: &Arc<Packed>| {
            frame.exact_location()
                + (frame.unpack(DVec3::ZERO).rotation * movement.location).as_dvec3()
        };
        let place = Place {
            position: frame.map_or_else(|| state.exact_location(), in_frame),
            reach: gathered.reach,
            relevancy: self.settings.relevancy,
            parent: state.meta.frame.filter(|_| state.meta.mode.is_attached()),
            teleports: state.meta.teleports,
        };
        registry.set_place(id, place);
        registry.riders.grow(id.index() + 1);
        (registry.riders).set(id.index(), state.meta.ridden().is_some());
        let public = secrets.all.strip(&state).into_owned();
        let Some(entry) = registry.get_mut(id) else {
            return public;
        };
        entry.set_state(state, public);
        entry.is_level = self.has_signature && !self.is_predicted;
        (entry.reach, entry.has_rules, entry.weight) =
            (gathered.reach, gathered.has_rules, self.settings.weight());
        entry.public.clone()
    }
}

/// Gives new actors an id and a first state.
pub(crate) fn register_new(
    mut commands: Commands,
    mut registry: ResMut<ActorRegistry>,
    new: Query<Actor, (Without<Spawn>, Without<Pooled>)>,
    (origin, time, problems): (Res<WorldOrigin>, Res<Time<Real>>, Res<ActorProblems>),
    secrets: Res<Secrets>,
) {
    // A pose within a reference frame means nothing until that frame has a place.
    let is_placed = |actor: &ActorItem| {
        let frame = |&own: &Entity| new.get(own).ok()?.movement.frame;
        (new.iter_many(with_carriers(Some(actor.entity), frame))).all(|own| own.gathered.ready)
    };
    // Assign all ids first, since one new actor may be another's reference frame.
    let mut new = Vec::from_iter(new.iter().filter(is_placed));
    // Sort the actors that return from the pool. Query order goes by archetype, so ids would leak hidden components.
    new.sort_by_key(|actor| actor.gathered.has_restarted.then_some(actor.entity));
    for actor in &new {
        if registry.register(actor.entity, time.elapsed()).is_none() {
            problems.report("too many actors", || {
                format!(
                    "more than {} actors exist or were despawned in the last {ID_REUSE_DELAY:?}, so new ones wait \
                     to replicate. Spawn fewer, or reuse them.",
                    ActorId::LIMIT
                )
            });
            break;
        }
    }
    for actor in &new {
        if let Some(id) = registry.id_of(actor.entity) {
            let state = actor.store(&mut registry, id, origin.0, &secrets);
            commands
                .entity(actor.entity)
                .try_insert(Spawn { id, state });
        }
    }
}

/// Marks the actors gathered on this step as changed, and quantizes their states on a send tick.
pub(crate) fn pack(
    mut registry: ResMut<ActorRegistry>,
    (dirty, timer, origin): (Res<DirtyActors>, Res<SendTimer>, Res<WorldOrigin>),
    mut actors: Query<(Actor, &mut Spawn)>,
    mut postponed: Local<Vec<ActorId>>,
    secrets: Res<Secrets>,
) {
    // Between send ticks only settled actors need marking. The others will be gathered again.
    let gathered = if timer.due {
        &dirty.latest
    } else {
        &dirty.settled
    };
    for (_, spawn) in actors.iter_many(gathered) {
        registry.mark_changed(spawn.id);
    }
    if !timer.due {
        return;
    }
    postponed.drain(..).for_each(|id| registry.mark_changed(id));
    for index in 0..registry.changed.len() {
        let id = registry.changed[index].id;
        if let Some(entry) = registry.get(id)
            && let Ok((actor, mut spawn)) = actors.get_mut(entry.entity)
            // A delta identifies its baseline by tick, so each tick may have only one state.
            && (spawn.id == id && actor.movement.tick != entry.state.tick)
        {
            match actor.movement.frame {
                // A new reference frame gets its id later in this frame.
                Some(frame) if registry.id_of(frame).is_none() => postponed.push(id),
                _ => spawn.state = actor.store(&mut registry, id, origin.0, &secrets),
            }
        }
    }
}

/// Quantizes the states that should not wait for the next send tick, and lists them as urgent.
pub(crate) fn pack_sudden_changes(
    (mut registry, mut urgent): (ResMut<ActorRegistry>, ResMut<UrgentUpdates>),
    mut actors: Query<(Actor, &mut Spawn)>,
    connections: Query<&Connection>,
    physics: Option<Physics>,
    secrets: Res<Secrets>,
    (dirty, timer, origin, time): (
        Res<DirtyActors>,
        Res<SendTimer>,
        Res<WorldOrigin>,
        Res<Time<Fixed>>,
    ),
) {
    if !connections.iter().any(Connection::wants_sudden_changes) {
        return;
    }
    for &entity in &dirty.latest {
        let Ok((actor, mut spawn)) = actors.get_mut(entity) else {
            continue;
        };
        let Some(entry) = registry.get_mut(spawn.id) else {
            continue;
        };
        let (gathered, movement) = (actor.gathered, actor.movement);
        let predictable = match gathered.has_rules {
            true if gathered.meta.controller == 0 => Predictable::Unsteered,
            false if !movement.replicate_physics => Predictable::None,
            _ => Predictable::Collisions,
        };
        let (velocity, step) = (movement.linear_velocity, time.delta_secs());
        let is_sudden = (entry.trend).is_broken_by(velocity, gathered.teleports, step, predictable);
        // Jointed bodies are only ever sent together.
        if is_sudden
            && !timer.due
            && entry.group.is_none()
            && movement.tick != entry.state.tick
            && movement
                .frame
                .is_none_or(|frame| registry.id_of(frame).is_some())
        {
            spawn.state = actor.store(&mut registry, spawn.id, origin.0, &secrets);
            registry.mark_changed(spawn.id);
            let is_struck = !gathered.has_rules
                && physics.as_ref().is_some_and(|physics| {
                    (physics.body(entity))
                        .is_some_and(|body| physics.scene().touching(body).any(Body::is_moving))
                });
            urgent.sudden_changes.push((spawn.id, is_struck));
        }
    }
}

/// Gives a despawned actor a final state that says where and when it ended. Without one, clients
/// would keep extrapolating it.
pub(crate) fn unregister(
    ends: Ends,
    mut registry: ResMut<ActorRegistry>,
    mut clients: Query<(&mut Connection, &ClientVisibility, &Skipped)>,
    denials: Denials,
    actors: Query<(&Transform, &ReplicatedMovement, Has<ChildOf>), Allow<Disabled>>,
    clock: Res<ActorClock>,
    origin: Res<WorldOrigin>,
    (time, fixed): (Res<Time<Real>>, Res<Time<Fixed>>),
) {
    let last = |latest: &Packed| {
        let meta = Meta {
            gone: Some(match ends.trigger().new_archetype {
                None => End::Despawned,
                Some(_) => End::Withdrawn,
            }),
            ..latest.meta.clone()
        };
        let mut pose = latest.unpack(origin.0).pose();
        if let Ok((transform, movement, false)) = actors.get(ends.entity)
            && movement.frame.is_none()
            && meta.frame.is_none()
            && meta.mode != Mode::Off
            && transform.is_finite()
        {
            // Use the extrapolated pose after a teleport, since the destination may be out of a client's range.
            let age = clock.tick().since(latest.tick) as f32 * fixed.timestep().as_secs_f32();
            let expected = latest.path(origin.0).at(age).pose();
            let gap = expected.translation.distance(transform.translation.into());
            pose = if f64::from(gap) > LEAP {
                expected
            } else {
                transform.to_isometry()
            };
        }
        let state = RigidBodyState::still(pose);
        Packed {
            extra: latest.extra.clone(),
            ..Packed::new(clock.tick().later(latest.tick + 1), meta, &state, origin.0)
        }
    };
    if let Some(id) = registry.unregister(ends.entity, time.elapsed(), last) {
        // Check visibility here, since replicon is about to forget which clients could not see the actor.
        for (mut connection, visibility, skipped) in &mut clients {
            if denials.of(ends.entity, visibility, skipped).hiding != Hiding::Nothing {
                connection.revoke(id, true);
            }
        }
    }
}

/// Removes long-despawned actors from the registry and from every connection.
pub(crate) fn free_expired(
    mut registry: ResMut<ActorRegistry>,
    mut connections: Query<&mut Connection>,
    time: Res<Time<Real>>,
) {
    while let Some(id) = registry.next_expired(time.elapsed()) {
        for mut connection in &mut connections {
            connection.set_presence(id, Presence::Hidden);
            connection.interest.forget(id);
        }
    }
}

pub(crate) fn unregister_all(
    mut commands: Commands,
    (mut registry, mut level): (ResMut<ActorRegistry>, ResMut<Level>),
    lasting: Query<Entity, (With<Lasting>, Allow<Disabled>)>,
) {
    level.forget_despawns();
    for actor in &lasting {
        commands.entity(actor).try_remove::<Lasting>();
    }
    for (_, entry) in std::mem::take(&mut *registry).living() {
        commands.entity(entry.entity).try_remove::<Spawn>();
    }
}
