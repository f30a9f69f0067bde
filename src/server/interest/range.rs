//! Interest management: which actors are relevant to one client, and which it gets next.

use std::{collections::VecDeque, time::Duration};

use bevy::platform::collections::{HashMap, HashSet};
use bevy::{ecs::entity::EntityHashMap, math::DVec3, prelude::Entity};
use bevy_replicon::prelude::RepliconTick;
use fixedbitset::FixedBitSet;

use super::spatial_grid::{LEAP, Place};
use super::{filter_scopes::Hiding, presence::Presences, spawn_queue::SpawnQueue, turns::Turn};
use crate::actor::{net_actor::Relevancy, replication::protocol::on_the_wire};
use crate::server::send::registry::{ActorRegistry, Leap};
use crate::server::settings::RelevancySettings;
use crate::wire::{bodies::SLOTS, id::ActorId};

/// More new actors than this at once count as a level load. They are sorted in with the queued spawns rather than put
/// first, and the queues' memory is freed once all are sent.
const MANY: usize = 512;
/// The longest that an oversized spawn lets small ones go first.
const MAX_YIELD: Duration = Duration::from_millis(250);

/// What one client's relevancy is decided from.
#[derive(Clone, Copy)]
pub(crate) struct Survey<'a> {
    pub registry: &'a ActorRegistry,
    pub settings: &'a RelevancySettings,
    pub presences: &'a Presences,
    pub now: Duration,
    pub turn: Turn,
}

impl Survey<'_> {
    fn hiding(self, id: ActorId) -> Hiding {
        let entry = self.registry.get(id);
        entry.map_or(Hiding::Nothing, |entry| {
            self.presences.filtered(entry.entity).hiding
        })
    }
}

/// The time and the inputs of the last full relevancy review.
#[derive(Debug)]
struct Reviewed {
    at: Duration,
    viewers: Vec<DVec3>,
    settings: RelevancySettings,
}

/// One client's relevant actors, and the queue of those waiting to be spawned.
///
/// The position of an actor that a filter hides must affect nothing here, or the timing of spawns, despawns and
/// snapshots would leak it.
#[derive(Debug, Default)]
pub(crate) struct Interest {
    /// Where the client sees from, in shared coordinates. Empty only if it sees everything.
    pub viewers: Vec<DVec3>,
    /// Whether the client has ever had a viewer. If it loses them all, it keeps their last positions.
    pub has_had_viewer: bool,
    /// The viewers that are actors. They are relevant wherever they were last gathered.
    pub own: Vec<ActorId>,
    /// Actors to admit on the next tick, whatever the budget.
    pub urgent: Vec<ActorId>,
    /// The level actors that the client has been offered (sent with their signature), each with the tick of the offer.
    pub offered: EntityHashMap<RepliconTick>,
    /// Level actors that wait to be offered, at any distance. They go ahead of the queue, since a component that refers
    /// to one before the client has matched it would map to the wrong entity.
    pub unoffered: VecDeque<ActorId>,
    /// The signatures that the client has asked about, until their actors are offered. The value is whether the client
    /// has been told that the actor is pooled.
    pub asked: HashMap<u64, bool>,
    /// Actors to hide for one tick, so that replicon forgets what it has sent of them.
    pub resetting: Vec<Entity>,
    /// The relevant actors, whether or not they are shown yet.
    wanted: FixedBitSet,
    shown: FixedBitSet,
    /// Actors that are relevant but not yet shown.
    queue: SpawnQueue,
    /// An actor whose turn has come but whose spawn passes the budget of the moment, and since when.
    oversized: Option<(ActorId, Duration)>,
    reviewed: Option<Reviewed>,
    /// The recent size of one spawn, once any has been measured.
    spawn_bytes: Option<usize>,
    /// How many spawns were admitted to the update that replicon is writing.
    admitted: usize,
    /// The bytes that those spawns are known to take beyond the usual size.
    admitted_heavy: usize,
    /// The hashes of the large shapes that this client has been sent.
    shapes: HashSet<u64>,
    /// How many actors have been admitted since the queue was last empty.
    streamed: usize,
}

impl Interest {
    pub fn has_begun(&self) -> bool {
        self.reviewed.is_some()
    }

    pub fn was_reviewed_at(&self, now: Duration) -> bool {
        self.reviewed.as_ref().is_some_and(|last| last.at == now)
    }

    pub fn wants(&self, id: ActorId) -> bool {
        self.wanted.contains(id.index())
    }

    pub fn shows(&self, id: ActorId) -> bool {
        self.shown.contains(id.index())
    }

    pub fn is_streaming(&self) -> bool {
        !self.queue.is_empty() || !self.unoffered.is_empty() || self.oversized.is_some()
    }

    /// Whether the actor's spawn or level offer is only waiting for this client's bandwidth budget.
    pub fn is_waiting(&self, id: ActorId, registry: &ActorRegistry) -> bool {
        let is_unoffered = registry
            .get(id)
            .is_some_and(|entry| entry.is_level && !self.offered.contains_key(&entry.entity));
        self.queue.contains(id) || is_unoffered || self.oversized.is_some_and(|(own, _)| own == id)
    }

    /// Marks an actor as no longer shown, so that it must be admitted again.
    pub fn withdraw(&mut self, id: ActorId) {
        if self.shows(id) {
            self.shown.remove(id.index());
        }
    }

    pub fn forget(&mut self, id: ActorId) {
        self.withdraw(id);
        if self.wants(id) {
            self.wanted.remove(id.index());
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

    /// Whether an actor at this `Place` is in range. If it `is_shown` already, the hysteresis extends the range.
    pub fn reaches(&self, place: &Place, is_shown: bool, settings: &RelevancySettings) -> bool {
        let range = match place.relevancy {
            _ if settings.everything => return true,
            Relevancy::Default => settings.range,
            Relevancy::Range(range) => range,
            Relevancy::Always => return true,
        };
        let distance = self.distance(place);
        distance <= range.max(0.0) || is_shown && distance <= range * (1.0 + settings.hysteresis)
    }

    fn is_in_range(&self, id: ActorId, place: &Place, survey: Survey) -> bool {
        let reaches = |place: &Place| self.reaches(place, self.shows(id), survey.settings);
        match survey.registry.leaps.get(&id) {
            None => reaches(place),
            // A spawn holds the stored state, so it must wait while that would reveal the position before the teleport.
            Some(&Leap {
                position,
                has_landed,
            }) => {
                reaches(&Place { position, ..*place })
                    && (self.shows(id) || has_landed && reaches(place))
            }
        }
    }

    /// Whether an actor may be relevant at all, including as a dependency of another relevant actor.
    fn may_follow(&self, id: ActorId, survey: Survey) -> bool {
        let has_left_carrier = || {
            survey.registry.leaps.contains_key(&id)
                && (survey.registry.grid.get(id)).is_some_and(|place| {
                    place.parent.is_some() && !self.is_in_range(id, place, survey)
                })
        };
        match survey.hiding(id) {
            Hiding::Entity => false,
            hiding if hiding.is_fog() => self.shows(id),
            _ => !has_left_carrier() || self.own.contains(&id),
        }
    }

    /// Whether an actor is relevant by itself or through its attachment root. Joints and riders are not considered.
    fn is_relevant(&self, id: ActorId, survey: Survey) -> bool {
        let is_near = |(root, place)| {
            root != id && self.wants(root)
                || survey.hiding(root) <= Hiding::Movement && self.is_in_range(root, place, survey)
        };
        self.may_follow(id, survey)
            && (survey.hiding(id).is_fog()
                || self.own.contains(&id)
                || survey.registry.root_of(id).is_some_and(is_near))
    }

    /// Lets an actor that a filter hides be spawned once, if it is in range now.
    pub fn allow_first_state(&mut self, id: ActorId, survey: Survey) {
        let root = survey.registry.root_of(id);
        if root.is_some_and(|(root, place)| self.is_in_range(root, place, survey)) {
            self.wanted.grow_and_insert(id.index());
            self.urgent.push(id);
        }
    }

    /// Reviews at once if the relevancy of any of these actors has changed. Returns the actors that
    /// are no longer shown.
    pub fn recheck(
        &mut self,
        mut suspects: impl Iterator<Item = ActorId>,
        survey: Survey,
    ) -> Vec<ActorId> {
        let is_living = |id| survey.registry.grid.get(id).is_some();
        if suspects.any(|id| is_living(id) && self.wants(id) != self.is_relevant(id, survey)) {
            return self.review(survey);
        }
        Vec::new()
    }

    /// Queues the actors that became relevant, and returns those that are no longer shown.
    pub fn update(&mut self, survey: Survey) -> Vec<ActorId> {
        let Survey { registry, now, .. } = survey;
        let is_level = |id: &ActorId| registry.get(*id).is_some_and(|entry| entry.is_level);
        if self.has_begun() {
            (self.unoffered).extend(registry.new_actors.iter().copied().filter(is_level));
        } else {
            (self.unoffered).extend(registry.living().map(|(id, _)| id).filter(is_level));
        }
        let own = self.own.iter();
        (self.urgent).extend(own.filter(|id| !self.shown.contains(id.index())));
        if self.is_review_due(survey) {
            return self.review(survey);
        }
        let mut new = registry.new_actors.clone();
        new.retain(|&id| self.is_relevant(id, survey));
        new.iter()
            .for_each(|id| self.wanted.grow_and_insert(id.index()));
        if self.viewers.is_empty() {
            self.queue.push_back(&new, now);
        } else {
            // A new actor, such as a rocket, goes ahead of a world that is still streaming in.
            new.sort_by(|&a, &b| self.rank(a, registry).total_cmp(&self.rank(b, registry)));
            self.queue.push_front(&new, now);
        }
        Vec::new()
    }

    fn is_review_due(&self, survey: Survey) -> bool {
        let (Some(last), settings) = (&self.reviewed, survey.settings) else {
            return true;
        };
        let far = f64::from(settings.range * settings.hysteresis).max(LEAP);
        let has_viewer_leapt = last.viewers.len() != self.viewers.len()
            || (last.viewers.iter().zip(&self.viewers)).any(|(a, b)| a.distance(*b) > far);
        let is_time =
            survey.turn.has_come(last.at, survey.now) || survey.registry.new_actors.len() > MANY;
        // With no viewers, a review only drops the actors that were despawned while they waited.
        has_viewer_leapt
            || last.settings != *settings
            || is_time && (!self.viewers.is_empty() || self.is_streaming())
    }

    /// Actors of lower rank are spawned first.
    fn rank(&self, id: ActorId, registry: &ActorRegistry) -> f32 {
        let distance = registry
            .root_of(id)
            .map_or(0.0, |(_, place)| self.distance(place));
        (1.0 + distance) / registry.get(id).map_or(1.0, |entry| entry.weight)
    }

    /// Recomputes the whole relevant set, and queues the missing actors nearest first.
    fn review(&mut self, survey: Survey) -> Vec<ActorId> {
        let Survey {
            registry, settings, ..
        } = survey;
        let mut wanted = FixedBitSet::with_capacity(registry.id_count() as usize);
        let (mut missing, mut open, grid) = (Vec::new(), Vec::new(), &registry.grid);
        let mut want = |root: ActorId, is_own: bool| {
            let mut rank = is_own.then_some(-1.0);
            open.push(root);
            while let Some(id) = open.pop() {
                if wanted.contains(id.index()) || !self.may_follow(id, survey) {
                    continue;
                }
                wanted.insert(id.index());
                if survey.hiding(id).is_fog() {
                    open.extend(grid.attached_to(id));
                } else {
                    open.extend(registry.dependencies(id));
                }
                if !self.shows(id) {
                    let rank = *rank.get_or_insert_with(|| self.rank(root, registry));
                    missing.push((rank, root, id));
                }
            }
        };

        self.own.iter().for_each(|&id| want(id, true));
        let mut want_if_near = |id| {
            let is_near =
                |place: &Place| place.parent.is_none() && self.is_in_range(id, place, survey);
            if grid.get(id).is_some_and(is_near) {
                want(id, false);
            }
        };
        if settings.everything {
            registry.living().for_each(|(id, _)| want_if_near(id));
        } else {
            for &viewer in &self.viewers {
                let stretch = 1.0 + settings.hysteresis;
                grid.around(viewer, settings.range, stretch, &mut want_if_near);
            }
            registry.leaps.keys().copied().for_each(want_if_near);
        }
        // An actor that a filter freezes (fog of war) stays on the client, wherever it has moved since.
        let fogged = (survey.presences.all_filtered()).filter(|(_, own)| own.hiding.is_fog());
        (fogged.filter_map(|(actor, _)| registry.id_of(actor))).for_each(|id| want(id, false));

        // The grid's order depends on where hidden actors have been, so ids decide between equals.
        missing.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
        let missing = Vec::from_iter(missing.into_iter().map(|(.., id)| id));
        self.queue.replace(&missing, survey.now);
        let dropped = self.shown.difference(&wanted);
        let mut dropped = Vec::from_iter(dropped.map(|index| ActorId(index as u32)));
        // The grid cannot reach actors that were attached to a despawned one, until they have a new state.
        let is_orphan = |id| (registry.root_of(id)).is_some_and(|(_, root)| root.parent.is_some());
        let orphans = dropped.extract_if(.., |id| is_orphan(*id) && self.is_relevant(*id, survey));
        wanted.extend(orphans.map(|id| id.index()));
        // An actor that was just despawned stays, since its last state must still be sent.
        dropped.retain(|&id| grid.get(id).is_some());
        dropped.iter().for_each(|&id| self.withdraw(id));
        self.wanted = wanted;
        self.reviewed = Some(Reviewed {
            at: survey.now,
            viewers: self.viewers.clone(),
            settings: *settings,
        });
        dropped
    }

    /// Admits the urgent actors, and as many waiting ones as `room` bytes allow, on replicon's
    /// `tick`. Returns the entities that it admitted.
    pub fn admit(&mut self, room: usize, tick: RepliconTick, survey: Survey) -> Vec<Entity> {
        const FIRST_GUESS: usize = 150;
        // A spawn larger than the room that can be saved up must still get through.
        let each = self
            .spawn_bytes
            .unwrap_or(FIRST_GUESS)
            .clamp(1, room.max(FIRST_GUESS * 2));
        let mut shapes = std::mem::take(&mut self.shapes);
        if shapes.len() >= SLOTS {
            shapes.clear();
        }
        let weight = |id, shapes: &HashSet<u64>| {
            survey.registry.heavy.get(&id).map_or(0, |own| {
                let new = own.shape.filter(|(hash, _)| !shapes.contains(hash));
                own.components + new.map_or(0, |(_, bytes)| bytes)
            })
        };
        let (mut admitted, mut heavy) = (Vec::new(), 0);
        while let Some(id) = self.urgent.pop().or_else(|| {
            let left = room.checked_sub((admitted.len() + 1) * each + heavy)?;
            self.next_waiting(survey.now, admitted.is_empty(), |id| {
                weight(id, &shapes) <= left
            })
        }) {
            self.queue.remove(id);
            let Some(entry) = survey.registry.get(id).filter(|entry| !entry.is_gone()) else {
                continue;
            };
            let is_offered = entry.is_level && self.offered.try_insert(entry.entity, tick).is_ok();
            let is_shown = self.wants(id) && !self.shows(id);
            if is_shown {
                self.shown.grow_and_insert(id.index());
            }
            if is_offered || is_shown {
                admitted.push(entry.entity);
                heavy += weight(id, &shapes);
                shapes.extend((survey.registry.heavy.get(&id)).and_then(|own| Some(own.shape?.0)));
            }
        }
        (self.admitted, self.admitted_heavy, self.shapes) = (admitted.len(), heavy, shapes);
        self.streamed += admitted.len();
        admitted
    }

    /// The next actor to admit. One that does not fit holds up all that follows it, so it lets the urgent ones that do
    /// fit go first, and then starts an update of its own.
    fn next_waiting(
        &mut self,
        now: Duration,
        is_first: bool,
        fits: impl Fn(ActorId) -> bool,
    ) -> Option<ActorId> {
        let (oversized, since) = match self.oversized {
            Some(own) => own,
            None => match (self.unoffered.pop_front()).or_else(|| self.queue.pop(now))? {
                id if fits(id) => return Some(id),
                id => *self.oversized.insert((id, now)),
            },
        };
        let small = (now < since + MAX_YIELD).then(|| self.queue.pop_most_urgent_if(fits));
        small
            .flatten()
            .or_else(|| self.oversized.take_if(|_| is_first).and(Some(oversized)))
    }

    /// Whether a batch of more than `MANY` spawns has just finished streaming. If so, the queues' memory is freed.
    pub fn end_stream(&mut self) -> bool {
        let has_ended = !self.is_streaming() && std::mem::take(&mut self.streamed) > MANY;
        if has_ended {
            self.queue.shrink();
            self.unoffered.shrink_to_fit();
        }
        has_ended
    }

    /// Estimates the spawn size from replicon's update. Returns whether that held any actor spawns.
    pub fn note_update(&mut self, bytes: usize) -> bool {
        let bytes = on_the_wire([bytes.saturating_sub(self.admitted_heavy)].into_iter());
        let Some(each) = bytes.checked_div(std::mem::take(&mut self.admitted)) else {
            return false;
        };
        self.spawn_bytes = Some(
            self.spawn_bytes
                .map_or(each, |old| each.max((old + each) / 2)),
        );
        true
    }
}
