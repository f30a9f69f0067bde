//! Finds the actors that are due to one client, and how urgent each is.

use std::{sync::Arc, time::Duration};

use super::buffers::DueRecord;
use super::priority::{Deviation, overdue_priority, priority};
use super::redaction::{Redactor, Secrets};
use super::registry::{ActorRegistry, Entry};
use crate::server::{interest::presence::Presences, link::connection::Connection};
use crate::server::{link::input_buffer::ClientInputs, settings::SendSettings};
use crate::wire::{snapshot::Header, state::Packed};

/// The data that all connections share during one send tick.
pub(crate) struct SendTick<'a> {
    pub registry: &'a ActorRegistry,
    pub settings: &'a SendSettings,
    pub secrets: &'a Secrets,
    /// The snapshot header, with only the fields that are the same for every connection.
    pub header: Header,
    pub now: Duration,
    /// Whether every client gets a snapshot. Heartbeats share a frame, since renet acknowledges to all when it sends to one.
    pub is_heartbeat: bool,
    /// The most bytes for one client, whatever its budget.
    pub most_bytes: usize,
    /// Whether this is one of the regular send ticks, for which the encode cache is kept.
    pub is_regular: bool,
    /// Whether the world is paused, so that nothing may be left to extrapolation.
    pub is_paused: bool,
    /// Whether to send a snapshot even without records, because its header announces a change of speed.
    pub has_new_pace: bool,
}

impl SendTick<'_> {
    pub fn redactor<'a>(
        &'a self,
        presences: &'a Presences,
        control: &'a ClientInputs,
    ) -> Redactor<'a> {
        Redactor {
            registry: self.registry,
            secrets: self.secrets,
            presences,
            control,
            step: self.header.step,
        }
    }

    /// Lists the changed or backlogged actors that need a record, each with its priority.
    pub fn find_due(&self, connection: &mut Connection, tolerance: f32) {
        let Connection {
            acks,
            buffers,
            interest,
            presences,
            control,
            loss,
            meter,
            ..
        } = connection;
        let interval = self.header.step.as_secs_f32() * f32::from(self.header.interval);
        let redactor = self.redactor(presences, control);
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
            // The ack tracker holds only the actors that are whole.
            let Some(actor) = acks.actor(id) else {
                continue;
            };
            let Some(entry) = self.registry.get(id) else {
                continue;
            };
            debug_assert!(presences.is_whole(id));
            let (state, needs_new_tick) = redactor.after(&actor.sent, id, entry, self.header.tick);
            buffers.to_gather.extend(needs_new_tick.then_some(id));
            let deviation = self.deviation(entry, &actor.sent, &state);
            let is_stale = actor.sent.tick != state.tick
                && (deviation.is_due(tolerance)
                    || self.is_paused && !(actor.sent.asleep && state.asleep));
            if !actor.needs_resend && !is_stale {
                actor.ticks_waited = 0;
                continue;
            }
            let waited = f32::from(actor.ticks_waited) * interval;
            actor.ticks_waited = actor.ticks_waited.saturating_add(1);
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
                None => buffers.due.push(DueRecord::new(id, priority)),
            }
        }

        // When one jointed body is due, all are.
        most_urgent(&mut buffers.groups);
        for (group, priority) in buffers.groups.drain(..) {
            let members = &self.registry.groups[group as usize];
            let is_member = |entry: &Entry| entry.group == Some(group);
            buffers.due.extend(members.iter().filter_map(|&id| {
                let ticks_waited = acks.actor(id)?.ticks_waited;
                self.registry
                    .get(id)
                    .is_some_and(is_member)
                    .then_some(DueRecord {
                        ticks_waited,
                        key: members[0],
                        ..DueRecord::new(id, priority)
                    })
            }));
        }
    }

    fn deviation(&self, entry: &Entry, sent: &Packed, state: &Arc<Packed>) -> Deviation {
        let step = self.header.step.as_secs_f32();
        let measure = || {
            Deviation::between(
                sent,
                state,
                entry.reach,
                entry.has_rules,
                step,
                self.settings,
            )
        };
        match (self.registry.change_of(entry)).zip(entry.cache_key(Some(sent), state)) {
            Some((changed, key)) => *changed.deviations.get(key, measure),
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
