//! Every actor's id and latest packed state. A state is rounded once, and shared by all clients.

use std::{collections::VecDeque, fmt::Debug, sync::Arc, time::Duration};

use bevy::{ecs::entity::EntityHashMap, prelude::*};

use super::{
    encode_cache::Memo,
    priority::Departure,
    spatial_grid::{Atlas, Place},
};
use crate::{
    core::{clock::Tick, hierarchy::MAX_DEPTH},
    wire::{bits::BitWriter, id::ActorId, state::Packed},
};

/// An id is reused only after any client still connected has surely seen its actor despawn.
pub(crate) const QUARANTINE: Duration = Duration::from_secs(30);
/// How long a despawned actor's last state is still sent.
const FAREWELL: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(crate) struct Entry {
    pub entity: Entity,
    pub state: Arc<Packed>,
    pub reach: f32,
    pub weight: f32,
    pub ruled: bool,
    /// Its place in [`Roster::changed`].
    changed: Option<u32>,
    /// Its place in [`Roster::groups`], if joints tie it to other bodies.
    pub group: Option<u32>,
}

impl Entry {
    pub fn has_changed(&self) -> bool {
        self.changed.is_some()
    }
}

/// An actor that was gathered since the last round, and what this round has worked out about it.
#[derive(Debug)]
pub(crate) struct ChangedActor {
    pub id: ActorId,
    /// By the tick of the state that a client was last sent.
    pub departures: Memo<Tick, Departure>,
    /// By the tick of a client's baseline.
    pub records: Memo<Option<Tick>, BitWriter>,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct Roster {
    entries: Vec<Option<Entry>>,
    ids: EntityHashMap<ActorId>,
    /// Despawned actors that still have an entry, and then ids that wait to be reused.
    leaving: VecDeque<(ActorId, Duration)>,
    freed: VecDeque<(ActorId, Duration)>,
    pub atlas: Atlas,
    pub changed: Vec<ChangedActor>,
    /// Those that relevancy has yet to look at.
    pub newcomers: Vec<ActorId>,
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

    pub fn living(&self) -> impl Iterator<Item = (ActorId, &Entry)> {
        (0..self.span())
            .map(ActorId)
            .filter_map(|id| Some((id, self.get(id).filter(|entry| !entry.state.head.gone)?)))
    }

    /// The free actor that this one is, or is carried by.
    pub fn root_of(&self, id: ActorId) -> Option<(ActorId, &Place)> {
        let with_place = |id| Some((id, self.atlas.get(id)?));
        std::iter::successors(with_place(id), |(_, place)| with_place(place.parent?))
            .take(MAX_DEPTH)
            .last()
    }

    /// The actors that a client needs along with this one.
    pub fn companions(&self, id: ActorId) -> impl Iterator<Item = ActorId> {
        let entry = self.get(id);
        let frame = entry.and_then(|entry| entry.state.head.frame);
        // Each member of a group names the first, which names them all.
        let group = entry
            .and_then(|entry| entry.group)
            .map_or(&[][..], |group| &self.groups[group as usize]);
        let group = if group.first() == Some(&id) {
            group
        } else {
            &group[..group.len().min(1)]
        };
        self.atlas
            .attached_to(id)
            .iter()
            .chain(group)
            .copied()
            .chain(frame)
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
        self.newcomers.push(id);
        self.comings_and_goings += 1;
        self.entries[id.index()] = Some(Entry {
            entity,
            state: default(),
            reach: 0.0,
            weight: 1.0,
            ruled: false,
            changed: None,
            group: None,
        });
        Some(id)
    }

    /// Keeps the actor's entry for a little longer, with the state that `last` makes of its latest.
    pub fn dismiss(
        &mut self,
        actor: Entity,
        now: Duration,
        last: impl FnOnce(&Packed) -> Packed,
    ) -> Option<ActorId> {
        let id = self.ids.remove(&actor)?;
        let entry = self.get_mut(id)?;
        entry.state = Arc::new(last(&entry.state));
        entry.group = None;
        self.atlas.set(id, None);
        self.mark_changed(id);
        self.leaving.push_back((id, now));
        self.comings_and_goings += 1;
        Some(id)
    }

    /// Takes the next id whose actor has been gone long enough to be forgotten.
    pub fn next_forgotten(&mut self, now: Duration) -> Option<ActorId> {
        let (id, since) = self
            .leaving
            .pop_front_if(|(_, since)| now >= *since + FAREWELL)?;
        self.entries[id.index()] = None;
        self.freed.push_back((id, since));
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
        let place = self.changed.len() as u32;
        if let Some(entry) = self.get_mut(id).filter(|entry| !entry.has_changed()) {
            entry.changed = Some(place);
            self.changed.push(ChangedActor {
                id,
                departures: default(),
                records: default(),
            });
        }
    }

    pub fn change_of(&self, entry: &Entry) -> Option<&ChangedActor> {
        self.changed.get(entry.changed? as usize)
    }

    pub fn end_round(&mut self) {
        for ChangedActor { id, .. } in self.changed.drain(..) {
            if let Some(entry) = &mut self.entries[id.index()] {
                entry.changed = None;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_run_out_and_come_back_after_their_quarantine() {
        let mut roster = Roster::default();
        let [first, late] = [1, 2].map(|index| Entity::from_raw_u32(index).unwrap());
        let id = roster.admit(first, Duration::ZERO).unwrap();
        roster.entries.resize_with(ActorId::LIMIT as usize, || None);
        assert_eq!(roster.admit(late, Duration::ZERO), None);

        roster.dismiss(first, Duration::ZERO, Packed::clone);
        assert_eq!(roster.next_forgotten(FAREWELL), Some(id));
        assert_eq!(roster.admit(late, QUARANTINE / 2), None);
        assert_eq!(roster.admit(late, QUARANTINE), Some(id));
    }
}
