//! Runs a send tick for every connection, at the send rate.
//!
//! Send ticks are fixed steps, so what is sent does not depend on the frame rate.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::packing;
use super::{due::SendTick, redaction::Secrets, registry::ActorRegistry, urgent::UrgentUpdates};
use crate::actor::replication::protocol::{Channels, Notice};
use crate::actor::{dirty::DirtyActors, gathered::Gathered};
use crate::core::{costs::Costs, time::clock::ActorClock, time::world_time::WorldTime};
use crate::server::{
    link::connection::Connection, link::pace::SteadyClock, settings::SendSettings,
};
use crate::wire::snapshot::{HEARTBEAT, Header};

#[derive(Resource, Debug, Default)]
pub(crate) struct SendTimer {
    /// The share of the send interval that has passed.
    progress: f64,
    /// Whether this fixed step is a send tick.
    pub due: bool,
    /// The real time of the latest send tick.
    sent_at: Duration,
    /// The real time of the latest send tick that was a heartbeat.
    heartbeat_at: Duration,
}

pub(crate) fn advance_timer(
    mut timer: ResMut<SendTimer>,
    settings: Res<SendSettings>,
    time: Res<Time<Fixed>>,
) {
    timer.progress += (f64::from(settings.rate) * time.delta_secs_f64()).min(1.0);
    // A step is a whole number of nanoseconds, so three sixtieths may fall just short.
    timer.due = timer.progress > 0.999;
    if timer.due {
        timer.progress -= 1.0;
    }
}

/// Makes this frame a send tick if no fixed step has been one for a send interval, or the speed has just changed.
pub(crate) fn check_between_steps(
    mut timer: ResMut<SendTimer>,
    (settings, steady, real): (Res<SendSettings>, Res<SteadyClock>, Res<Time<Real>>),
) {
    let waited = real.elapsed().saturating_sub(timer.sent_at);
    let is_time = waited + real.delta() / 2 >= settings.interval();
    timer.due = !waited.is_zero() && (is_time || steady.has_just_changed(real.elapsed()));
}

pub(crate) fn has_work(timer: Res<SendTimer>, urgent: Res<UrgentUpdates>) -> bool {
    timer.due || !urgent.is_empty()
}

/// Builds every connection's snapshots in parallel, and hands them to replicon.
pub(crate) fn send_snapshots(
    (mut registry, mut urgent, mut timer): (
        ResMut<ActorRegistry>,
        ResMut<UrgentUpdates>,
        ResMut<SendTimer>,
    ),
    (time, steady): (Res<WorldTime>, Res<SteadyClock>),
    mut messages: ResMut<ServerMessages>,
    (mut costs, mut notices): (Option<ResMut<Costs>>, MessageWriter<ToClients<Notice>>),
    mut clients: Query<(Entity, &mut Connection), With<AuthorizedClient>>,
    (settings, secrets, channels): (Res<SendSettings>, Res<Secrets>, Res<Channels>),
    (clock, fixed, real): (Res<ActorClock>, Res<Time<Fixed>>, Res<Time<Real>>),
) {
    let overstep = if time.is_paused() {
        fixed.timestep()
    } else {
        fixed.overstep()
    };
    let is_heartbeat =
        timer.due && real.elapsed() + fixed.timestep() / 2 >= timer.heartbeat_at + HEARTBEAT;
    if is_heartbeat {
        timer.heartbeat_at = real.elapsed();
    }
    let send_tick = SendTick {
        is_heartbeat,
        registry: &registry,
        settings: &settings,
        secrets: &secrets,
        header: Header {
            tick: clock.tick(),
            step: Duration::from_micros(fixed.timestep().as_micros() as u64),
            overstep,
            pace: steady.pace(&time, clock.tick(), fixed.timestep(), overstep),
            interval: (1.0 / (settings.rate * fixed.timestep().as_secs_f32()) - 0.01)
                .ceil()
                .max(1.0) as u8,
            ..default()
        },
        now: real.elapsed(),
        most_bytes: packing::most_bytes(real.delta(), settings.rate),
        is_regular: timer.due,
        is_paused: time.is_paused(),
        has_new_pace: steady.is_unannounced(real.elapsed()),
    };
    clients.par_iter_mut().for_each(|(_, mut connection)| {
        match timer.due {
            true => send_tick.run(&mut connection),
            false => connection.buffers.due.clear(),
        }
        urgent.send(&send_tick, &mut connection);
    });
    for (client, mut connection) in &mut clients {
        if let Some(costs) = &mut costs {
            let records = connection
                .buffers
                .records()
                .filter_map(|(id, bits)| Some((registry.get(id)?.entity, bits)));
            records.for_each(|(actor, bits)| costs.add_record(actor, bits));
        }
        let connection = &mut *connection;
        // Send these only on send ticks. Other runs may be caused by hidden actors, which the timing would leak.
        for id in connection.buffers.withheld.extract_if(.., |_| timer.due) {
            notices.write(Notice::Withheld(id.0, clock.tick()).to(client));
        }
        for snapshot in connection.buffers.outgoing.drain(..) {
            messages.send(client, channels.snapshots, snapshot);
        }
    }
    urgent.end_step(timer.due.then(|| clock.tick()));
    registry.leapt.clear();
    if timer.due {
        registry.end_send_tick();
        timer.sent_at = real.elapsed();
    }
}

/// Marks an actor as dirty if some client needs its state under a new tick, so that it is gathered again.
pub(crate) fn request_ticks(
    mut connections: Query<&mut Connection>,
    mut actors: Query<&mut Gathered>,
    mut registry: ResMut<ActorRegistry>,
    mut dirty: ResMut<DirtyActors>,
) {
    for mut connection in &mut connections {
        for id in connection.buffers.to_gather.drain(..) {
            if let Some(entry) = registry.get_mut(id)
                && let Ok(mut gathered) = actors.get_mut(entry.entity)
            {
                (entry.needs_new_tick, gathered.extra_changed) = (true, true);
                dirty.add(entry.entity, &mut gathered);
            }
        }
    }
}
