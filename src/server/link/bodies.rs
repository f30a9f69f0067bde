//! Tells each client the bodies of the actors that it has whole: with their spawns, and when they change.

use std::{any::TypeId, collections::VecDeque, time::Duration};

use bevy::ecs::{archetype::Archetype, component::Components, entity_disabling::Disabled};
use bevy::{ecs::system::SystemParam, platform::collections::HashMap, prelude::*};
use bevy_replicon::{prelude::Signature, shared::replication::rules::ReplicationRules};
use fixedbitset::FixedBitSet;

use crate::actor::body::{Described, Description, LocalBody};
use crate::actor::replication::{rules::rules_for, spawn::Spawn};
use crate::actor::{gathered::Gathered, presence::Lasting, ties::joints::Joints};
use crate::physics::description::piece::Piece;
use crate::server::{interest::presence::Presences, send::registry::ActorRegistry};
use crate::smoothing::meshes::SmoothedMesh;
use crate::wire::bodies::{self, Entry, PIECES, SLOTS, Slot};
use crate::wire::id::ActorId;

/// About how many bytes a change takes, without its new pieces.
const ENTRY_BYTES: usize = 8;

/// The pieces of one kind that a client has. When all its slots are full, the oldest is reused.
#[derive(Debug, Default)]
struct Slots {
    indices: HashMap<Piece, u16>,
    pieces: Vec<Piece>,
    next: usize,
}

impl Slots {
    fn name(&mut self, piece: &Piece) -> Slot {
        if let Some(&index) = self.indices.get(piece) {
            return Slot { index, bytes: None };
        }
        match self.pieces.get_mut(self.next) {
            Some(old) => _ = self.indices.remove(&std::mem::replace(old, piece.clone())),
            None => self.pieces.push(piece.clone()),
        }
        let index = self.next as u16;
        self.next = (self.next + 1) % SLOTS;
        self.indices.insert(piece.clone(), index);
        Slot {
            index,
            bytes: Some(piece.bytes().into()),
        }
    }
}

/// The bodies that one client has yet to be told.
#[derive(Debug, Default)]
pub(crate) struct BodyQueue {
    slots: [Slots; PIECES],
    /// The actors that have become whole on this tick, each with whether it is spawned with that.
    gained: Vec<(ActorId, bool)>,
    /// The actors whose body has changed, oldest first. An actor waits only once, however often it changes.
    changed: VecDeque<ActorId>,
    is_waiting: FixedBitSet,
    /// The real time before which no more changes are sent.
    not_before: Duration,
}

impl BodyQueue {
    pub fn note_gained(&mut self, id: ActorId, is_spawned: bool) {
        self.gained.push((id, is_spawned));
    }

    pub fn note_changed(&mut self, id: ActorId) {
        if !self.is_waiting.contains(id.index()) {
            self.is_waiting.grow_and_insert(id.index());
            self.changed.push_back(id);
        }
    }

    /// The message for this frame, if any. It has every gained actor, and changes for about `room` bytes. After a frame
    /// with changes, the next ones wait for an `interval`.
    pub fn write(
        &mut self,
        (actors, presences): (&Bodies, &Presences),
        mut room: usize,
        (now, interval): (Duration, Duration),
    ) -> Option<Vec<u8>> {
        // Taken, since a join would otherwise leave room for a whole level behind.
        let gained = std::mem::take(&mut self.gained).into_iter();
        let mut due = Vec::from_iter(gained.filter_map(|(id, is_spawned)| {
            let (description, entry) = actors.of(id)?;
            let entry = Entry {
                since: None,
                ..entry
            };
            let is_news = !is_spawned || description != default() || entry.is_anonymous;
            is_news.then_some((id, description, entry))
        }));
        let gained = due.len();
        while now >= self.not_before
            && room > 0
            && let Some(id) = self.changed.pop_front()
        {
            self.is_waiting.remove(id.index());
            if let Some((description, entry)) = actors.of(id).filter(|_| presences.is_whole(id)) {
                room = room.saturating_sub(self.bytes_for(&description));
                due.push((id, description, entry));
            }
        }
        if due.len() > gained {
            self.not_before = now + interval;
        }
        // The sort is stable, so an actor that is both gained and changed counts as gained.
        due.sort_by_key(|&(id, ..)| id);
        due.dedup_by_key(|&mut (id, ..)| id);
        let entries = Vec::from_iter(due.into_iter().map(|(id, description, mut entry)| {
            let pieces = description.pieces();
            entry.pieces = std::array::from_fn(|kind| Some(self.slots[kind].name(pieces[kind]?)));
            (id, entry)
        }));
        (!entries.is_empty()).then(|| bodies::write(&entries))
    }

    fn bytes_for(&self, description: &Description) -> usize {
        let pieces = description.pieces().into_iter().zip(&self.slots);
        let new = pieces
            .filter_map(|(piece, slots)| piece.filter(|&own| !slots.indices.contains_key(own)));
        ENTRY_BYTES + new.map(|piece| piece.bytes().len()).sum::<usize>()
    }
}

/// Reads what clients may be told of actors' bodies.
#[derive(SystemParam)]
pub(crate) struct Bodies<'w, 's> {
    registry: Res<'w, ActorRegistry>,
    actors: Query<'w, 's, (&'static Described, Has<LocalBody>), Allow<Disabled>>,
    meshes: Query<'w, 's, (), With<SmoothedMesh>>,
    parents: Query<
        'w,
        's,
        (&'static Children, &'static Archetype, &'static Gathered),
        Without<Signature>,
    >,
    rules: Res<'w, ReplicationRules>,
    components: &'w Components,
}

impl Bodies<'_, '_> {
    /// The actor's description, and its `Entry` without the pieces.
    fn of(&self, id: ActorId) -> Option<(Description, Entry)> {
        let actor = self.registry.get(id).filter(|entry| !entry.is_gone())?;
        let (described, is_local) = self.actors.get(actor.entity).ok()?;
        let description = match is_local {
            true => described.now.switches_only(),
            false => described.now.clone(),
        };
        let entry = Entry {
            is_edited: described.is_edited && !is_local,
            is_anonymous: self.is_anonymous(actor.entity),
            since: Some(described.since),
            ..default()
        };
        Some((description, entry))
    }

    fn is_anonymous(&self, actor: Entity) -> bool {
        self.parents
            .get(actor)
            .is_ok_and(|(children, archetype, gathered)| {
                let is_games = |id| {
                    let own = [
                        TypeId::of::<Spawn>(),
                        TypeId::of::<Joints>(),
                        TypeId::of::<Lasting>(),
                    ];
                    (self.components.get_info(id).and_then(|info| info.type_id()))
                        .is_none_or(|id| !own.contains(&id))
                };
                let mut replicated =
                    rules_for(&self.rules, archetype).flat_map(|rule| &rule.components);
                gathered.extra.0.is_empty()
                    && children.iter().any(|child| self.meshes.contains(child))
                    && !replicated.any(|component| is_games(component.id))
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_is_sent_once_until_every_slot_has_been_used_since() {
        let (mut slots, piece) = (Slots::default(), |number: usize| Piece::new(&number));
        assert!((0..SLOTS).all(|number| slots.name(&piece(number)).bytes.is_some()));
        assert!((0..SLOTS).all(|number| slots.name(&piece(number)).bytes.is_none()));

        assert_eq!(slots.name(&piece(SLOTS)).index, 0);
        assert!(slots.name(&piece(1)).bytes.is_none() && slots.name(&piece(0)).bytes.is_some());
        assert_eq!(slots.indices.len(), SLOTS);
    }
}
