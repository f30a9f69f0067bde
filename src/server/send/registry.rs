//! Every actor's id and latest packed state. A state is quantized once, and shared by all clients.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use bevy::{ecs::entity::EntityHashMap, math::DVec3, platform::collections::HashMap, prelude::*};
use fixedbitset::FixedBitSet;

use super::{encode_cache::EncodeCache, priority::Deviation, sudden_change::Trend};
use crate::core::hierarchy::with_carriers;
use crate::server::interest::spatial_grid::{Place, SpatialGrid};
use crate::wire::{bits::BitWriter, id::ActorId, state::Packed};

/// An id is reused only after any client still connected has surely seen its actor despawn.
pub(crate) const ID_REUSE_DELAY: Duration = Duration::from_secs(30);
/// How long a despawned actor's last state is still sent.
const LAST_STATE_TIME: Duration = Duration::from_secs(1);

/// One registered actor.
#[derive(Debug)]
pub(crate) struct Entry {
    pub entity: Entity,
    pub state: Arc<Packed>,
    /// The state without its secret values, and the same `Arc` if it has none. While the actor sleeps and only secret
    /// values change, this keeps its old tick.
    pub public: Arc<Packed>,
    /// Whether some client needs the next state under a new tick, even if it is the same.
    pub needs_new_tick: bool,
    /// How far the actor extends from its origin, in metres.
    pub reach: f32,
    /// Multiplies the actor's send priority.
    pub weight: f32,
    pub has_rules: bool,
    pub trend: Trend,
    /// Whether this is a level actor, which clients spawn themselves and match by its signature.
    pub is_level: bool,
    /// The actor's index in [`ActorRegistry::changed`].
    changed: Option<u32>,
    /// The actor's index in [`ActorRegistry::groups`], if joints link it to other bodies.
    pub group: Option<u32>,
}

impl Entry {
    pub fn has_changed(&self) -> bool {
        self.changed.is_some()
    }

    pub fn is_gone(&self) -> bool {
        self.state.meta.gone.is_some()
    }

    pub fn has_secrets(&self) -> bool {
        !Arc::ptr_eq(&self.state, &self.public)
    }

    /// Stores a new state, and the same without its secrets.
    pub fn set_state(&mut self, state: Arc<Packed>, public: Arc<Packed>) {
        let is_same =
            || public.asleep && public.meta.ridden().is_none() && public.is_same_as(&self.public);
        let is_secretive = self.has_secrets() || !Arc::ptr_eq(&state, &public);
        if !is_secretive || self.needs_new_tick || !is_same() {
            self.public = public;
        }
        (self.state, self.needs_new_tick) = (state, false);
    }

    /// The [`EncodeCache`] key for the pair of `earlier` and `state`. `None` if `state` is neither this entry's full
    /// state nor its public one, and so was redacted for one client.
    pub fn cache_key(&self, earlier: Option<&Packed>, state: &Arc<Packed>) -> Option<CacheKey> {
        let is_full = Arc::ptr_eq(state, &self.state);
        let address = earlier.map(|earlier| std::ptr::from_ref(earlier).addr());
        (is_full || Arc::ptr_eq(state, &self.public)).then_some((address, is_full))
    }
}

/// The address of the earlier state, and whether the later state includes its secret values. A tick would not do as the
/// key, since clients may have different redactions of the same tick's state.
pub(crate) type CacheKey = (Option<usize>, bool);

/// An actor that was gathered since the last send tick, with the results that connections share.
#[derive(Debug)]
pub(crate) struct ChangedActor {
    pub id: ActorId,
    /// Deviations from the state that a client was last sent.
    pub deviations: EncodeCache<CacheKey, Deviation>,
    /// Records encoded against a client's baseline.
    pub records: EncodeCache<CacheKey, BitWriter>,
}

/// A teleport, a change of carrier, or a large move off the extrapolated path, since the actor's stored state.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Leap {
    /// The actor's current position, in shared coordinates.
    pub position: DVec3,
    /// Whether a state has been stored since the first such move. Some actors teleport on every step.
    pub has_landed: bool,
}

/// What an actor's spawn takes, as it was when the actor was registered.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Weight {
    /// The bytes of its large components.
    pub components: usize,
    /// The hash and the bytes of its shape, if that is large. A client is sent it once, however many actors share it.
    pub shape: Option<(u64, usize)>,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct ActorRegistry {
    entries: Vec<Option<Entry>>,
    ids: EntityHashMap<ActorId>,
    /// Despawned actors that still have an entry, so that their last state can be sent.
    despawned: VecDeque<(ActorId, Duration)>,
    /// Ids that are waiting to be reused.
    freed: VecDeque<(ActorId, Duration)>,
    pub grid: SpatialGrid,
    pub leaps: HashMap<ActorId, Leap>,
    /// The actors whose `Place` has moved more than `LEAP`, or changed carrier, since clients were last reviewed.
    pub leapt: Vec<ActorId>,
    /// The actors whose state is relative to a platform that they ride.
    pub riders: FixedBitSet,
    pub changed: Vec<ChangedActor>,
    /// Newly registered actors that relevancy has not processed yet.
    pub new_actors: Vec<ActorId>,
    /// The actors that make a large spawn.
    pub heavy: HashMap<ActorId, Weight>,
    /// Groups of jointed bodies, which are sent together.
    pub groups: Vec<Vec<ActorId>>,
    /// The entities that were registered or unregistered since joints were last mirrored.
    pub came_or_went: Vec<Entity>,
}

impl ActorRegistry {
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
    pub fn id_count(&self) -> u32 {
        self.entries.len() as u32
    }

    /// Uses up ids with no actors for them.
    #[cfg(test)]
    pub fn skip_ids(&mut self, count: u32) {
        (self.entries).resize_with((self.id_count() + count) as usize, || None);
    }

    pub fn living(&self) -> impl Iterator<Item = (ActorId, &Entry)> {
        (0..self.id_count())
            .map(ActorId)
            .filter_map(|id| Some((id, self.get(id).filter(|entry| !entry.is_gone())?)))
    }

    /// The actor and those that carry it, nearest first.
    pub fn lineage(&self, id: ActorId) -> impl Iterator<Item = (ActorId, &Place)> {
        let with_place = move |id| Some((id, self.grid.get(id)?));
        with_carriers(with_place(id), move |(_, place)| with_place(place.parent?))
    }

    /// Moves an actor in the grid. A move of more than `LEAP`, or a change of carrier, adds the actor to `leapt`.
    pub fn set_place(&mut self, id: ActorId, place: Place) {
        let has_leapt = |old: &Place| {
            old.parent != place.parent || old.parent.is_none() && old.is_leap_from(place.position)
        };
        if self.grid.get(id).is_some_and(has_leapt) {
            self.leapt.push(id);
        }
        if let Some(leap) = self.leaps.get_mut(&id) {
            (leap.position, leap.has_landed) = (place.position, true);
        }
        self.grid.set(id, Some(place));
    }

    /// The root of this actor's attachment chain, which is the actor itself if it is unattached.
    pub fn root_of(&self, id: ActorId) -> Option<(ActorId, &Place)> {
        self.lineage(id).last()
    }

    /// The actors that a client needs along with `id`: its attachments, its joint group and its reference frame.
    pub fn dependencies(&self, id: ActorId) -> impl Iterator<Item = ActorId> {
        let entry = self.get(id);
        let frame = entry.and_then(|entry| entry.state.meta.frame);
        // Each member of a joint group depends on the first, and the first depends on them all.
        let group = entry
            .and_then(|entry| entry.group)
            .map_or(&[][..], |group| &self.groups[group as usize]);
        let group = if group.first() == Some(&id) {
            group
        } else {
            &group[..group.len().min(1)]
        };
        self.grid
            .attached_to(id)
            .chain(group.iter().copied())
            .chain(frame)
    }

    pub fn register(&mut self, entity: Entity, now: Duration) -> Option<ActorId> {
        let id = match self
            .freed
            .pop_front_if(|(_, since)| now >= *since + ID_REUSE_DELAY)
        {
            Some((id, _)) => id,
            None if self.id_count() < ActorId::LIMIT => {
                self.entries.push(None);
                ActorId(self.id_count() - 1)
            }
            None => return None,
        };
        self.ids.insert(entity, id);
        self.new_actors.push(id);
        self.came_or_went.push(entity);
        let state = Arc::<Packed>::default();
        self.entries[id.index()] = Some(Entry {
            entity,
            public: state.clone(),
            state,
            needs_new_tick: false,
            reach: 0.0,
            weight: 1.0,
            has_rules: false,
            trend: default(),
            is_level: false,
            changed: None,
            group: None,
        });
        Some(id)
    }

    /// Marks the actor as despawned. Its entry stays a little longer, with the final state that
    /// `last` makes from its latest.
    pub fn unregister(
        &mut self,
        actor: Entity,
        now: Duration,
        last: impl FnOnce(&Packed) -> Packed,
    ) -> Option<ActorId> {
        let id = self.ids.remove(&actor)?;
        let entry = self.get_mut(id)?;
        let state = Arc::new(last(&entry.state));
        if !entry.has_secrets() {
            entry.public = state.clone();
        }
        (entry.state, entry.group) = (state, None);
        self.grid.set(id, None);
        self.leaps.remove(&id);
        self.heavy.remove(&id);
        self.mark_changed(id);
        self.despawned.push_back((id, now));
        self.came_or_went.push(actor);
        Some(id)
    }

    /// Frees and returns the next id whose last state no longer needs sending.
    pub fn next_expired(&mut self, now: Duration) -> Option<ActorId> {
        let (id, since) = self
            .despawned
            .pop_front_if(|(_, since)| now >= *since + LAST_STATE_TIME)?;
        self.entries[id.index()] = None;
        self.freed.push_back((id, since));
        Some(id)
    }

    /// Replaces the joint groups.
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
                deviations: default(),
                records: default(),
            });
        }
    }

    pub fn change_of(&self, entry: &Entry) -> Option<&ChangedActor> {
        self.changed.get(entry.changed? as usize)
    }

    pub fn end_send_tick(&mut self) {
        let used = self.changed.len();
        for ChangedActor { id, .. } in self.changed.drain(..) {
            if let Some(entry) = &mut self.entries[id.index()] {
                entry.changed = None;
            }
        }
        // A level load marks every actor as changed at once, and most then sleep, so free the spare capacity.
        if self.changed.capacity() > 4 * used.max(128) {
            self.changed.shrink_to(2 * used);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_run_out_and_come_back_after_their_quarantine() {
        let mut registry = ActorRegistry::default();
        let [first, late] = [1, 2].map(|index| Entity::from_raw_u32(index).unwrap());
        let id = registry.register(first, Duration::ZERO).unwrap();
        registry.skip_ids(ActorId::LIMIT - 1);
        assert_eq!(registry.register(late, Duration::ZERO), None);

        registry.unregister(first, Duration::ZERO, Packed::clone);
        assert_eq!(registry.next_expired(LAST_STATE_TIME), Some(id));
        assert_eq!(registry.register(late, ID_REUSE_DELAY / 2), None);
        assert_eq!(registry.register(late, ID_REUSE_DELAY), Some(id));
    }
}
