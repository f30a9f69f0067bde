//! Every actor's id and latest packed state. A state is rounded once, and shared by all clients.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy::{ecs::entity::EntityHashMap, math::DVec3, prelude::*};

use super::{recipient::Recipient, send::Cadence};
use crate::{
    NetActor, ReplicatedMovement,
    gather::{Gathered, Stirring},
    movement::origin::WorldOrigin,
    problems::ActorProblems,
    protocol::Spawn,
    wire::{
        ActorId,
        state::{Head, Packed},
    },
};

/// An id is reused only after any client still connected has surely seen its actor despawn.
const QUARANTINE: Duration = Duration::from_secs(30);

#[derive(Debug)]
pub(super) struct Entry {
    pub entity: Entity,
    pub state: Arc<Packed>,
    pub reach: f32,
    pub ruled: bool,
    /// Whether it is in [`Roster::changed`].
    pub changed: bool,
    /// Its place in [`Roster::groups`], if joints tie it to other bodies.
    pub group: Option<u32>,
}

#[derive(Resource, Debug, Default)]
pub(super) struct Roster {
    entries: Vec<Option<Entry>>,
    ids: EntityHashMap<ActorId>,
    freed: VecDeque<(ActorId, Duration)>,
    /// The actors gathered since the last round.
    pub changed: Vec<ActorId>,
    /// Bodies that are sent together.
    pub groups: Vec<Vec<ActorId>>,
    /// Counts ids given and taken back.
    pub comings_and_goings: u64,
}

impl Roster {
    pub fn get(&self, id: ActorId) -> Option<&Entry> {
        self.entries.get(id.index())?.as_ref()
    }

    pub fn get_mut(&mut self, id: ActorId) -> Option<&mut Entry> {
        self.entries.get_mut(id.index())?.as_mut()
    }

    pub fn id_of(&self, actor: Entity) -> Option<ActorId> {
        self.ids.get(&actor).copied()
    }

    /// One more than the highest id ever given.
    pub fn span(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn admit(&mut self, entity: Entity, now: Duration) -> Option<ActorId> {
        let id = match self
            .freed
            .pop_front_if(|(_, since)| now >= *since + QUARANTINE)
        {
            Some((id, _)) => id,
            None if self.span() < ActorId::LIMIT => {
                self.entries.push(None);
                ActorId(self.span() - 1)
            }
            None => return None,
        };
        self.ids.insert(entity, id);
        self.comings_and_goings += 1;
        self.entries[id.index()] = Some(Entry {
            entity,
            state: default(),
            reach: 0.0,
            ruled: false,
            changed: false,
            group: None,
        });
        Some(id)
    }

    pub fn regroup(&mut self, groups: Vec<Vec<ActorId>>) {
        let old = std::mem::replace(&mut self.groups, groups);
        let leaving = old.iter().flatten().map(|id| (id, None));
        let joining = (0..)
            .zip(&self.groups)
            .flat_map(|(group, members)| members.iter().map(move |id| (id, Some(group))));
        for (id, group) in leaving.chain(joining) {
            if let Some(entry) = &mut self.entries[id.index()] {
                entry.group = group;
            }
        }
    }

    pub fn mark_changed(&mut self, id: ActorId) {
        if self
            .get_mut(id)
            .is_some_and(|entry| !std::mem::replace(&mut entry.changed, true))
        {
            self.changed.push(id);
        }
    }

    pub fn end_round(&mut self) {
        for id in self.changed.drain(..) {
            if let Some(entry) = &mut self.entries[id.index()] {
                entry.changed = false;
            }
        }
    }

    fn store(
        &mut self,
        id: ActorId,
        gathered: &Gathered,
        movement: &ReplicatedMovement,
        origin: DVec3,
    ) -> Arc<Packed> {
        let head = Head {
            frame: movement.frame.and_then(|frame| self.id_of(frame)),
            ..gathered.head.clone()
        };
        let state = Arc::new(Packed {
            falling: gathered.falling && !movement.asleep,
            extra: gathered.extra.clone(),
            ..Packed::new(movement.tick, head, &movement.state(), origin)
        });
        if let Some(entry) = self.get_mut(id) {
            (entry.state, entry.reach, entry.ruled) =
                (state.clone(), gathered.reach, gathered.ruled);
        }
        state
    }
}

/// Gives new actors an id and a first state.
pub(super) fn enlist(
    mut commands: Commands,
    mut roster: ResMut<Roster>,
    new: Query<(Entity, &Gathered, &ReplicatedMovement), (With<NetActor>, Without<Spawn>)>,
    (origin, time, problems): (Res<WorldOrigin>, Res<Time<Real>>, Res<ActorProblems>),
) {
    // All get their ids first, since one may be another's frame.
    for (actor, ..) in new.iter().filter(|(_, gathered, _)| gathered.ready) {
        if roster.admit(actor, time.elapsed()).is_none() {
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
    for (actor, gathered, movement) in &new {
        if let Some(id) = roster.id_of(actor) {
            let state = roster.store(id, gathered, movement, origin.0);
            commands.entity(actor).try_insert(Spawn { id, state });
        }
    }
}

/// Notes what each step gathered, and rounds it when a round is due.
pub(super) fn pack(
    mut roster: ResMut<Roster>,
    (stirring, cadence, origin): (Res<Stirring>, Res<Cadence>, Res<WorldOrigin>),
    mut actors: Query<(&Gathered, &ReplicatedMovement, &mut Spawn)>,
) {
    for (.., spawn) in actors.iter_many(&stirring.latest) {
        roster.mark_changed(spawn.id);
    }
    if !cadence.due {
        return;
    }
    for index in 0..roster.changed.len() {
        let id = roster.changed[index];
        if let Some((gathered, movement, mut spawn)) = roster.get(id).and_then(|entry| actors.get_mut(entry.entity).ok())
            // Deltas name a state by its tick, so a tick has only one.
            && movement.tick != spawn.state.tick
        {
            spawn.state = roster.store(id, gathered, movement, origin.0);
        }
    }
}

pub(super) fn strike_off(
    remove: On<Remove, Spawn>,
    mut roster: ResMut<Roster>,
    mut recipients: Query<&mut Recipient>,
    time: Res<Time<Real>>,
) {
    if let Some(id) = roster.ids.remove(&remove.entity) {
        roster.entries[id.index()] = None;
        roster.comings_and_goings += 1;
        roster.freed.push_back((id, time.elapsed()));
        recipients
            .iter_mut()
            .for_each(|mut recipient| recipient.ledger.forget(id));
    }
}

pub(super) fn retire(remove: On<Remove, NetActor>, mut commands: Commands) {
    commands.entity(remove.entity).try_remove::<Spawn>();
}

pub(super) fn dismiss_all(mut commands: Commands, mut roster: ResMut<Roster>) {
    for &actor in std::mem::take(&mut *roster).ids.keys() {
        commands.entity(actor).try_remove::<Spawn>();
    }
}
