//! Joins the server's slices into replicon's updates again, and tells the server which slices have arrived.

use std::{collections::VecDeque, time::Duration};

use bevy::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};

use crate::actor::replication::protocol::Channels;
use crate::client::life::bodies::ReceivedBodies;
use crate::core::problems::ActorProblems;
use crate::wire::bits::{Decoded, Malformed};
use crate::wire::snapshot::{MAX_BYTES, Sequence, WINDOW};
use crate::wire::{ack::Window, bodies, slice};

/// How many of the client's datagrams carry a receipt after a slice, in case the first are lost.
const COPIES: u8 = 3;
/// How long a receipt waits for another message, with which it can share a datagram.
const PATIENCE: Duration = Duration::from_millis(45);

/// The slices that have arrived, until they make whole updates.
#[derive(Resource, Debug)]
pub(crate) struct Slices {
    received: Window,
    /// The first slice that is missing.
    next: Sequence,
    /// The slices from `next` on.
    early: VecDeque<Option<Vec<u8>>>,
    /// The stream up to `next`, from the start of its unfinished update.
    joined: Vec<u8>,
    copies_left: u8,
    /// When the oldest slice arrived for which no receipt has left.
    owed_since: Option<Duration>,
}

impl Default for Slices {
    fn default() -> Self {
        Self {
            received: Window::full(Sequence(u16::MAX)),
            next: default(),
            early: default(),
            joined: default(),
            copies_left: 0,
            owed_since: None,
        }
    }
}

impl Slices {
    /// Takes a slice, and returns the updates that it completes.
    pub fn receive(&mut self, slice: &[u8], now: Duration) -> Decoded<Vec<Bytes>> {
        let (sequence, bytes) = slice::read(slice)?;
        let ahead = sequence.since(self.next);
        if ahead >= WINDOW.into() || slice.len() > MAX_BYTES {
            return Err(Malformed);
        }
        // A repeat shows that the last receipts were lost.
        (self.copies_left, self.owed_since) = (COPIES, self.owed_since.or(Some(now)));
        let Ok(ahead) = usize::try_from(ahead) else {
            return Ok(Vec::new());
        };
        self.received.insert(sequence);
        self.early.resize(self.early.len().max(ahead + 1), None);
        self.early[ahead].get_or_insert_with(|| bytes.to_vec());
        while let Some(bytes) = self.early.pop_front_if(|slot| slot.is_some()).flatten() {
            self.joined.extend(bytes);
            self.next = self.next.next();
        }

        let (mut updates, mut rest) = (Vec::new(), &self.joined[..]);
        let outcome = loop {
            match slice::read_update(rest) {
                Ok(Some((update, later))) => {
                    updates.push(Bytes::copy_from_slice(update));
                    rest = later;
                }
                Ok(None) => break Ok(updates),
                Err(error) => {
                    rest = &[];
                    break Err(error);
                }
            }
        };
        if rest.len() < self.joined.len() {
            self.joined = rest.to_vec();
        }
        outcome
    }

    /// The receipt to send on this frame, if any. `has_company` tells that a datagram leaves anyway.
    pub fn receipt(&mut self, now: Duration, has_company: bool) -> Option<Window> {
        let is_overdue = self.owed_since.is_some_and(|since| now >= since + PATIENCE);
        if !has_company && !is_overdue {
            return None;
        }
        (self.copies_left, self.owed_since) = (self.copies_left.checked_sub(1)?, None);
        Some(self.received)
    }
}

/// Hands replicon each update that is now whole, as if its own channel had brought it, and keeps the
/// bodies that came with it.
pub(crate) fn join(
    (mut slices, mut received): (ResMut<Slices>, ResMut<ReceivedBodies>),
    mut messages: ResMut<ClientMessages>,
    (channels, problems, time): (Res<Channels>, Res<ActorProblems>, Res<Time<Real>>),
) {
    let mut is_sound = true;
    for slice in Vec::from_iter(messages.drain_received(channels.slices)) {
        let entries = slices.receive(&slice, time.elapsed());
        is_sound &= entries.is_ok();
        for entry in entries.into_iter().flatten() {
            let Ok((bodies, update)) = bodies::read(&entry) else {
                is_sound = false;
                continue;
            };
            is_sound &= received.receive(bodies).is_ok();
            if !update.is_empty() {
                messages.insert_received(ServerChannel::Updates, entry.slice_ref(update));
            }
        }
    }
    if !is_sound {
        problems.report("malformed slice", || {
            "the server sent a malformed update, which was dropped. Use a transport that checks its packets.".into()
        });
    }
}

pub(crate) fn send_receipt(
    mut slices: ResMut<Slices>,
    mut messages: ResMut<ClientMessages>,
    (channels, time): (Res<Channels>, Res<Time<Real>>),
) {
    let has_company = (messages.iter_sent()).any(|(channel, _)| channel == channels.upstream);
    if let Some(receipt) = slices.receipt(time.elapsed(), has_company) {
        messages.send(channels.upstream, slice::write_receipt(&receipt));
    }
}
