//! Interest management: which actors one client has, and which it gets next.

use std::{collections::VecDeque, time::Duration};

use bevy::platform::collections::HashMap;
use bevy::{
    ecs::entity::{EntityHashMap, EntityHashSet},
    math::DVec3,
    prelude::Entity,
};
use bevy_replicon::prelude::RepliconTick;
use fixedbitset::FixedBitSet;

use super::spawn_queue::SpawnQueue;
use super::{registry::ActorRegistry, settings::RelevancySettings, spatial_grid::Place};
use crate::actor::net_actor::Relevancy;
use crate::wire::id::ActorId;

const REVIEW: Duration = Duration::from_millis(200);
/// More new actors than this at once are a level, to be sorted in with those that already wait.
/// Streaming it in leaves allocations behind that are worth freeing.
const MANY: usize = 512;
/// Spawns pause while this many bytes of them are unacknowledged, so the reliable channel never fills.
const MAX_IN_FLIGHT: usize = 64 * 1024;

/// One client's relevant actors, and the queue of those waiting to be spawned.
#[derive(Debug, Default)]
pub(crate) struct Interest {
    /// Viewer positions, in shared coordinates. With none, every actor is relevant.
    pub viewers: Vec<DVec3>,
    /// The viewers that are actors. They are relevant wherever they were last gathered.
    pub own: Vec<ActorId>,
    /// Actors to show on the next tick, whatever the budget.
    pub urgent: Vec<ActorId>,
    /// The actors that the client's components have named.
    pub named: EntityHashSet,
    /// The level actors that the client has, each with the tick on which it was offered.
    pub offered: EntityHashMap<RepliconTick>,
    /// The signatures that the client has asked about, until they are offered. Each has whether the
    /// client was told that its actor is pooled.
    pub asked: HashMap<u64, bool>,
    /// Level actors to hide for one tick, so that replicon offers their signatures again.
    pub offering: Vec<Entity>,
    /// Those that were hidden on the last tick.
    pub returning: Vec<Entity>,
    shown: FixedBitSet,
    /// Actors that are relevant but not yet shown.
    queue: SpawnQueue,
    /// The time of the last full review, and the viewer positions then.
    reviewed: Option<(Duration, Vec<DVec3>)>,
    /// The recent size of one spawn, once any has been measured.
    spawn_bytes: Option<usize>,
    /// How many spawns were admitted to the update that replicon is writing.
    admitted: usize,
    /// The tick and size of each unacknowledged update that held spawns.
    in_flight: VecDeque<(RepliconTick, usize)>,
    /// How many actors have been shown since the queue was last empty.
    streamed: usize,
}

impl Interest {
    pub fn has_begun(&self) -> bool {
        self.reviewed.is_some()
    }

    pub fn shows(&self, id: ActorId) -> bool {
        self.shown.contains(id.index())
    }

    pub fn is_streaming(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Whether the actor is relevant, and only waits for the budget.
    pub fn is_queued(&self, id: ActorId) -> bool {
        self.queue.contains(id)
    }

    pub fn forget(&mut self, id: ActorId) {
        if self.shows(id) {
            self.shown.remove(id.index());
        }
    }

    /// From the nearest viewer to the actor's edge, in metres. Zero with no viewers.
    pub fn distance(&self, place: &Place) -> f32 {
        let nearest = self
            .viewers
            .iter()
            .map(|viewer| viewer.distance_squared(place.position))
            .reduce(f64::min);
        nearest.map_or(0.0, |squared| {
            (squared.sqrt() as f32 - place.reach).max(0.0)
        })
    }

    fn is_in_range(&self, id: ActorId, place: &Place, settings: &RelevancySettings) -> bool {
        let range = match place.relevancy {
            Relevancy::Default => settings.range,
            Relevancy::Range(range) => range,
            Relevancy::Always => return true,
        };
        let distance = self.distance(place);
        distance <= range.max(0.0)
            || distance <= range * (1.0 + settings.hysteresis) && self.shows(id)
    }

    /// Queues the actors that became relevant, and calls `hide` for each that no longer is.
    pub fn update(
        &mut self,
        registry: &ActorRegistry,
        settings: &RelevancySettings,
        now: Duration,
        hide: impl FnMut(ActorId),
    ) {
        let own = self
            .own
            .iter()
            .filter(|id| !self.shown.contains(id.index()));
        self.urgent.extend(own);
        let leapt = |then: &[DVec3]| {
            let far = f64::from(settings.range * settings.hysteresis).max(5.0);
            then.len() != self.viewers.len()
                || then
                    .iter()
                    .zip(&self.viewers)
                    .any(|(a, b)| a.distance(*b) > far)
        };
        let is_due = |at: Duration| {
            // With no viewers, a review only drops the actors that were despawned while they waited.
            (!self.viewers.is_empty() || self.is_streaming())
                && (now >= at + REVIEW || registry.new_actors.len() > MANY)
        };
        if self
            .reviewed
            .as_ref()
            .is_none_or(|(at, from)| leapt(from) || is_due(*at))
        {
            self.reviewed = Some((now, self.viewers.clone()));
            return self.review(registry, settings, now, hide);
        }
        if self.viewers.is_empty() {
            return self.queue.push_back(&registry.new_actors, now);
        }
        // A new actor, such as a rocket, goes ahead of a world that is still streaming in.
        let is_wanted = |&id: &ActorId| {
            registry.root_of(id).is_some_and(|(root, place)| {
                self.shows(root) || self.is_in_range(root, place, settings)
            })
        };
        let mut new: Vec<_> = registry
            .new_actors
            .iter()
            .copied()
            .filter(is_wanted)
            .collect();
        new.sort_by(|&a, &b| self.rank(a, registry).total_cmp(&self.rank(b, registry)));
        self.queue.push_front(&new, now);
    }

    /// Actors of lower rank are spawned first.
    fn rank(&self, id: ActorId, registry: &ActorRegistry) -> f32 {
        // Level actors go early: a component that names one before it is matched points elsewhere.
        let Some(entry) = registry.get(id).filter(|entry| !entry.is_level) else {
            return 0.0;
        };
        let distance = registry
            .root_of(id)
            .map_or(0.0, |(_, place)| self.distance(place));
        (1.0 + distance) / entry.weight
    }

    /// Recomputes the whole relevant set, and queues the missing actors nearest first.
    fn review(
        &mut self,
        registry: &ActorRegistry,
        settings: &RelevancySettings,
        now: Duration,
        mut hide: impl FnMut(ActorId),
    ) {
        let mut wanted = FixedBitSet::with_capacity(registry.id_count() as usize);
        let (mut missing, mut open, grid) = (Vec::new(), Vec::new(), &registry.grid);
        let mut want = |root: ActorId, is_own: bool| {
            let mut rank = is_own.then_some(-1.0);
            open.push(root);
            while let Some(id) = open.pop() {
                if !wanted.put(id.index()) {
                    open.extend(registry.dependencies(id));
                    if !self.shows(id) {
                        missing.push((*rank.get_or_insert_with(|| self.rank(root, registry)), id));
                    }
                }
            }
        };

        self.own.iter().for_each(|&id| want(id, true));
        for &viewer in &self.viewers {
            grid.around(viewer, settings.range, 1.0 + settings.hysteresis, |id| {
                if grid
                    .get(id)
                    .is_some_and(|place| self.is_in_range(id, place, settings))
                {
                    want(id, false);
                }
            });
        }
        if self.viewers.is_empty() {
            registry.living().for_each(|(id, _)| want(id, false));
        }
        missing.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.queue
            .replace(&Vec::from_iter(missing.into_iter().map(|(_, id)| id)), now);
        for index in self.shown.clone().difference(&wanted) {
            let id = ActorId(index as u32);
            // An actor that was just despawned stays, since its last state must still be sent.
            if registry.grid.get(id).is_some() {
                self.forget(id);
                hide(id);
            }
        }
    }

    /// Shows the urgent actors, and as many queued ones as `room` bytes allow.
    /// `show` returns whether the actor costs a
    /// spawn, or `None` if it is gone.
    pub fn admit(
        &mut self,
        room: usize,
        held: Option<RepliconTick>,
        now: Duration,
        mut show: impl FnMut(ActorId) -> Option<bool>,
    ) {
        const FIRST_GUESS: usize = 150;
        self.in_flight
            .retain(|&(tick, _)| held.is_none_or(|held| held.is_older(tick)));
        let room = room.min(
            MAX_IN_FLIGHT.saturating_sub(self.in_flight.iter().map(|&(_, bytes)| bytes).sum()),
        );
        // A spawn larger than the room that can be saved up must still get through.
        let each = self
            .spawn_bytes
            .unwrap_or(FIRST_GUESS)
            .clamp(1, room.max(FIRST_GUESS * 2));
        self.admitted = 0;
        while let Some(id) = self.urgent.pop().or_else(|| {
            let fits = (self.admitted + 1) * each <= room;
            fits.then(|| self.queue.pop(now))?
        }) {
            self.queue.remove(id);
            if !self.shows(id)
                && let Some(costs) = show(id)
            {
                self.shown.grow_and_insert(id.index());
                self.streamed += 1;
                self.admitted += usize::from(costs);
            }
        }
    }

    /// Whether a whole world has just finished streaming in. If so, its queue is freed.
    pub fn end_stream(&mut self) -> bool {
        let has_ended = !self.is_streaming() && std::mem::take(&mut self.streamed) > MANY;
        if has_ended {
            self.queue.shrink();
        }
        has_ended
    }

    /// Estimates the spawn size from replicon's update. Returns whether that held any actor spawns.
    pub fn note_update(&mut self, tick: RepliconTick, bytes: usize) -> bool {
        let Some(each) = bytes.checked_div(std::mem::take(&mut self.admitted)) else {
            return false;
        };
        self.spawn_bytes = Some(
            self.spawn_bytes
                .map_or(each, |old| each.max((old + each) / 2)),
        );
        self.in_flight.push_back((tick, bytes));
        true
    }
}
