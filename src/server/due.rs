//! Finds the actors that are due to one client, and how urgent each is.

use std::time::Duration;

use bevy::prelude::*;

use super::{
    connection::Recipient,
    priority::{Departure, priority},
    registry::{Entry, Roster},
    send_buffers::DueRecord,
    settings::SendSettings,
};
use crate::wire::{id::ActorId, snapshot::Header, state::Packed};

/// How many actors each round checks for a change of visibility that came with no spawn.
const SWEEP: u32 = 16;

/// What all clients' rounds share.
pub(crate) struct Round<'a> {
    pub roster: &'a Roster,
    pub settings: &'a SendSettings,
    /// Filled in as far as it is the same for everyone.
    pub header: Header,
    pub now: Duration,
}

impl Round<'_> {
    /// Checks a few actors for a change of visibility that came with no spawn.
    pub fn sweep(&self, recipient: &mut Recipient, game_shows: impl Fn(Entity) -> bool) {
        for _ in 0..SWEEP.min(self.roster.span()) {
            recipient.sweep = (recipient.sweep + 1) % self.roster.span();
            let id = ActorId(recipient.sweep);
            let Some(entry) = self.roster.get(id).filter(|entry| !entry.state.head.gone) else {
                continue;
            };
            match (
                recipient.ledger.link(id).is_some(),
                recipient.interest.shows(id) && game_shows(entry.entity),
            ) {
                (true, false) => recipient.ledger.forget(id),
                (false, true) => recipient.ledger.adopt(id, &entry.state),
                _ => {}
            }
        }
    }

    /// Fills the list of due records.
    pub fn find_due(
        &self,
        recipient: &mut Recipient,
        tolerance: f32,
        game_shows: impl Fn(Entity) -> bool,
    ) {
        let Recipient {
            ledger,
            scratch,
            interest,
            control,
            ..
        } = recipient;
        let interval = self.header.step.as_secs_f32() * f32::from(self.header.interval);
        scratch.candidates.clear();
        ledger.take_backlog(&mut scratch.candidates);
        scratch.candidates.retain(|&id| {
            self.roster
                .get(id)
                .is_some_and(|entry| !entry.has_changed())
        });
        scratch.due.clear();
        let changed = self.roster.changed.iter().map(|changed| changed.id);
        for id in changed.chain(scratch.candidates.iter().copied()) {
            let Some(link) = ledger.link(id) else {
                if let Some(entry) = interest.shows(id).then(|| self.roster.get(id)).flatten()
                    && !entry.state.head.gone
                    && game_shows(entry.entity)
                {
                    ledger.adopt(id, &entry.state);
                }
                continue;
            };
            let Some(entry) = self.roster.get(id) else {
                continue;
            };
            let departure = self.departure(entry, &link.sent);
            if !link.owed && !departure.is_due(tolerance) {
                link.rounds_waited = 0;
                continue;
            }
            let waited = f32::from(link.rounds_waited) * interval;
            link.rounds_waited = link.rounds_waited.saturating_add(1);
            if !game_shows(entry.entity) {
                ledger.forget(id);
                continue;
            }
            let distance = self
                .roster
                .root_of(id)
                .map_or(0.0, |(_, place)| interest.distance(place));
            let is_theirs = entry.state.head.controller == control.number;
            let priority = if is_theirs {
                f32::INFINITY
            } else {
                priority(departure.error, waited, distance, entry.weight)
            };
            match entry.group {
                Some(group) => scratch.groups.push((group, priority)),
                None => scratch.due.push(DueRecord {
                    id,
                    priority,
                    key: id,
                    bits: 0..0,
                }),
            }
        }

        // When one jointed body is due, all are.
        most_urgent(&mut scratch.groups);
        for (group, priority) in scratch.groups.drain(..) {
            let members = &self.roster.groups[group as usize];
            let is_member = |entry: &Entry| entry.group == Some(group) && game_shows(entry.entity);
            let shown = |&id: &ActorId| {
                ledger.link(id).is_some() && self.roster.get(id).is_some_and(is_member)
            };
            let due = members.iter().copied().filter(shown);
            scratch.due.extend(due.map(|id| DueRecord {
                id,
                priority,
                key: members[0],
                bits: 0..0,
            }));
        }
    }

    fn departure(&self, entry: &Entry, sent: &Packed) -> Departure {
        let step = self.header.step.as_secs_f32();
        let measure = || {
            Departure::between(
                sent,
                &entry.state,
                entry.reach,
                entry.ruled,
                step,
                self.settings,
            )
        };
        match self.roster.change_of(entry) {
            Some(changed) => *changed.departures.get(sent.tick, measure),
            None => measure(),
        }
    }
}

/// The highest priority of each group, in order of group.
fn most_urgent(groups: &mut Vec<(u32, f32)>) {
    groups.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    groups.dedup_by_key(|&mut (group, _)| group);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_is_as_urgent_as_its_most_urgent_member() {
        let mut groups = vec![(2, 1.0), (1, 3.0), (2, 5.0), (1, 2.0)];
        most_urgent(&mut groups);
        assert_eq!(groups, [(1, 3.0), (2, 5.0)]);
    }
}
