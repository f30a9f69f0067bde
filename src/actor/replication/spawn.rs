//! The component with which replicon sends an actor's id and first state.

use std::{sync::Arc, time::Duration};

use bevy::prelude::*;
use bevy_replicon::{
    bytes::{Buf, Bytes},
    shared::replication::registry::ctx::{SerializeCtx, WriteCtx},
};

use crate::core::time::clock::Tick;
use crate::wire::bits::{BitReader, BitWriter, Decoded};
use crate::wire::record::{self, Record};
use crate::wire::{id::ActorId, state::Packed};

/// An actor's id and latest packed state, which replicon sends once, with the spawn.
///
/// It is the only component that the crate replicates for every actor, because replicon visits each
/// replicated component for each client on each of its ticks.
#[derive(Component, Reflect, Debug, Clone)]
#[type_path = "bevy_replicon_actors::actor::spawn"]
#[reflect(opaque)]
// A clone of the entity is another actor, and gets an id of its own.
#[component(clone_behavior = Ignore)]
pub(crate) struct Spawn {
    pub id: ActorId,
    pub state: Arc<Packed>,
}

/// The actors that replicon has just sent to at least one client.
#[derive(Debug, Default)]
pub(crate) struct Appeared(pub Vec<ActorId>);

pub(crate) fn write_spawn(
    context: &mut SerializeCtx,
    spawn: &Spawn,
    message: &mut Vec<u8>,
) -> Result<()> {
    let Appeared(appeared) = context.storage.global.get_or_default();
    appeared.push(spawn.id);
    let mut out = BitWriter::default();
    spawn.id.write(&mut out);
    let tick = spawn.state.tick;
    out.bits(tick.get(), 32);
    record::write(&mut out, &spawn.state, None, tick, Duration::ZERO);
    message.extend(out.to_bytes());
    Ok(())
}

pub(crate) fn read_spawn(_: &mut WriteCtx, message: &mut Bytes) -> Result<Spawn> {
    let (spawn, used) = Spawn::read(message)?;
    message.advance(used);
    Ok(spawn)
}

impl Spawn {
    /// Decodes a spawn, and returns it with the number of bytes read.
    pub fn read(bytes: &[u8]) -> Decoded<(Self, usize)> {
        let mut input = BitReader::new(bytes);
        let id = ActorId::read(&mut input)?;
        let tick = Tick::new(input.bits(32)?);
        let state = Arc::new(Record::read(&mut input, tick)?.resolve(None, Duration::ZERO));
        Ok((Self { id, state }, input.bytes_read()))
    }
}
