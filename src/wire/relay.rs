//! Other players' inputs, passed on as they reach the server.

use super::bits::{BitReader, BitWriter, Decoded, Malformed};
use super::extra_values::{ExtraValues, ValueChanges};
use super::{id::ActorId, inputs::MAX_INPUT_BYTES, snapshot::MAX_BYTES};
use crate::core::time::clock::Tick;

/// The most inputs in one message. Even the largest then fit in a datagram.
pub(crate) const MAX_RELAYED: usize = 8;

/// One actor's input, which applies from `tick` on.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct RelayedInput {
    pub actor: ActorId,
    pub tick: Tick,
    pub values: ExtraValues,
}

/// Whether a message on the snapshot channel holds relayed inputs. They share the channel, and so a datagram.
pub(crate) fn is_relay(bytes: &[u8]) -> bool {
    BitReader::new(bytes).flag() == Ok(true)
}

/// Writes the first [`MAX_RELAYED`] inputs.
pub(crate) fn write(inputs: &[&RelayedInput]) -> Vec<u8> {
    let inputs = &inputs[..inputs.len().min(MAX_RELAYED)];
    let first = inputs
        .iter()
        .map(|input| input.tick)
        .reduce(Tick::earlier)
        .unwrap_or_default();
    let mut out = BitWriter::default();
    out.flag(true);
    out.bits(first.get(), 32);
    out.number(inputs.len() as u32, 1);
    let mut before = &ExtraValues::default();
    for input in inputs {
        input.actor.write(&mut out);
        out.number(input.tick.since(first) as u32, 1);
        input.values.write_changes(&mut out, before);
        before = &input.values;
    }
    out.to_bytes()
}

pub(crate) fn read(bytes: &[u8]) -> Decoded<Vec<RelayedInput>> {
    let mut input = BitReader::new(bytes);
    if bytes.len() > MAX_BYTES || !input.flag()? {
        return Err(Malformed);
    }
    let (first, mut values) = (Tick::new(input.bits(32)?), ExtraValues::default());
    let mut inputs = Vec::new();
    for _ in 0..input.number_to(1, MAX_RELAYED as u32)? {
        let (actor, tick) = (ActorId::read(&mut input)?, first + input.number(1)? as i32);
        values = ValueChanges::read(&mut input, MAX_INPUT_BYTES)?.applied_to(&values);
        inputs.push(RelayedInput {
            actor,
            tick,
            values: values.clone(),
        });
    }
    input.finish().map(|()| inputs)
}
