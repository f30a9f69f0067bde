//! Game messages that are delayed by one tick, so that an actor that they refer to is spawned first.

use bevy_replicon::{bytes::Bytes, postcard_utils, prelude::RepliconTick};
use fixedbitset::FixedBitSet;

/// One client's waiting messages.
///
/// Replicon starts a message with the tick of the last update that it sent to the client, who reads
/// the message only after that update. A message that waits is given a later tick.
#[derive(Debug, Default)]
pub(crate) struct DelayedMessages {
    /// The tick of the last update sent to the client.
    pub update: RepliconTick,
    /// Each message's channel, and its bytes after the tick.
    waiting: Vec<(usize, Bytes)>,
    /// The channels of replicon's independent messages, which have no tick and never wait.
    independent: FixedBitSet,
}

impl DelayedMessages {
    /// A message without its tick, or `None` if its channel is independent.
    pub fn body(&mut self, channel: usize, message: &Bytes) -> Option<Bytes> {
        let mut body = message.clone();
        if postcard_utils::from_buf(&mut body).ok() != Some(self.update) {
            self.independent.grow_and_insert(channel);
        }
        (!self.independent.contains(channel)).then_some(body)
    }

    /// Whether a new message on this channel must wait, to keep its order.
    pub fn blocks(&self, channel: usize) -> bool {
        self.waiting.iter().any(|&(held, _)| held == channel)
    }

    pub fn hold(&mut self, channel: usize, body: Bytes) {
        self.waiting.push((channel, body));
    }

    /// Drains the waiting messages, each stamped with the tick of the latest update.
    pub fn release(&mut self) -> impl Iterator<Item = (usize, Vec<u8>)> {
        let update = self.update;
        self.waiting.drain(..).filter_map(move |(channel, body)| {
            let mut message = Vec::new();
            postcard_utils::to_extend_mut(&update, &mut message).ok()?;
            message.extend(body);
            Some((channel, message))
        })
    }
}
