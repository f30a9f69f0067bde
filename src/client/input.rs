//! Learns which actors this client controls, and sends their inputs.

use std::collections::VecDeque;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::{clock::slew::ServerClock, snapshot_buffer::SnapshotBuffer, stats::SnapshotStats};
use crate::actor::{net_actor::NetRole, protocol::Channels, spawn::Spawn};
use crate::core::clock::ActorClock;
use crate::simulation::{control::LocallyControlled, input::Sampled};
use crate::wire::inputs::{Inputs, MAX_CONTROLLED, MAX_TICKS};
use crate::wire::{extra_values::ExtraValues, id::ActorId, snapshot::Sequence};

/// The inputs that this client resends until the server acknowledges them.
#[derive(Resource, Debug, Default)]
pub(crate) struct InputQueue {
    /// The controller number that records use for this client, once it has controlled an actor.
    pub number: Option<u32>,
    /// The newest input that the server has.
    pub acknowledged: Option<Sequence>,
    /// The sequence number of the latest input queued.
    newest: Sequence,
    /// Each controlled actor's unacknowledged inputs, up to the newest.
    actors: Vec<(ActorId, VecDeque<ExtraValues>)>,
    /// Whether an input was queued since the last message.
    pub unsent: bool,
}

impl InputQueue {
    pub fn is_controlling(&self) -> bool {
        !self.actors.is_empty()
    }
}

/// Makes an actor an autonomous proxy while its newest record names this client as controller.
pub(crate) fn learn_roles(
    mut commands: Commands,
    outgoing: Res<InputQueue>,
    mut actors: Query<(Entity, &SnapshotBuffer, &mut NetRole)>,
) {
    let Some(number) = outgoing.number else {
        return;
    };
    actors.iter_mut().for_each(|(actor, buffer, mut role)| {
        let ours = buffer.newest().meta.controller == number;
        match role.set_if_neq(if ours {
            NetRole::AutonomousProxy
        } else {
            NetRole::SimulatedProxy
        }) {
            true if ours => drop(commands.entity(actor).insert(LocallyControlled)),
            true => drop(commands.entity(actor).remove::<LocallyControlled>()),
            false => {}
        }
    });
}

/// Queues this tick's inputs, and adjusts how far the client's clock runs ahead of the server.
pub(crate) fn queue(
    mut outgoing: ResMut<InputQueue>,
    mut server: ResMut<ServerClock>,
    controlled: Query<(&Spawn, Option<&Sampled>), With<LocallyControlled>>,
    (stats, time): (Res<SnapshotStats>, Res<Time<Fixed>>),
) {
    outgoing
        .actors
        .retain(|(id, _)| controlled.iter().any(|(spawn, _)| spawn.id == *id));
    if controlled.is_empty() {
        server.lead = 0.0;
        return;
    }
    (outgoing.newest, outgoing.unsent) = (outgoing.newest.next(), true);
    let unacknowledged = outgoing.acknowledged.map_or(MAX_TICKS, |had| {
        usize::from(outgoing.newest.since(had) as u16).clamp(1, MAX_TICKS)
    });
    for (spawn, sampled) in controlled.iter().take(MAX_CONTROLLED) {
        let place = outgoing
            .actors
            .iter()
            .position(|(id, _)| *id == spawn.id)
            .unwrap_or_else(|| {
                outgoing.actors.push((spawn.id, default()));
                outgoing.actors.len() - 1
            });
        let inputs = &mut outgoing.actors[place].1;
        inputs.push_back(
            sampled
                .map(|sampled| sampled.outgoing.clone())
                .unwrap_or_default(),
        );
        inputs.drain(..inputs.len().saturating_sub(unacknowledged));
    }
    let wanted = lead(server.p90_up, stats.loss, time.delta_secs_f64());
    // The lead grows quickly and shrinks slowly: too short a lead causes corrections, while too
    // long a lead only costs a little accuracy.
    server.lead += (wanted - server.lead) * if wanted > server.lead { 0.2 } else { 0.005 };
}

/// How many seconds ahead to run, so that an input arrives in time even if its first copy is lost.
fn lead(slow_trip: f64, loss: f32, step: f64) -> f64 {
    let spare_copies = if loss > 0.05 {
        2.0
    } else if loss > 0.002 {
        1.0
    } else {
        0.0
    };
    // The extra half step keeps ticks away from frame boundaries when the frame rate equals the
    // tick rate.
    (slow_trip + (1.5 + spare_copies) * step).min((MAX_TICKS - 4) as f64 * step)
}

/// Sends all unacknowledged inputs in one message, so that the next message covers a lost one.
pub(crate) fn send(
    mut outgoing: ResMut<InputQueue>,
    mut messages: ResMut<ClientMessages>,
    channels: Res<Channels>,
    clock: Res<ActorClock>,
) {
    if std::mem::take(&mut outgoing.unsent) {
        let actors = outgoing
            .actors
            .iter()
            .take(MAX_CONTROLLED)
            .map(|(id, inputs)| (*id, inputs.iter().cloned().collect()))
            .collect();
        messages.send(
            channels.upstream,
            Inputs {
                newest: outgoing.newest,
                tick: clock.tick(),
                actors,
            }
            .to_bytes(),
        );
    }
}
