//! Decodes snapshots into each actor's snapshot buffer, and acknowledges them.

use std::time::Duration;

use bevy::ecs::entity_disabling::Disabled;
use bevy::{ecs::system::SystemParam, prelude::*};
use bevy_replicon::{client::ServerUpdateTick, prelude::*};
use smallvec::SmallVec;

use super::relay::Inbox;
use crate::actor::replication::protocol::{Channels, SnapshotBytes};
use crate::client::link::stats::{ServerReport, SnapshotStats};
use crate::client::link::{clock::slew::ServerClock, input::InputQueue, stream::SnapshotStream};
use crate::client::{proxies::Proxies, proxy_state::ProxyState, snapshot_buffer::SnapshotBuffer};
use crate::core::correction_settings::{InterpolateSettings, ReceiveSettings};
use crate::core::time::clock::{STEPS, Tick};
use crate::core::{correction::Correction, costs::Costs, problems::ActorProblems};
use crate::wire::ack::{Ack, MAX_MISSING, Window};
use crate::wire::snapshot::{Header, Sequence, Snapshot};
use crate::wire::{id::ActorId, relay, stamp::Stamp};

/// A frame this long is a stall, unless the one before it was as long.
const LONG_FRAME: Duration = Duration::from_secs(1);
/// A longer round trip is taken to span an outage.
const MAX_TRIP: Duration = Duration::from_secs(2);

/// Which snapshots have arrived, and what the next acknowledgement must report.
#[derive(Resource, Debug, Default)]
pub(crate) struct AckState {
    window: Option<Window>,
    /// The sequence, `complete_with` count and tick of the latest snapshot that left out no due record. Its tick is
    /// confirmed once that many earlier snapshots have arrived.
    complete: Option<(Sequence, u16, Tick)>,
    /// Actors whose delta baseline is missing, to be resent in full.
    missing: SmallVec<[ActorId; 4]>,
    unacknowledged: bool,
    /// Decaying counts of snapshots expected (x) and received (y), for the loss estimate.
    tally: Vec2,
    /// Whether the previous frame took [`LONG_FRAME`] or more.
    was_long: bool,
}

#[derive(SystemParam)]
pub(crate) struct Receiver<'w, 's> {
    acks: ResMut<'w, AckState>,
    report: ResMut<'w, ServerReport>,
    inbox: ResMut<'w, Inbox>,
    costs: Option<ResMut<'w, Costs>>,
    outgoing: ResMut<'w, InputQueue>,
    stream: ResMut<'w, SnapshotStream>,
    stats: ResMut<'w, SnapshotStats>,
    clock: ResMut<'w, ServerClock>,
    proxies: Res<'w, Proxies>,
    problems: Res<'w, ActorProblems>,
    fixed: ResMut<'w, Time<Fixed>>,
    real: Res<'w, Time<Real>>,
    actors: Query<'w, 's, (&'static mut SnapshotBuffer, &'static mut ProxyState), Allow<Disabled>>,
}

pub(crate) fn receive(mut snapshots: ResMut<Messages<SnapshotBytes>>, mut receiver: Receiver) {
    let is_long = receiver.real.delta() >= LONG_FRAME;
    let is_slow = std::mem::replace(&mut receiver.acks.was_long, is_long) && is_long;
    let mut latest = None;
    for SnapshotBytes(bytes) in snapshots.drain() {
        if relay::is_relay(&bytes)
            && let Ok(inputs) = relay::read(&bytes)
        {
            receiver.inbox.0.extend(inputs);
            continue;
        }
        match Snapshot::read(&bytes) {
            Ok(snapshot) => {
                if receiver.take(&snapshot, bytes.len()) {
                    match is_slow {
                        true => latest = Some(snapshot.header),
                        // A round trip that spans a stall of this client says nothing about the link.
                        false => receiver.time_trip(&snapshot.header, (!is_long).then_some(MAX_TRIP)),
                    }
                }
            }
            Err(_) => receiver.problems.report("malformed snapshot", || {
                "the server sent a malformed snapshot, which was dropped. Use a transport that checks its packets.".into()
            }),
        }
    }
    // When every frame is long, time only the last snapshot to arrive, which has waited least.
    if let Some(header) = latest {
        receiver.time_trip(&header, Some(MAX_TRIP + receiver.real.delta()));
    }
}

impl Receiver<'_, '_> {
    /// Returns whether the snapshot is the newest so far.
    fn take(&mut self, snapshot: &Snapshot, bytes: usize) -> bool {
        let header = &snapshot.header;
        // After a long outage, sequence numbers may have advanced by half their range and look old.
        let lost_touch = self
            .stream
            .heard
            .is_some_and(|(at, _)| self.real.elapsed() > at + Duration::from_secs(2));
        let before = self
            .acks
            .window
            .filter(|window| !lost_touch || header.sequence.since(window.newest) > 0);
        let ahead = before.map_or(1, |window| header.sequence.since(window.newest));
        let mut window = before.unwrap_or(Window::new(header.sequence));
        if before.is_some() && !window.insert(header.sequence) {
            return false;
        }
        (self.acks.window, self.acks.unacknowledged) = (Some(window), true);
        let span = self
            .stream
            .uncertain_ticks(header.tick, header.interval, ahead == 1);
        self.count(snapshot, bytes, ahead);
        if ahead > 0 {
            self.keep_time(header, snapshot.records.is_empty());
        }

        for (id, record) in &snapshot.records {
            let Some((mut buffer, mut proxy)) = self
                .proxies
                .get(*id)
                .and_then(|actor| self.actors.get_mut(actor).ok())
            else {
                continue;
            };
            if let (Some(costs), Some(actor)) = (&mut self.costs, self.proxies.get(*id)) {
                costs.add_record(actor, record.bits);
            }
            if buffer.resume_at(header.tick) {
                proxy.on_update();
                proxy.on_unplaced();
            }
            if buffer.retract_by(record.tick) {
                proxy.on_update();
                proxy.on_displaced();
            }
            let Some(state) = buffer.decode(record, header.step) else {
                if record.tick.since(buffer.newest().tick) > 0 {
                    self.acks.miss(*id, header.sequence);
                }
                continue;
            };
            if buffer.insert(state, record.tick - span) {
                proxy.on_update();
            }
        }

        if let Some(count) = header.complete_with.filter(|_| ahead > 0) {
            self.acks.complete = Some((header.sequence, count, header.tick));
        }
        if let Some((.., tick)) = self
            .acks
            .complete
            .take_if(|&mut (sequence, count, _)| window.has_run(sequence, count))
        {
            self.stream.confirmed = Some(tick);
        }
        ahead > 0
    }

    fn count(&mut self, snapshot: &Snapshot, bytes: usize, ahead: i32) {
        // The tally fades with each tick, since a tick's many snapshots overtake each other and leave gaps for a moment.
        let is_new_tick = ahead > 0 && snapshot.header.tick != self.stream.newest;
        let fade = if is_new_tick { 0.99 } else { 1.0 };
        self.acks.tally = self.acks.tally * fade + Vec2::new(ahead.clamp(0, 100) as f32, 1.0);
        self.stats.loss = (1.0 - self.acks.tally.y / self.acks.tally.x).clamp(0.0, 1.0);
        self.stats.snapshots += 1;
        self.stats.records += snapshot.records.len() as u64;
        self.stats.bytes += bytes as u64;
    }

    /// Updates the clock estimate from the newest header. Its round trip counts only if it is under `most`.
    fn time_trip(&mut self, header: &Header, most: Option<Duration>) {
        let (now, server_time) = (self.real.elapsed(), self.clock.pace.steady());
        let estimate = &mut self.clock.estimate;
        let round_trip = header.echo.map(|echo| Stamp::at(now).since(echo));
        let usable = |&time: &Duration| most.is_some_and(|most| time < most);
        estimate.observe(now, server_time, round_trip.filter(usable));
        (self.stats.round_trip, self.stats.jitter) = (estimate.round_trip(), estimate.jitter());
        (self.clock.p90_down, self.clock.p90_up) = (estimate.p90_down(), estimate.p90_up());
    }

    /// Updates the `SnapshotStream`, the pace and the input acknowledgement from the newest header.
    fn keep_time(&mut self, header: &Header, empty: bool) {
        if STEPS.contains(&header.step) {
            self.clock.take_step(header.step, &mut self.fixed);
        } else if self.fixed.timestep().abs_diff(header.step) > Duration::from_micros(2) {
            self.problems.report("server step", || {
                format!(
                    "the server's fixed step is {:?}, and a client takes over only one in {STEPS:?}. Give both the same \
                     `Time<Fixed>`.",
                    header.step
                )
            });
        }
        let (now, step) = (self.real.elapsed(), self.fixed.timestep());
        let world = self.clock.seconds(header.tick, step) + header.overstep.as_secs_f64();
        self.clock.pace.note(header.pace, header.tick, world);
        self.stream.interval = header.interval.max(1);
        self.stream.tolerance = f32::from(header.tolerance) / 1000.0;
        self.stream.was_quiet = self.stream.heard.is_some_and(|(_, empty)| empty);
        (self.stream.heard, self.stream.newest) = (Some((now, empty)), header.tick);
        self.report.budget_used = f32::from(header.budget_used) / 100.0;
        if let Some(control) = header.control {
            (self.outgoing.number, self.outgoing.acknowledged) =
                (Some(control.number), control.newest);
            let before = self.report.late_count.replace(control.late).unwrap_or(0);
            self.report.late_inputs = self
                .report
                .late_inputs
                .saturating_add(control.late.wrapping_sub(before).into());
        }
    }
}

impl AckState {
    /// Requests the actor's full state. The request may be lost, so the snapshot is left
    /// unacknowledged too.
    fn miss(&mut self, id: ActorId, sequence: Sequence) {
        if self.missing.len() < MAX_MISSING && !self.missing.contains(&id) {
            self.missing.push(id);
        }
        self.window
            .iter_mut()
            .for_each(|window| window.remove(sequence));
    }
}

pub(crate) fn acknowledge(
    mut acks: ResMut<AckState>,
    mut messages: ResMut<ClientMessages>,
    (stats, channels): (Res<SnapshotStats>, Res<Channels>),
    (update_tick, real, outgoing): (Res<ServerUpdateTick>, Res<Time<Real>>, Res<InputQueue>),
    (correction, interpolate, receive): (
        Res<Correction>,
        Res<InterpolateSettings>,
        Res<ReceiveSettings>,
    ),
) {
    // Wait for the next input message, so that the acknowledgement shares its datagram.
    if outgoing.is_controlling() && !outgoing.is_due(real.elapsed()) {
        return;
    }
    let for_interpolating =
        (*correction == Correction::Interpolate).then_some(interpolate.tolerance);
    let tolerance = receive
        .tolerance
        .into_iter()
        .chain(for_interpolating)
        .reduce(f32::min);
    if let (true, Some(window)) = (std::mem::take(&mut acks.unacknowledged), acks.window) {
        let ack = Ack {
            window,
            update_tick: update_tick.get(),
            sent_at: Stamp::at(real.elapsed()),
            round_trip: stats.round_trip,
            jitter: stats.jitter,
            tolerance: tolerance.map(|metres| (metres * 1000.0) as u16),
            correction: *correction,
            missing: std::mem::take(&mut acks.missing),
        };
        messages.send(channels.upstream, ack.to_bytes());
    }
}
