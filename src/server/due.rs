//! Finds the actors that are due to one client, and how urgent each is.

use std::time::Duration;

use bevy::prelude::*;

use super::priority::{Deviation, overdue_priority, priority};
use super::registry::{ActorRegistry, Entry};
use super::{connection::Connection, send_buffers::DueRecord, settings::SendSettings};
use crate::wire::{id::ActorId, snapshot::Header, state::Packed};

/// How many actors each send tick checks for a change of visibility that came with no spawn.
const SWEEP: u32 = 16;

/// How many withheld actors each send tick checks for being visible again.
const SWEEP_WITHHELD: usize = 128;

/// The data that all connections share during one send tick.
pub(crate) struct SendTick<'a> {
    pub registry: &'a ActorRegistry,
    pub settings: &'a SendSettings,
    /// The snapshot header, with only the fields that are the same for every connection.
    pub header: Header,
    pub now: Duration,
    /// Whether this is one of the regular send ticks, for which the encode cache is kept.
    pub is_regular: bool,
    /// Whether the world is paused, so that nothing may be left to extrapolation.
    pub is_paused: bool,
    /// Whether the header alone is worth a snapshot.
    pub is_urgent: bool,
}

impl SendTick<'_> {
    /// Checks a few actors for a change of visibility that came with no spawn.
    pub fn sweep(&self, connection: &mut Connection, game_shows: impl Fn(Entity) -> bool) {
        for _ in 0..SWEEP_WITHHELD.min(connection.withheld.len()) {
            if let Some(id) = connection.withheld.pop_front()
                && let Some(entry) = self.registry.get(id).filter(|entry| !entry.state.meta.gone)
                && connection.acks.actor(id).is_none()
            {
                match connection.interest.shows(id) && game_shows(entry.entity) {
                    true => connection.acks.add_without_spawn(id, &entry.state),
                    false => connection.withheld.push_back(id),
                }
            }
        }
        for _ in 0..SWEEP.min(self.registry.id_count()) {
            connection.sweep = (connection.sweep + 1) % self.registry.id_count();
            let id = ActorId(connection.sweep);
            let Some(entry) = self.registry.get(id).filter(|entry| !entry.state.meta.gone) else {
                continue;
            };
            match (
                connection.acks.actor(id).is_some(),
                connection.interest.shows(id) && game_shows(entry.entity),
            ) {
                (true, false) => {
                    connection.acks.forget(id);
                    connection.buffers.withheld.push(id);
                }
                (false, true) => connection.acks.add_without_spawn(id, &entry.state),
                _ => {}
            }
        }
    }

    /// Lists the changed or backlogged actors that need a record, each with its priority.
    pub fn find_due(
        &self,
        connection: &mut Connection,
        tolerance: f32,
        game_shows: impl Fn(Entity) -> bool,
    ) {
        let Connection {
            acks,
            buffers,
            interest,
            control,
            loss,
            meter,
            ..
        } = connection;
        let interval = self.header.step.as_secs_f32() * f32::from(self.header.interval);
        buffers.candidates.clear();
        acks.take_backlog(&mut buffers.candidates);
        buffers.candidates.retain(|&id| {
            self.registry
                .get(id)
                .is_some_and(|entry| !entry.has_changed())
        });
        buffers.due.clear();
        buffers.repeats.clear();
        let changed = self.registry.changed.iter().map(|changed| changed.id);
        for id in changed.chain(buffers.candidates.iter().copied()) {
            let Some(actor) = acks.actor(id) else {
                if let Some(entry) = interest.shows(id).then(|| self.registry.get(id)).flatten()
                    && !entry.state.meta.gone
                    && game_shows(entry.entity)
                {
                    acks.add_without_spawn(id, &entry.state);
                }
                continue;
            };
            let Some(entry) = self.registry.get(id) else {
                continue;
            };
            let deviation = self.deviation(entry, &actor.sent);
            let is_stale = actor.sent.tick != entry.state.tick
                && (deviation.is_due(tolerance)
                    || self.is_paused && !(actor.sent.asleep && entry.state.asleep));
            if !actor.needs_resend && !is_stale {
                actor.ticks_waited = 0;
                continue;
            }
            let waited = f32::from(actor.ticks_waited) * interval;
            actor.ticks_waited = actor.ticks_waited.saturating_add(1);
            if !game_shows(entry.entity) {
                acks.forget(id);
                buffers.withheld.push(id);
                continue;
            }
            if deviation.is_worth_repeating(*loss, self.settings.tolerance) {
                buffers.repeats.push(id);
            }
            let distance = self
                .registry
                .root_of(id)
                .map_or(0.0, |(_, place)| interest.distance(place));
            let is_theirs = entry.state.meta.controller == control.number;
            let priority = if is_theirs && meter.for_own() > 0 {
                f32::INFINITY
            } else {
                overdue_priority(waited)
                    .filter(|_| meter.favours_overdue())
                    .unwrap_or_else(|| priority(deviation.error, waited, distance, entry.weight))
            };
            match entry.group {
                Some(group) => buffers.groups.push((group, priority)),
                None => buffers.due.push(DueRecord {
                    id,
                    priority,
                    ticks_waited: 0,
                    key: id,
                    bits: 0..0,
                }),
            }
        }

        // When one jointed body is due, all are.
        most_urgent(&mut buffers.groups);
        for (group, priority) in buffers.groups.drain(..) {
            let members = &self.registry.groups[group as usize];
            let is_member = |entry: &Entry| entry.group == Some(group) && game_shows(entry.entity);
            buffers.due.extend(members.iter().filter_map(|&id| {
                let ticks_waited = acks.actor(id)?.ticks_waited;
                self.registry
                    .get(id)
                    .is_some_and(is_member)
                    .then_some(DueRecord {
                        id,
                        priority,
                        ticks_waited,
                        key: members[0],
                        bits: 0..0,
                    })
            }));
        }
    }

    fn deviation(&self, entry: &Entry, sent: &Packed) -> Deviation {
        let step = self.header.step.as_secs_f32();
        let measure = || {
            Deviation::between(
                sent,
                &entry.state,
                entry.reach,
                entry.has_rules,
                step,
                self.settings,
            )
        };
        match self.registry.change_of(entry) {
            Some(changed) => *changed.deviations.get(sent.tick, measure),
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
