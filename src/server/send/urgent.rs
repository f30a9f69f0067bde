//! Sends what should not wait for the next send tick: players' new inputs, and sudden changes of
//! velocity.

use std::time::Duration;

use bevy::prelude::*;

use super::{due::SendTick, packing::WORTHWHILE, redaction::Secrets};
use crate::actor::gathered::Gathered;
use crate::actor::replication::protocol::{DATAGRAM_OVERHEAD, MESSAGE_OVERHEAD};
use crate::core::correction::Correction;
use crate::core::time::clock::{ActorClock, Tick};
use crate::server::link::connection::Connection;
use crate::simulation::character::{capsule::Character, settings::CharacterSettings};
use crate::simulation::input::types::{Change, InputType, InputTypes};
use crate::simulation::rules::history::StepHistory;
use crate::wire::id::ActorId;
use crate::wire::relay::{self, RelayedInput};

/// The most datagrams a second that a client is sent between send ticks, and the most in a burst.
const RATE: f32 = 30.0;
const BURST: f32 = 8.0;
/// An update from further than this many metres may use only half of the burst. The rest is kept for nearer ones.
const NEAR: f32 = 25.0;
/// A sudden change of velocity further away than this many metres waits for the send tick.
const SUDDEN_CHANGE_RANGE: f32 = 50.0;
/// Within this many metres, a client predicts the blows between bodies. An early state of only the struck body would
/// disagree with the client's states of the rest, and correct the player twice.
const PREDICTED_RANGE: f32 = 5.0;
/// An input without a press is not relayed this soon after the last. Its record follows anyway.
const MIN_GAP: Duration = Duration::from_millis(45);
/// Above this loss, an input is sent on two steps in a row.
const LOSSY: f32 = 0.05;

#[derive(Debug)]
struct Pending {
    input: RelayedInput,
    /// The controller number of the client that sent the input.
    controller: u32,
    /// How many steps ago the input arrived.
    age: u32,
}

#[derive(Resource, Debug, Default)]
pub(crate) struct UrgentUpdates {
    /// The inputs that no record has covered yet.
    inputs: Vec<Pending>,
    /// The actors whose velocity jumped on this step, each with whether it is a loose body that something struck.
    pub sudden_changes: Vec<(ActorId, bool)>,
}

impl Connection {
    /// Only a client that runs other players' rules has a use for their inputs.
    fn wants_inputs(&self) -> bool {
        matches!(
            self.correction,
            Some(Correction::Predict | Correction::Auto)
        )
    }

    /// Only a client that controls an actor under `Correction::Auto` draws states as soon as they arrive.
    pub fn wants_sudden_changes(&self) -> bool {
        self.correction == Some(Correction::Auto) && !self.control.actors.is_empty()
    }

    /// Takes the credit for one datagram about something this many metres away, if there is any.
    fn take_credit(&mut self, distance: f32) -> bool {
        let has_credit = self.urgent_credit >= if distance < NEAR { 1.0 } else { BURST / 2.0 };
        self.urgent_credit -= f32::from(has_credit);
        has_credit
    }
}

/// Picks the newly arrived inputs that other clients should have.
pub(crate) fn collect_inputs(
    mut urgent: ResMut<UrgentUpdates>,
    mut connections: Query<&mut Connection>,
    actors: Query<(&Gathered, Has<Character>), With<StepHistory>>,
    secrets: Res<Secrets>,
    (types, settings): (Res<InputTypes>, Res<CharacterSettings>),
    (clock, time): (Res<ActorClock>, Res<Time<Fixed>>),
) {
    for mut connection in &mut connections {
        connection.urgent_credit = (connection.urgent_credit + RATE * time.delta_secs()).min(BURST);
        let controller = connection.control.number;
        for buffer in &mut connection.control.actors {
            for (tick, before, now) in buffer.changes.drain(..) {
                let Ok((gathered, is_character)) = actors.get(buffer.actor) else {
                    continue;
                };
                if is_character && !settings.replicate_acceleration {
                    continue;
                }
                // Every client that has the actor may get this, so it holds only presses and what public records hold
                // anyway.
                let select = |values, presses: bool| {
                    let wanted = |own: &InputType| {
                        let is_shared = own.is_relayed || gathered.extra.get(own.key).is_some();
                        (is_shared && !secrets.all.contains(own.key))
                            .then_some(own.is_relayed && presses)
                    };
                    types.select(values, None, wanted)
                };
                let (values, held) = (select(&now, true), select(&now, false));
                let tick = tick.later(clock.tick());
                let is_soon = buffer.relayed.is_some_and(|last| {
                    time.timestep() * tick.since(last).unsigned_abs() < MIN_GAP
                });
                if values != held
                    || !is_soon
                        && types.change(&select(&before, false), &held) == Some(Change::Abrupt)
                {
                    buffer.relayed = Some(tick);
                    // Of several inputs for the same tick, the last applies.
                    urgent
                        .inputs
                        .retain(|old| (old.input.actor, old.input.tick) != (buffer.id, tick));
                    urgent.inputs.push(Pending {
                        input: RelayedInput {
                            actor: buffer.id,
                            tick,
                            values,
                        },
                        controller,
                        age: 0,
                    });
                }
            }
        }
    }
}

impl UrgentUpdates {
    pub fn is_empty(&self) -> bool {
        self.inputs.is_empty() && self.sudden_changes.is_empty()
    }

    /// Sends one client the sudden changes and relayed inputs, if its budget has room to spare.
    pub fn send(&self, send_tick: &SendTick, connection: &mut Connection) {
        let spare = connection
            .meter
            .for_snapshots()
            .min(connection.meter.beyond_reserve());
        if spare < 2 * WORTHWHILE
            || connection.congestion.is_limiting()
            || !connection.wants_inputs()
        {
            return;
        }
        let registry = send_tick.registry;
        let distance = |connection: &Connection, id| {
            let (_, place) = registry.root_of(id)?;
            (connection.presences.is_whole(id)).then(|| connection.interest.distance(place))
        };

        let wanted = if connection.wants_sudden_changes() {
            &self.sudden_changes[..]
        } else {
            &[]
        };
        let in_range = |&(id, is_struck): &(ActorId, bool)| {
            let least = if is_struck { PREDICTED_RANGE } else { 0.0 };
            Some((
                id,
                distance(connection, id)
                    .filter(|metres| (least..SUDDEN_CHANGE_RANGE).contains(metres))?,
            ))
        };
        let sudden_changes = Vec::from_iter(wanted.iter().filter_map(in_range));
        let nearest = sudden_changes
            .iter()
            .map(|&(_, distance)| distance)
            .reduce(f32::min);
        if nearest.is_some_and(|distance| connection.take_credit(distance)) {
            send_tick.run_early(connection, sudden_changes.into_iter());
        }

        let (own, tick) = (connection.control.number, send_tick.header.tick);
        let is_covered =
            |pending: &Pending| send_tick.is_regular && pending.input.tick.since(tick) <= 0;
        let others = self
            .inputs
            .iter()
            .filter(|pending| pending.controller != own && !is_covered(pending));
        let mut inputs: Vec<_> = others
            .filter_map(|pending| Some((pending, distance(connection, pending.input.actor)?)))
            .collect();
        inputs.sort_by(|a, b| a.1.total_cmp(&b.1));
        inputs.truncate(relay::MAX_RELAYED);
        let has_datagram = !connection.buffers.outgoing.is_empty();
        let is_new = |pending: &Pending| pending.age <= u32::from(connection.loss > LOSSY);
        let nearest = inputs
            .iter()
            .find(|(pending, _)| is_new(pending))
            .map(|&(_, distance)| distance);
        if !inputs.is_empty()
            && (has_datagram || nearest.is_some_and(|distance| connection.take_credit(distance)))
        {
            let bytes = relay::write(&Vec::from_iter(
                inputs.iter().map(|(pending, _)| &pending.input),
            ));
            let cost =
                bytes.len() + MESSAGE_OVERHEAD + if has_datagram { 0 } else { DATAGRAM_OVERHEAD };
            if cost <= connection.meter.beyond_reserve() {
                connection.meter.spend(send_tick.now, cost);
                connection.buffers.outgoing.push(bytes);
            }
        }
    }

    /// Ends a step. Records have been sent up to `covered`, if it was a send tick.
    pub fn end_step(&mut self, covered: Option<Tick>) {
        self.sudden_changes.clear();
        self.inputs.retain_mut(|pending| {
            pending.age += 1;
            covered.is_none_or(|tick| pending.input.tick.since(tick) > 0)
        });
    }
}
