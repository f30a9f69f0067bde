//! Decides which actors a playing client simulates, and which are out of reach and follow their received paths.
//!
//! The lag search finds the actors that are *needed*: those with less than the longest lag, those with rules, and what
//! they could touch. Actors that touch or are jointed enter and leave reach together, so no contact is cut.

use std::time::Duration;

use bevy::ecs::entity::{EntityHashMap, EntityHashSet};
use bevy::prelude::*;

use crate::core::time::clock::Tick;

/// How long an actor stays in reach once nothing needs it there. Each entry costs a replay.
pub(super) const LINGER: Duration = Duration::from_millis(300);

/// The actors and their contacts, as [`InReach`] sees them.
pub(super) trait ContactGraph {
    fn standing(&self, actor: Entity) -> Standing;

    /// A part of [`standing`](Self::standing) that may be quicker to tell.
    fn is_out_of_reach(&self, actor: Entity) -> bool {
        self.standing(actor) == Standing::OutOfReach
    }

    /// Calls `found` for each actor that touches `actor`, is jointed to it, or is linked to it by rules.
    fn touching(&self, actor: Entity, found: impl FnMut(Entity));
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Standing {
    OutOfReach,
    /// Simulated, but its received path would do.
    MayLeave,
    /// Simulated wherever it is.
    Stays,
    /// Never simulated, such as a plain actor.
    Apart,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct InReach {
    /// The needed actors, each with the last tick on which the lag search found it.
    pub(super) needed: EntityHashMap<Tick>,
    /// The actors that were kept for what they touch, each with the tick of that. They are not looked at again until
    /// [`LINGER`] has passed.
    kept: EntityHashMap<Tick>,
    /// The actors that change over on this step.
    pub(super) entering: Vec<Entity>,
    pub(super) leaving: Vec<Entity>,
}

impl InReach {
    /// Forgets the reasons that are more than `linger` ticks old.
    pub(super) fn expire(&mut self, tick: Tick, linger: i32) {
        for reasons in [&mut self.needed, &mut self.kept] {
            reasons.retain(|_, &mut since| (1..=linger).contains(&tick.since(since)));
        }
    }

    /// Brings into reach the needed actors and the `others`, with all that touches them.
    pub(super) fn choose_entering(
        &mut self,
        graph: &impl ContactGraph,
        others: impl Iterator<Item = Entity>,
        tick: Tick,
    ) {
        let is_out = |&actor: &Entity| graph.is_out_of_reach(actor);
        let needed = self.needed.iter().filter(|&(_, &since)| since == tick);
        let starts = needed.map(|(&actor, _)| actor).chain(others);
        let mut open = Vec::from_iter(starts.filter(is_out));
        while let Some(actor) = open.pop() {
            if self.kept.insert(actor, tick) != Some(tick) {
                self.entering.push(actor);
                graph.touching(actor, |other| open.extend(Some(other).filter(is_out)));
            }
        }
    }

    /// Sends out of reach each group of the `simulated` actors that touches nothing that must stay.
    pub(super) fn choose_leaving(
        &mut self,
        graph: &impl ContactGraph,
        simulated: impl Iterator<Item = Entity>,
        tick: Tick,
    ) {
        let mut seen = EntityHashSet::new();
        for first in simulated {
            let has_reason = self.needed.contains_key(&first) || self.kept.contains_key(&first);
            if has_reason || graph.standing(first) != Standing::MayLeave || !seen.insert(first) {
                continue;
            }
            let (mut group, mut next, mut is_held) = (vec![first], 0, false);
            while let Some(&actor) = group.get(next) {
                next += 1;
                graph.touching(actor, |other| match graph.standing(other) {
                    Standing::Apart => {}
                    Standing::OutOfReach => is_held |= self.kept.get(&other) == Some(&tick),
                    Standing::MayLeave if !self.needed.contains_key(&other) => {
                        group.extend(seen.insert(other).then_some(other));
                    }
                    Standing::MayLeave | Standing::Stays => is_held = true,
                });
            }
            match is_held {
                true => self.kept.extend(group.iter().map(|&actor| (actor, tick))),
                false => {
                    group.iter().for_each(|actor| _ = self.kept.remove(actor));
                    self.leaving.append(&mut group);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Standing::*, *};

    /// Actors in a row, each of which touches the next.
    struct Row<'a>(&'a [Standing]);

    fn entity(index: usize) -> Entity {
        Entity::from_raw_u32(index as u32).unwrap()
    }

    fn indices(actors: &[Entity]) -> Vec<u32> {
        let mut indices = Vec::from_iter(actors.iter().map(|actor| actor.index_u32()));
        indices.sort();
        indices
    }

    impl ContactGraph for Row<'_> {
        fn standing(&self, actor: Entity) -> Standing {
            self.0[actor.index_u32() as usize]
        }

        fn touching(&self, actor: Entity, found: impl FnMut(Entity)) {
            let at = actor.index_u32() as usize;
            let around = at.saturating_sub(1)..self.0.len().min(at + 2);
            around.map(entity).for_each(found);
        }
    }

    #[test]
    fn what_touches_a_needed_actor_enters_with_it() {
        let row = Row(&[OutOfReach, OutOfReach, OutOfReach, Apart, OutOfReach]);
        let mut reach = InReach::default();
        reach.needed.insert(entity(1), default());
        reach.choose_entering(&row, [].into_iter(), default());
        assert_eq!(indices(&reach.entering), [0, 1, 2]);
    }

    #[test]
    fn a_group_leaves_whole_once_nothing_holds_it() {
        let row = Row(&[
            MayLeave, MayLeave, MayLeave, Apart, MayLeave, Stays, Apart, MayLeave,
        ]);
        let mut reach = InReach::default();
        reach.needed.insert(entity(0), Tick::new(0));
        let left = [5, 11, 16].map(|tick| {
            reach.expire(Tick::new(tick), 10);
            reach.choose_leaving(&row, (0..row.0.len()).map(entity), Tick::new(tick));
            indices(&std::mem::take(&mut reach.leaving))
        });
        assert_eq!(left[..2], [vec![7], vec![0, 1, 2, 7]]);
        assert!(!left[2].contains(&4));
    }
}
