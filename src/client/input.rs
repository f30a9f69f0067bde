//! Learns which actors this client controls, and sends their inputs.

use std::{collections::VecDeque, fmt::Debug};

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::{clock::slew::ServerClock, snapshot_buffer::Track, stats::SnapshotStats};
use crate::{
    actor::{net_actor::NetRole, protocol::Channels, spawn::Spawn},
    core::clock::ActorClock,
    simulation::{control::LocallyControlled, input::Sampled},
    wire::{
        extra_values::Slots,
        id::ActorId,
        inputs::{Inputs, MAX_CONTROLLED, MAX_TICKS},
        snapshot::Sequence,
    },
};

#[derive(Resource, Debug, Default)]
pub(crate) struct Outbox {
    /// How records name this client, once it has controlled anything.
    pub number: Option<u32>,
    /// The newest input that the server has.
    pub acknowledged: Option<Sequence>,
    newest: Sequence,
    /// Each controlled actor's unacknowledged inputs, up to the newest.
    actors: Vec<(ActorId, VecDeque<Slots>)>,
    pub unsent: bool,
}

impl Outbox {
    pub fn is_controlling(&self) -> bool {
        !self.actors.is_empty()
    }
}

pub(crate) fn learn_roles(
    mut commands: Commands,
    outbox: Res<Outbox>,
    mut actors: Query<(Entity, &Track, &mut NetRole)>,
) {
    let Some(number) = outbox.number else { return };
    actors.iter_mut().for_each(|(actor, track, mut role)| {
        let ours = track.newest().head.controller == number;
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

pub(crate) fn queue(
    mut outbox: ResMut<Outbox>,
    mut server: ResMut<ServerClock>,
    controlled: Query<(&Spawn, Option<&Sampled>), With<LocallyControlled>>,
    (stats, time): (Res<SnapshotStats>, Res<Time<Fixed>>),
) {
    outbox
        .actors
        .retain(|(id, _)| controlled.iter().any(|(spawn, _)| spawn.id == *id));
    if controlled.is_empty() {
        server.lead = 0.0;
        return;
    }
    (outbox.newest, outbox.unsent) = (outbox.newest.next(), true);
    let unacknowledged = outbox.acknowledged.map_or(MAX_TICKS, |had| {
        usize::from(outbox.newest.since(had) as u16).clamp(1, MAX_TICKS)
    });
    for (spawn, sampled) in controlled.iter().take(MAX_CONTROLLED) {
        let place = outbox
            .actors
            .iter()
            .position(|(id, _)| *id == spawn.id)
            .unwrap_or_else(|| {
                outbox.actors.push((spawn.id, default()));
                outbox.actors.len() - 1
            });
        let frames = &mut outbox.actors[place].1;
        frames.push_back(
            sampled
                .map(|sampled| sampled.outgoing.clone())
                .unwrap_or_default(),
        );
        frames.drain(..frames.len().saturating_sub(unacknowledged));
    }
    let wanted = lead(server.slow_up, stats.loss, time.delta_secs_f64());
    // Too short a lead costs corrections, and too long a one only a little accuracy.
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
    // The odd half keeps steps away from the edges of frames that come at the same rate.
    (slow_trip + (1.5 + spare_copies) * step).min((MAX_TICKS - 4) as f64 * step)
}

pub(crate) fn send(
    mut outbox: ResMut<Outbox>,
    mut messages: ResMut<ClientMessages>,
    channels: Res<Channels>,
    clock: Res<ActorClock>,
) {
    if std::mem::take(&mut outbox.unsent) {
        let actors = outbox
            .actors
            .iter()
            .take(MAX_CONTROLLED)
            .map(|(id, frames)| (*id, frames.iter().cloned().collect()))
            .collect();
        messages.send(
            channels.upstream,
            Inputs {
                newest: outbox.newest,
                tick: clock.tick(),
                actors,
            }
            .to_bytes(),
        );
    }
}
