//! The order in which one client is sent the actors that it lacks.

use std::{collections::VecDeque, time::Duration};

use fixedbitset::FixedBitSet;

use crate::server::send::priority::OVERDUE;
use crate::wire::id::ActorId;

/// The most urgent spawns go first, but every other turn is kept for an overdue one. Otherwise a steady stream of new
/// actors would starve an older one.
#[derive(Debug, Default)]
pub(crate) struct SpawnQueue {
    /// The queued ids. The two lists below may also hold stale ids that are not in this set, which `pop` skips.
    waiting: FixedBitSet,
    by_urgency: VecDeque<ActorId>,
    /// The actors, oldest first, each with the time at which it was queued.
    by_age: VecDeque<(ActorId, Duration)>,
    is_turn_of_overdue: bool,
}

impl SpawnQueue {
    pub fn is_empty(&self) -> bool {
        self.by_urgency.is_empty()
    }

    pub fn contains(&self, id: ActorId) -> bool {
        self.waiting.contains(id.index())
    }

    pub fn remove(&mut self, id: ActorId) {
        if self.contains(id) {
            self.waiting.remove(id.index());
        }
    }

    /// Puts these actors, of which the most urgent is first, ahead of the others.
    pub fn push_front(&mut self, ids: &[ActorId], now: Duration) {
        for &id in ids.iter().rev() {
            self.by_urgency.push_front(id);
        }
        self.start_waiting(ids, now);
    }

    pub fn push_back(&mut self, ids: &[ActorId], now: Duration) {
        self.by_urgency.extend(ids);
        self.start_waiting(ids, now);
    }

    /// Makes these actors the whole queue. Those that were in it keep their age.
    pub fn replace(&mut self, ids: &[ActorId], now: Duration) {
        self.start_waiting(ids, now);
        self.waiting.clear();
        self.waiting.extend(ids.iter().map(|id| id.index()));
        self.by_age
            .retain(|(id, _)| self.waiting.contains(id.index()));
        self.by_urgency.clear();
        self.by_urgency.extend(ids);
    }

    fn start_waiting(&mut self, ids: &[ActorId], now: Duration) {
        for &id in ids {
            if !self.contains(id) {
                self.waiting.grow_and_insert(id.index());
                self.by_age.push_back((id, now));
            }
        }
    }

    pub fn pop(&mut self, now: Duration) -> Option<ActorId> {
        self.drop_stale();
        self.is_turn_of_overdue ^= true;
        let overdue = self
            .by_age
            .pop_front_if(|(_, since)| self.is_turn_of_overdue && now >= *since + OVERDUE);
        let id = overdue
            .map(|(id, _)| id)
            .or_else(|| self.by_urgency.pop_front())?;
        self.remove(id);
        Some(id)
    }

    pub fn pop_most_urgent_if(&mut self, wanted: impl Fn(ActorId) -> bool) -> Option<ActorId> {
        let id = *self.by_urgency.iter().find(|&&id| self.contains(id))?;
        wanted(id).then(|| {
            self.remove(id);
            self.drop_stale();
            id
        })
    }

    fn drop_stale(&mut self) {
        let is_stale = |id: &ActorId| !self.waiting.contains(id.index());
        while self.by_age.pop_front_if(|(id, _)| is_stale(id)).is_some() {}
        while self.by_urgency.pop_front_if(|id| is_stale(id)).is_some() {}
    }

    pub fn shrink(&mut self) {
        self.by_urgency.shrink_to_fit();
        self.by_age = VecDeque::new();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drain(queue: &mut SpawnQueue, now: Duration) -> Vec<u32> {
        std::iter::from_fn(|| queue.pop(now))
            .map(|id| id.0)
            .collect()
    }

    #[test]
    fn new_actors_go_first_until_older_ones_are_overdue() {
        for (now, order) in [(OVERDUE / 2, [2, 3, 0, 1]), (OVERDUE, [0, 2, 1, 3])] {
            let mut queue = SpawnQueue::default();
            queue.push_back(&[0, 1].map(ActorId), Duration::ZERO);
            queue.push_front(&[2, 3].map(ActorId), now);
            assert_eq!(drain(&mut queue, now), order);
            assert!(queue.is_empty());
        }
    }

    #[test]
    fn a_new_order_keeps_the_age_of_those_that_stay() {
        let mut queue = SpawnQueue::default();
        queue.push_back(&[0, 1].map(ActorId), Duration::ZERO);
        queue.replace(&[2, 3, 1].map(ActorId), OVERDUE);
        assert_eq!(drain(&mut queue, OVERDUE), [1, 2, 3]);
    }
}
