//! Tracks what one client was sent and has acknowledged, to choose delta baselines and resends.

use std::{collections::VecDeque, num::NonZeroU32, sync::Arc, time::Duration};

use bevy::ecs::storage::SparseSet;
use bevy_replicon::prelude::RepliconTick;

use crate::core::time::{ageing::is_ancient, clock::Tick};
use crate::wire::snapshot::{Sequence, WINDOW};
use crate::wire::{ack::Ack, id::ActorId, record::KEPT_STATES, state::Packed};

/// A replicon tick whose `Option` is no larger, since there is one for each actor of each client.
#[derive(Debug, Clone, Copy)]
struct SpawnTick(NonZeroU32);

impl SpawnTick {
    /// Tick 0 is stored as 1, which only delays the actor's first baseline.
    fn new(tick: RepliconTick) -> Self {
        Self(NonZeroU32::new(tick.get()).unwrap_or(NonZeroU32::MIN))
    }

    fn get(self) -> RepliconTick {
        RepliconTick::new(self.0.get())
    }
}

/// The delivery state of one actor for one client.
#[derive(Debug)]
pub(crate) struct SentActor {
    /// The state last sent, from which the client extrapolates.
    pub sent: Arc<Packed>,
    /// Set when `sent` was or may be lost, so that the actor is due even if it has not changed.
    pub needs_resend: bool,
    /// For how many send ticks the actor has been due, but left out for lack of budget.
    pub ticks_waited: u16,
    /// The newest state that the client is known to have.
    baseline: Option<Arc<Packed>>,
    /// No state up to this tick can become the baseline.
    floor: Tick,
    /// The number of records sent in all, and up to the baseline. Both counts wrap.
    sends: u16,
    baseline_sends: u16,
    /// The replicon tick of the latest spawn, until the client is known to have it.
    spawning: Option<SpawnTick>,
    in_backlog: bool,
}

impl SentActor {
    fn new(state: &Arc<Packed>, spawning: Option<RepliconTick>) -> Self {
        Self {
            sent: state.clone(),
            needs_resend: false,
            ticks_waited: 0,
            baseline: spawning.map(|_| state.clone()),
            floor: state.tick,
            sends: 0,
            baseline_sends: 0,
            spawning: spawning.map(SpawnTick::new),
            in_backlog: false,
        }
    }

    /// The state to write a delta against, if the client still keeps it.
    pub fn baseline(&self) -> Option<&Packed> {
        let newer = usize::from(self.sends.wrapping_sub(self.baseline_sends));
        self.baseline.as_deref().filter(|_| newer < KEPT_STATES - 2)
    }
}

#[derive(Debug)]
struct SentRecord {
    id: ActorId,
    state: Arc<Packed>,
    sends: u16,
}

/// A snapshot with records that is not yet known to be acknowledged or lost.
#[derive(Debug)]
struct SentSnapshot {
    sequence: Sequence,
    /// When the snapshot was sent.
    left: Duration,
    records: Vec<SentRecord>,
}

#[derive(Debug, Default)]
pub(crate) struct AckTracker {
    actors: SparseSet<u32, SentActor>,
    /// Actors to check on the next send tick even if they have not changed.
    backlog: Vec<ActorId>,
    in_flight: VecDeque<SentSnapshot>,
    /// Emptied record lists, kept to reuse their allocations.
    spare: Vec<Vec<SentRecord>>,
    /// The sequence number of the next snapshot.
    pub next: Sequence,
    /// The reordering allowance: a snapshot that is overtaken by one sent no more than this much later is not yet lost.
    pub reordering: Duration,
    /// How many snapshots have been sent, up to two windows' worth.
    pub sent: u16,
    /// Replicon's update tick in the client's previous acknowledgement. The client had every spawn
    /// up to that tick when it read any snapshot that it acknowledges later.
    acked_update: Option<RepliconTick>,
    /// The replicon tick of the latest spawn of any actor.
    latest_spawn: Option<RepliconTick>,
}

impl AckTracker {
    pub fn actor(&mut self, id: ActorId) -> Option<&mut SentActor> {
        self.actors.get_mut(id.0)
    }

    pub fn forget(&mut self, id: ActorId) {
        self.actors.remove(id.0);
    }

    /// Starts sending an actor whose spawn replicon has just sent with `state`.
    pub fn note_spawn(&mut self, id: ActorId, state: &Arc<Packed>, tick: RepliconTick) {
        self.latest_spawn = Some(tick);
        self.actors.insert(id.0, SentActor::new(state, Some(tick)));
    }

    /// Starts sending an actor that the client has kept, with no baseline. Replicon may have sent
    /// its spawn again on the tick `respawned`.
    pub fn resume(&mut self, id: ActorId, state: &Arc<Packed>, respawned: Option<RepliconTick>) {
        self.latest_spawn = respawned.or(self.latest_spawn);
        // An actor that was withheld may have an earlier spawn still in flight.
        let actor = SentActor {
            spawning: self.latest_spawn.map(SpawnTick::new),
            ..SentActor::new(state, None)
        };
        self.actors.insert(id.0, actor);
        self.resend(id);
    }

    pub fn resend(&mut self, id: ActorId) {
        if let Some(actor) = self.actors.get_mut(id.0) {
            actor.needs_resend = true;
            self.defer(id);
        }
    }

    /// Adds the actor to the backlog for the next send tick.
    pub fn defer(&mut self, id: ActorId) {
        if self
            .actors
            .get_mut(id.0)
            .is_some_and(|actor| !std::mem::replace(&mut actor.in_backlog, true))
        {
            self.backlog.push(id);
        }
    }

    pub fn take_backlog(&mut self, into: &mut Vec<ActorId>) {
        let actors = &mut self.actors;
        into.extend(self.backlog.drain(..).filter(|id| {
            actors
                .get_mut(id.0)
                .is_some_and(|actor| std::mem::take(&mut actor.in_backlog))
        }));
    }

    /// How many snapshots before the next one may still hold records that the client lacks.
    pub fn unacknowledged(&self) -> u16 {
        self.in_flight
            .front()
            .map_or(0, |oldest| self.next.since(oldest.sequence) as u16)
    }

    /// Records that the next snapshot was sent, with these states.
    pub fn note_sent(
        &mut self,
        now: Duration,
        states: impl Iterator<Item = (ActorId, Arc<Packed>)>,
    ) {
        let mut records = self.spare.pop().unwrap_or_default();
        for (id, state) in states {
            if let Some(actor) = self.actors.get_mut(id.0) {
                actor.sends = actor.sends.wrapping_add(1);
                if actor.baseline().is_none() {
                    actor.baseline = None;
                }
                (actor.sent, actor.needs_resend, actor.ticks_waited) = (state.clone(), false, 0);
                records.push(SentRecord {
                    id,
                    state,
                    sends: actor.sends,
                });
            }
        }
        if !records.is_empty() {
            self.in_flight.push_back(SentSnapshot {
                sequence: self.next,
                left: now,
                records,
            });
        }
        self.next = self.next.next();
        self.sent = (self.sent + 1).min(2 * WINDOW);
    }

    /// Applies an acknowledgement. Returns how many snapshots with records arrived, and how many
    /// were lost.
    pub fn acknowledge(&mut self, ack: &Ack) -> (u32, u32) {
        let arrived = |snapshot: &SentSnapshot| ack.window.contains(snapshot.sequence);
        let newest = self
            .in_flight
            .iter()
            .rfind(|snapshot| ack.window.newest.since(snapshot.sequence) >= 0);
        // Datagrams of one frame are often reordered, and a slow frame holds several send ticks. So
        // a snapshot counts as lost only once the acknowledgement reaches one that left later.
        let overtaken_before = newest.map(|snapshot| snapshot.left);
        let mut counts = (0, 0);
        for _ in 0..self.in_flight.len() {
            let Some(snapshot) = self.in_flight.pop_front() else {
                break;
            };
            if arrived(&snapshot) {
                counts.0 += 1;
                self.resolve(snapshot, true);
            } else if overtaken_before.is_some_and(|left| left > snapshot.left + self.reordering) {
                counts.1 += 1;
                self.resolve(snapshot, false);
            } else {
                self.in_flight.push_back(snapshot);
            }
        }
        for &id in &ack.missing {
            if let Some(actor) = self.actors.get_mut(id.0)
                && actor.baseline.take().is_some()
            {
                actor.floor = actor.sent.tick;
                self.resend(id);
            }
        }
        let held = RepliconTick::new(ack.update_tick);
        self.acked_update = self
            .acked_update
            .filter(|old| old.is_newer(held))
            .or(Some(held));
        counts
    }

    /// Counts as lost the snapshots sent before `deadline`, or too old to be acknowledged. Returns
    /// how many there were.
    pub fn expire(&mut self, deadline: Duration) -> u32 {
        let next = self.next;
        let mut count = 0;
        while let Some(snapshot) = self.in_flight.pop_front_if(|snapshot| {
            snapshot.left < deadline || next.since(snapshot.sequence) > 16 * i32::from(WINDOW)
        }) {
            count += 1;
            self.resolve(snapshot, false);
        }
        count
    }

    /// Makes a delivered snapshot's states the baselines. A record that was lost, or may have
    /// arrived before its spawn, is resent unless a newer one has been sent.
    fn resolve(&mut self, mut snapshot: SentSnapshot, arrived: bool) {
        for SentRecord { id, state, sends } in snapshot.records.drain(..) {
            let Some(actor) = self.actors.get_mut(id.0) else {
                continue;
            };
            actor.spawning = actor.spawning.filter(|tick| {
                self.acked_update
                    .is_none_or(|held| held.is_older(tick.get()))
            });
            if arrived && actor.spawning.is_none() {
                if state.tick.since(actor.floor) > 0 || is_ancient(actor.floor, state.tick) {
                    (actor.floor, actor.baseline_sends, actor.baseline) =
                        (state.tick, sends, Some(state));
                }
            } else if sends == actor.sends {
                self.resend(id);
            }
        }
        self.spare.push(snapshot.records);
    }
}
