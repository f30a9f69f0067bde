//! Keeps the roster in step with the world's actors.

use std::sync::Arc;

use bevy::{ecs::query::QueryData, math::DVec3, prelude::*};
use bevy_replicon::{prelude::*, server::visibility::client_visibility::ClientVisibility};

use super::{
    connection::Recipient,
    registry::{QUARANTINE, Roster},
    send::Cadence,
    spatial_grid::Place,
    visibility::Hiding,
};
use crate::{
    actor::{
        dirty::Stirring,
        gathered::Gathered,
        movement::ReplicatedMovement,
        net_actor::{NetActor, Relevancy},
        origin::WorldOrigin,
        predicted_spawn::PredictedSpawn,
        spawn::Spawn,
    },
    core::{
        clock::ActorClock, pose::is_finite_pose, problems::ActorProblems, state::RigidBodyState,
    },
    wire::{
        id::ActorId,
        state::{Head, Mode, Packed},
    },
};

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
    fn store(&self, roster: &mut Roster, id: ActorId, origin: DVec3) -> Arc<Packed> {
        let (gathered, movement) = (self.gathered, self.movement);
        let head = Head {
            frame: movement.frame.and_then(|frame| roster.id_of(frame)),
            ..gathered.head.clone()
        };
        let state = Arc::new(Packed {
            falling: gathered.falling && !movement.asleep,
            extra: gathered.extra.clone(),
            ..Packed::new(movement.tick, head, &movement.state(), origin)
        });
        let frame = state
            .head
            .frame
            .and_then(|frame| roster.get(frame))
            .map(|frame| &frame.state);
        let in_frame = |frame: &Arc<Packed>| {
            frame.exact_location()
                + (frame.unpack(DVec3::ZERO).rotation * movement.location).as_dvec3()
        };
        let place = Place {
            position: frame.map_or_else(|| state.exact_location(), in_frame),
            reach: gathered.reach,
            // A client that lost a level actor could never make it again.
            relevancy: if self.has_signature && !self.is_predicted {
                Relevancy::Always
            } else {
                self.settings.relevancy
            },
            parent: state.head.frame.filter(|_| state.head.mode.is_attached()),
        };
        roster.atlas.set(id, Some(place));
        if let Some(entry) = roster.get_mut(id) {
            entry.state = state.clone();
            (entry.reach, entry.ruled, entry.weight) =
                (gathered.reach, gathered.ruled, self.settings.weight());
        }
        state
    }
}

/// Gives new actors an id and a first state.
pub(crate) fn enlist(
    mut commands: Commands,
    mut roster: ResMut<Roster>,
    new: Query<Actor, Without<Spawn>>,
    (origin, time, problems): (Res<WorldOrigin>, Res<Time<Real>>, Res<ActorProblems>),
) {
    // All get their ids first, since one may be another's frame.
    for actor in new.iter().filter(|actor| actor.gathered.ready) {
        if roster.admit(actor.entity, time.elapsed()).is_none() {
            problems.report("too many actors", || {
                format!(
                    "more than {} actors exist or were despawned in the last {QUARANTINE:?}, so new ones wait \
                     to replicate. Spawn fewer, or reuse them.",
                    ActorId::LIMIT
                )
            });
            break;
        }
    }
    for actor in &new {
        if let Some(id) = roster.id_of(actor.entity) {
            let state = actor.store(&mut roster, id, origin.0);
            commands
                .entity(actor.entity)
                .try_insert(Spawn { id, state });
        }
    }
}

/// Notes what each step gathered, and rounds it when a round is due.
pub(crate) fn pack(
    mut roster: ResMut<Roster>,
    (stirring, cadence, origin): (Res<Stirring>, Res<Cadence>, Res<WorldOrigin>),
    mut actors: Query<(Actor, &mut Spawn)>,
) {
    // Between rounds, whatever is still stirring can wait to be noted in the next.
    let gathered = if cadence.due {
        &stirring.latest
    } else {
        &stirring.settled
    };
    for (_, spawn) in actors.iter_many(gathered) {
        roster.mark_changed(spawn.id);
    }
    if !cadence.due {
        return;
    }
    for index in 0..roster.changed.len() {
        let id = roster.changed[index].id;
        if let Some((actor, mut spawn)) = roster.get(id).and_then(|entry| actors.get_mut(entry.entity).ok())
            // Deltas name a state by its tick, so a tick has only one.
            && (spawn.id == id && actor.movement.tick != spawn.state.tick)
        {
            spawn.state = actor.store(&mut roster, id, origin.0);
        }
    }
}

/// A last state says where and when the actor ended. Silence would say that it flew on.
pub(crate) fn dismiss(
    remove: On<Remove, Spawn>,
    mut roster: ResMut<Roster>,
    mut clients: Query<(&mut Recipient, &ClientVisibility)>,
    actors: Query<(&Transform, &ReplicatedMovement, Has<ChildOf>)>,
    (clock, origin, hiding, time): (
        Res<ActorClock>,
        Res<WorldOrigin>,
        Res<Hiding>,
        Res<Time<Real>>,
    ),
) {
    let last = |latest: &Packed| {
        let head = Head {
            gone: true,
            ..latest.head.clone()
        };
        let is_free = |&(_, movement, has_parent): &(_, &ReplicatedMovement, bool)| {
            !has_parent
                && movement.frame.is_none()
                && head.frame.is_none()
                && head.mode != Mode::Off
        };
        let pose = actors
            .get(remove.entity)
            .ok()
            .filter(is_free)
            .map(|(transform, ..)| transform.to_isometry());
        let state = RigidBodyState::still(
            pose.filter(|pose| is_finite_pose(*pose))
                .unwrap_or(latest.unpack(origin.0).pose()),
        );
        Packed {
            extra: latest.extra.clone(),
            ..Packed::new(clock.tick().later(latest.tick + 1), head, &state, origin.0)
        }
    };
    if let Some(id) = roster.dismiss(remove.entity, time.elapsed(), last) {
        // Replicon is about to forget from whom it was hidden.
        for (mut recipient, _) in clients
            .iter_mut()
            .filter(|(_, visibility)| !hiding.shows(visibility, remove.entity))
        {
            recipient.ledger.forget(id);
        }
    }
}

pub(crate) fn forget_the_gone(
    mut roster: ResMut<Roster>,
    mut recipients: Query<&mut Recipient>,
    time: Res<Time<Real>>,
) {
    while let Some(id) = roster.next_forgotten(time.elapsed()) {
        for mut recipient in &mut recipients {
            recipient.ledger.forget(id);
            recipient.interest.forget(id);
        }
    }
}

pub(crate) fn retire(remove: On<Remove, NetActor>, mut commands: Commands) {
    commands.entity(remove.entity).try_remove::<Spawn>();
}

pub(crate) fn dismiss_all(mut commands: Commands, mut roster: ResMut<Roster>) {
    for (_, entry) in std::mem::take(&mut *roster).living() {
        commands.entity(entry.entity).try_remove::<Spawn>();
    }
}
