//! What one client has been sent, and what it is known to have.

use std::{collections::VecDeque, fmt::Debug, sync::Arc, time::Duration};

use bevy::ecs::storage::SparseSet;
use bevy_replicon::prelude::RepliconTick;

use crate::{
    core::clock::Tick,
    wire::{
        ack::Ack,
        id::ActorId,
        record::KEPT_STATES,
        snapshot::{Sequence, WINDOW},
        state::Packed,
    },
};

/// One actor, as one client knows it.
#[derive(Debug)]
pub(crate) struct SentActor {
    pub sent: Arc<Packed>,
    /// Set when `sent` did not arrive, so that the actor is due whatever it does.
    pub owed: bool,
    /// For how many rounds it has been due, and waited for room.
    pub rounds_waited: u16,
    /// The newest state that the client is known to have.
    baseline: Option<Arc<Packed>>,
    /// No state up to this tick can become the baseline.
    floor: Tick,
    /// Count the records sent, and up to the baseline. Both wrap.
    sends: u16,
    baseline_sends: u16,
    /// The replicon tick of the latest spawn, until the client is known to have it.
    spawning: Option<RepliconTick>,
    /// Whether a spawn was seen to leave for this client at all.
    spawned: bool,
    in_backlog: bool,
}

impl SentActor {
    fn new(state: &Arc<Packed>, spawning: Option<RepliconTick>) -> Self {
        Self {
            sent: state.clone(),
            owed: false,
            rounds_waited: 0,
            baseline: spawning.map(|_| state.clone()),
            floor: state.tick,
            sends: 0,
            baseline_sends: 0,
            spawning,
            spawned: spawning.is_some(),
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
struct Carried {
    id: ActorId,
    state: Arc<Packed>,
    sends: u16,
}

/// A snapshot with records, whose fate is unknown.
#[derive(Debug)]
struct Flight {
    sequence: Sequence,
    tick: Tick,
    left: Duration,
    records: Vec<Carried>,
}

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    links: SparseSet<u32, SentActor>,
    /// Actors to look at in the next round even if they have not changed.
    backlog: Vec<ActorId>,
    flights: VecDeque<Flight>,
    spare: Vec<Vec<Carried>>,
    pub next: Sequence,
    /// How many snapshots have been sent, up to two windows' worth.
    pub sent: u16,
    /// The client's update tick in its previous acknowledgement. Whatever it acknowledges for the
    /// first time now, it read with at least those spawns in hand.
    spawns_held: Option<RepliconTick>,
}

impl Ledger {
    pub fn link(&mut self, id: ActorId) -> Option<&mut SentActor> {
        self.links.get_mut(id.0)
    }

    pub fn spawns_held(&self) -> Option<RepliconTick> {
        self.spawns_held
    }

    pub fn forget(&mut self, id: ActorId) {
        self.links.remove(id.0);
    }

    /// Replicon sent the actor's spawn, with `state`, to this client or perhaps only to another.
    pub fn appear(&mut self, id: ActorId, state: &Arc<Packed>, tick: RepliconTick) {
        match self.links.get_mut(id.0) {
            // If it did reappear here, the client will say that its baseline is missing.
            Some(link) if link.spawned => link.spawning = Some(tick),
            _ => self.links.insert(id.0, SentActor::new(state, Some(tick))),
        }
    }

    /// Starts sending an actor that is visible though no spawn was seen to leave.
    pub fn adopt(&mut self, id: ActorId, state: &Arc<Packed>) {
        self.links.insert(id.0, SentActor::new(state, None));
        self.owe(id);
    }

    pub fn owe(&mut self, id: ActorId) {
        if let Some(link) = self.links.get_mut(id.0) {
            link.owed = true;
            self.defer(id);
        }
    }

    /// Has the actor looked at in the next round.
    pub fn defer(&mut self, id: ActorId) {
        if self
            .links
            .get_mut(id.0)
            .is_some_and(|link| !std::mem::replace(&mut link.in_backlog, true))
        {
            self.backlog.push(id);
        }
    }

    pub fn take_backlog(&mut self, into: &mut Vec<ActorId>) {
        let links = &mut self.links;
        into.extend(self.backlog.drain(..).filter(|id| {
            links
                .get_mut(id.0)
                .is_some_and(|link| std::mem::take(&mut link.in_backlog))
        }));
    }

    /// How many snapshots before the next one may still hold records that the client lacks.
    pub fn unsettled(&self) -> u16 {
        self.flights
            .front()
            .map_or(0, |oldest| self.next.since(oldest.sequence) as u16)
    }

    /// Books the next snapshot as sent.
    pub fn dispatch<'a>(
        &mut self,
        tick: Tick,
        now: Duration,
        states: impl Iterator<Item = (ActorId, &'a Arc<Packed>)>,
    ) {
        let mut records = self.spare.pop().unwrap_or_default();
        for (id, state) in states {
            if let Some(link) = self.links.get_mut(id.0) {
                link.sends = link.sends.wrapping_add(1);
                if link.baseline().is_none() {
                    link.baseline = None;
                }
                (link.sent, link.owed, link.rounds_waited) = (state.clone(), false, 0);
                records.push(Carried {
                    id,
                    state: state.clone(),
                    sends: link.sends,
                });
            }
        }
        if !records.is_empty() {
            self.flights.push_back(Flight {
                sequence: self.next,
                tick,
                left: now,
                records,
            });
        }
        self.next = self.next.next();
        self.sent = (self.sent + 1).min(2 * WINDOW);
    }

    /// Returns how many snapshots with records it shows to have arrived, and to have been lost.
    pub fn acknowledge(&mut self, ack: &Ack) -> (u32, u32) {
        let arrived = |flight: &Flight| ack.window.contains(flight.sequence);
        let newest = self
            .flights
            .iter()
            .rfind(|flight| ack.window.newest.since(flight.sequence) >= 0);
        // Datagrams of one round overtake each other, but seldom those of the next.
        let overtaken_before = newest.map(|flight| flight.tick);
        let mut counts = (0, 0);
        for _ in 0..self.flights.len() {
            let Some(flight) = self.flights.pop_front() else {
                break;
            };
            if arrived(&flight) {
                counts.0 += 1;
                self.land(flight, true);
            } else if overtaken_before.is_some_and(|tick| tick.since(flight.tick) > 0) {
                counts.1 += 1;
                self.land(flight, false);
            } else {
                self.flights.push_back(flight);
            }
        }
        for &id in &ack.missing {
            if let Some(link) = self.links.get_mut(id.0)
                && link.baseline.take().is_some()
            {
                link.floor = link.sent.tick;
                self.owe(id);
            }
        }
        let held = RepliconTick::new(ack.update_tick);
        self.spawns_held = self
            .spawns_held
            .filter(|old| old.is_newer(held))
            .or(Some(held));
        counts
    }

    /// Gives up on snapshots that left before `deadline`, or are too old to be acknowledged.
    /// Returns how many.
    pub fn expire(&mut self, deadline: Duration) -> u32 {
        let next = self.next;
        let mut count = 0;
        while let Some(flight) = self.flights.pop_front_if(|flight| {
            flight.left < deadline || next.since(flight.sequence) > 4 * i32::from(WINDOW)
        }) {
            count += 1;
            self.land(flight, false);
        }
        count
    }

    fn land(&mut self, mut flight: Flight, arrived: bool) {
        for Carried { id, state, sends } in flight.records.drain(..) {
            let Some(link) = self.links.get_mut(id.0) else {
                continue;
            };
            link.spawning = link
                .spawning
                .filter(|&tick| self.spawns_held.is_none_or(|held| held.is_older(tick)));
            if arrived && link.spawning.is_none() {
                if state.tick.since(link.floor) > 0 {
                    (link.floor, link.baseline_sends, link.baseline) =
                        (state.tick, sends, Some(state));
                }
            } else if sends == link.sends {
                self.owe(id);
            }
        }
        self.spare.push(flight.records);
    }
}
