//! Registers the crate's channels and components with replicon, and estimates transport overhead.

use bevy::prelude::*;
use bevy_replicon::{bytes::Bytes, prelude::*, shared::backend::channels::ServerChannel};
use serde::{Deserialize, Serialize};

use super::spawn::{read_spawn, write_spawn};
use crate::actor::{level::LevelQuery, presence::Lasting, ties::joints::Joints};
use crate::core::time::clock::Tick;
use crate::wire;

pub(crate) fn plugin(app: &mut App) {
    app.world_mut()
        .resource_mut::<ProtocolHasher>()
        .add_custom(("bevy_replicon_actors wire", wire::VERSION));
    put_next_to_backend(app, NextToBackend);
    let known = app.world().resource::<RepliconChannels>();
    let channels = Channels {
        snapshots: known.server_channels().len(),
        upstream: known.client_channels().len(),
        overrides: known.client_channels().len() + 1,
        notices: known.server_channels().len() + 1,
        slices: known.server_channels().len() + 2,
    };
    app.insert_resource(channels)
        .add_server_message_with::<SnapshotBytes>(Channel::Unreliable, never_sent, |_, bytes| {
            Ok(SnapshotBytes(bytes.split_off(0)))
        })
        .make_message_independent::<SnapshotBytes>()
        .add_client_message_with::<UpstreamBytes>(Channel::Unreliable, never_sent, |_, bytes| {
            Ok(UpstreamBytes(bytes.split_off(0)))
        })
        .add_client_message_with::<OverrideBytes>(Channel::Ordered, never_sent, |_, bytes| {
            Ok(OverrideBytes(bytes.split_off(0)))
        })
        .replicate_with((RuleFns::new(write_spawn, read_spawn), ReplicationMode::Once))
        .replicate::<Joints>()
        .replicate_once::<Lasting>()
        .add_server_message::<Notice>(Channel::Ordered)
        .add_server_message_with::<SliceBytes>(Channel::Unreliable, never_sent, |_, _| {
            Ok(SliceBytes)
        })
        .make_message_independent::<SliceBytes>()
        .add_client_message::<LevelQuery>(Channel::Ordered);
}

/// Runs a set between replicon and its backend, in both directions.
pub(crate) fn put_next_to_backend(_app: &mut App, _set: impl SystemSet + Copy) {
    #[cfg(feature = "client")]
    _app.configure_sets(
        PreUpdate,
        _set.after(ClientSystems::ReceivePackets)
            .before(ClientSystems::Receive),
    )
    .configure_sets(
        PostUpdate,
        _set.after(ClientSystems::Send)
            .before(ClientSystems::SendPackets),
    );
    #[cfg(feature = "server")]
    _app.configure_sets(
        PreUpdate,
        _set.after(ServerSystems::ReceivePackets)
            .before(ServerSystems::Receive),
    )
    .configure_sets(
        PostUpdate,
        _set.after(ServerSystems::Send)
            .before(ServerSystems::SendPackets),
    );
}

/// Runs between replicon and its backend, where the messages received or about to be sent can be counted.
#[derive(SystemSet, Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct NextToBackend;

/// The bytes that a transport adds to each datagram.
pub(crate) const DATAGRAM_OVERHEAD: usize = 54;
/// The bytes that a transport adds to each message in a datagram.
pub(crate) const MESSAGE_OVERHEAD: usize = 1;
/// The bytes of the transport's own acknowledgement: one more datagram, on each frame that sends.
pub(crate) const FRAME_OVERHEAD: usize = 54;
/// The most bytes that a transport takes for one peer on a frame. Renet drops unreliable messages beyond this.
pub(crate) const FRAME: usize = 60_000;
/// The payload bytes that one datagram holds.
pub(crate) const DATAGRAM: usize = 1200;

/// The bytes that one channel's messages of one frame take, headers included.
pub(crate) fn on_the_wire(sizes: impl Iterator<Item = usize>) -> usize {
    let payload: usize = sizes.map(|bytes| bytes + MESSAGE_OVERHEAD).sum();
    payload + payload.div_ceil(DATAGRAM) * DATAGRAM_OVERHEAD
}

/// The bytes of a frame whose channels take this many each, with the transport's acknowledgement.
pub(crate) fn in_a_frame(channels: impl Iterator<Item = usize>) -> usize {
    let bytes: usize = channels.sum();
    bytes + FRAME_OVERHEAD * usize::from(bytes > 0)
}

/// Channel indices. Our messages are written straight to them, and read back through replicon.
#[derive(Resource, Debug, Clone, Copy)]
pub(crate) struct Channels {
    pub snapshots: usize,
    pub upstream: usize,
    pub overrides: usize,
    pub notices: usize,
    pub slices: usize,
}

impl Channels {
    /// Whether a server channel carries messages or events, and not replication or snapshots.
    pub fn is_games(self, channel: usize) -> bool {
        let replication = [ServerChannel::Updates, ServerChannel::Mutations].map(usize::from);
        let own = [self.snapshots, self.notices, self.slices];
        !replication.contains(&channel) && !own.contains(&channel)
    }
}

#[derive(Message)]
pub(crate) struct SnapshotBytes(pub Bytes);

/// Only reserves the channel of slices, which a client empties before replicon reads it.
#[derive(Message)]
struct SliceBytes;

/// A client's ack or inputs, still encoded.
#[derive(Message)]
pub(crate) struct UpstreamBytes(pub Bytes);

/// A client's changes to its per-actor correction overrides, still encoded.
#[derive(Message)]
pub(crate) struct OverrideBytes(pub Bytes);

/// A reliable message from the server about an actor for which the client will get no record.
#[derive(Message, Serialize, Deserialize)]
pub(crate) enum Notice {
    /// The client gets no updates of the actor with this id from this tick on, though it may keep the entity.
    Withheld(u32, Tick),
    /// The level actors with these signatures were despawned.
    Despawned(Vec<u64>),
    /// The level actors with these signatures are disabled on the server, so replicon does not match them.
    Pooled(Vec<u64>),
    /// This server entity was despawned while disabled, which replicon does not replicate.
    DespawnedInPool(Entity),
}

impl Notice {
    pub fn to(self, client: Entity) -> ToClients<Self> {
        ToClients {
            targets: SendTargets::Single(ClientId::Client(client)),
            message: self,
        }
    }
}

fn never_sent<C, M>(_: &mut C, _: &M, _: &mut Vec<u8>) -> Result<()> {
    Err("actor messages are written straight to their channel".into())
}
