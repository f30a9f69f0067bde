//! One authorized client, as the server sees it.

use std::time::Duration;

use bevy::prelude::*;
use bevy_replicon::prelude::*;

use super::{ack_tracker::AckTracker, bodies::BodyQueue, budget::Meter, congestion::Congestion};
use super::{input_buffer::ClientInputs, update_stream::UpdateStream};
use crate::actor::{origin::WorldOrigin, replication::protocol::UpstreamBytes};
use crate::authority::rewind::view::Overrides;
use crate::core::time::world_time::WorldTime;
use crate::core::{correction::Correction, problems::ActorProblems, time::clock::ActorClock};
use crate::server::diagnose::findings::Case;
use crate::server::interest::presence::{Presence, Presences};
use crate::server::interest::{delayed_messages::DelayedMessages, pooled_filters::Skipped};
use crate::server::send::redaction::{Redactor, Secrets};
use crate::server::send::{packing::SnapshotSize, registry::ActorRegistry};
use crate::server::{interest::range::Interest, send::buffers::SendBuffers};
use crate::wire::{ack::Ack, id::ActorId, inputs::Upstream, snapshot::Sequence, stamp::Stamp};

/// An honest client sends four messages a frame at most. Any beyond this are dropped.
const MAX_MESSAGES_PER_FRAME: u8 = 128;

/// After this long with no acknowledgement, sequence numbers and stamps may have wrapped.
const MAX_SILENCE: Duration = Duration::from_secs(4);

/// The server's replication state for one client, on that client's entity.
#[derive(Component, Debug, Default)]
#[require(Skipped, UpdateStream, Overrides)]
pub(crate) struct Connection {
    pub acks: AckTracker,
    pub bodies: BodyQueue,
    pub case: Case,
    pub interest: Interest,
    pub presences: Presences,
    pub meter: Meter,
    pub congestion: Congestion,
    pub control: ClientInputs,
    pub buffers: SendBuffers,
    pub joined: Duration,
    pub last_snapshot: Option<Duration>,
    /// Whether the last snapshot held any records.
    pub last_had_records: bool,
    pub delayed: DelayedMessages,
    /// The most bytes in one snapshot.
    pub snapshot_size: SnapshotSize,
    /// The client's latest timestamp, and when it arrived. Snapshots echo it to time the round
    /// trip.
    pub stamp: Option<(Stamp, Duration)>,
    /// The round trip that the client reports, once it has measured one.
    pub round_trip: Option<Duration>,
    pub jitter: Duration,
    /// The share of snapshots lost, as acknowledgements show it.
    pub loss: f32,
    /// The tolerance that the client asked for, in metres.
    pub tolerance: Option<f32>,
    /// The client's default correction, once the client has reported it.
    pub correction: Option<Correction>,
    /// How many datagrams may be sent between send ticks.
    pub urgent_credit: f32,
    /// The newest snapshot that the client has acknowledged.
    acknowledged: Option<Sequence>,
    messages_this_frame: u8,
}

impl Connection {
    pub fn new(number: u32, now: Duration) -> Self {
        let mut connection = Self {
            joined: now,
            ..default()
        };
        connection.control.number = number;
        connection
    }

    /// Stores an actor's presence, on replicon's tick. Returns whether the actor was just spawned or became `Whole`.
    pub fn set_presence(&mut self, id: ActorId, presence: Presence) -> bool {
        if presence != Presence::Whole {
            self.revoke(id, presence == Presence::Withheld);
        }
        let is_gained = self.presences.set(id, presence);
        match presence {
            Presence::Withheld if is_gained => self.buffers.withheld.push(id),
            Presence::Whole if is_gained => self.buffers.withheld.retain(|&other| other != id),
            _ => {}
        }
        is_gained
    }

    /// Stops sending an actor. If its entity `stays` on the client, a `Notice::Withheld` is queued for it.
    pub fn revoke(&mut self, id: ActorId, stays: bool) {
        if self.presences.revoke(id) {
            debug!(
                "no longer sending {id:?} to client {}; its entity stays: {stays}",
                self.control.number
            );
            self.acks.forget(id);
            self.buffers.withheld.extend(stays.then_some(id));
        }
    }

    pub fn redactor<'a>(
        &'a self,
        registry: &'a ActorRegistry,
        secrets: &'a Secrets,
        step: Duration,
    ) -> Redactor<'a> {
        Redactor {
            registry,
            secrets,
            presences: &self.presences,
            control: &self.control,
            step,
        }
    }

    pub fn acknowledge(&mut self, ack: &Ack, now: Duration) {
        // Ignore an acknowledgement of a snapshot that has not been sent.
        if self.acks.next.since(ack.window.newest) <= 0 {
            return;
        }
        let (arrived, lost) = self.acks.acknowledge(ack);
        self.congestion.count(arrived, lost);
        // An acknowledgement that was overtaken, or duplicated, would spoil the client's round trip.
        let order = self
            .acknowledged
            .map_or(1, |newest| ack.window.newest.since(newest));
        let is_repeat = || {
            self.stamp
                .is_some_and(|(stamp, _)| ack.sent_at.since(stamp).is_zero())
        };
        let is_recent = self.stamp.is_some_and(|(_, at)| now < at + MAX_SILENCE);
        if is_recent && (order < 0 || order == 0 && is_repeat()) {
            return;
        }
        (self.acknowledged, self.correction) = (Some(ack.window.newest), Some(ack.correction));
        self.loss = ack
            .window
            .loss(i32::from(self.acks.sent) + 1 - self.acks.next.since(ack.window.newest));
        self.stamp = Some((ack.sent_at, now));
        self.tolerance = ack
            .tolerance
            .map(|millimetres| f32::from(millimetres) / 1000.0);
        if !ack.round_trip.is_zero() {
            (self.round_trip, self.jitter) = (Some(ack.round_trip), ack.jitter);
        }
    }
}

pub(crate) fn add_connection(
    add: On<Add, AuthorizedClient>,
    mut commands: Commands,
    mut count: Local<u32>,
    time: Res<Time<Real>>,
    origin: Res<WorldOrigin>,
) {
    *count = count.checked_add(1).unwrap_or(1);
    let mut connection = Connection::new(*count, time.elapsed());
    connection.interest.viewers.push(origin.0);
    commands.entity(add.entity).try_insert(connection);
}

/// Reads each client's inputs, acknowledgements, receipts and inquiries.
pub(crate) fn receive(
    clock: Res<ActorClock>,
    mut messages: ResMut<Messages<FromClient<UpstreamBytes>>>,
    mut connections: Query<(&mut Connection, &mut UpdateStream), With<AuthorizedClient>>,
    (time, fixed, world_time): (Res<Time<Real>>, Res<Time<Fixed>>, Res<WorldTime>),
    problems: Res<ActorProblems>,
) {
    connections
        .iter_mut()
        .for_each(|(mut connection, _)| connection.messages_this_frame = 0);
    // Drained, since Bevy keeps messages until a fixed step, and a pause has none.
    for FromClient { client_id, message } in messages.drain() {
        let Some((mut connection, mut stream)) = client_id
            .entity()
            .and_then(|client| connections.get_mut(client).ok())
        else {
            continue;
        };
        if connection.messages_this_frame == MAX_MESSAGES_PER_FRAME {
            continue;
        }
        connection.messages_this_frame += 1;
        match Upstream::read(&message.0) {
            Ok(Upstream::Inputs(inputs)) => connection.control.receive(
                inputs,
                clock.tick(),
                world_time.hurried(fixed.timestep()),
            ),
            Ok(Upstream::Ack(ack)) => connection.acknowledge(&ack, time.elapsed()),
            Ok(Upstream::Receipt(receipt)) => {
                // Until the round trip is known, any receipt may be too soon to answer a repeat.
                let round_trip = connection.round_trip.unwrap_or(Duration::MAX);
                let (arrived, lost) =
                    stream.confirm(&receipt, time.elapsed(), round_trip, connection.jitter * 2);
                connection.congestion.count(arrived, lost);
            }
            Ok(Upstream::Inquiry(inquiry)) => connection.case.receive(inquiry, time.elapsed()),
            Err(_) => report_malformed(&problems, client_id),
        }
    }
}

pub(crate) fn report_malformed(problems: &ActorProblems, client: impl std::fmt::Display) {
    problems.report("malformed message", || {
        format!("client {client} sent a malformed message, which was dropped. If it keeps on, disconnect it.")
    });
}
