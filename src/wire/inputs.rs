//! A client's unacknowledged inputs, each written as its difference from the one before.

use std::time::Duration;

use super::bits::{BitReader, BitWriter, Decoded, Malformed};
use super::extra_values::{ExtraValues, ValueChanges};
use super::snapshot::{MAX_BYTES, Sequence};
use super::{
    ack::{Ack, Window},
    id::ActorId,
    inquiry::{self, Inquiry},
    view,
};
use crate::core::time::clock::Tick;

/// The most actors that one client may control.
pub(crate) const MAX_CONTROLLED: usize = 8;
/// The most ticks of input in a message.
pub(crate) const MAX_TICKS: usize = 256;
/// The longest that an input may wait on the server for its tick.
pub(crate) const MAX_EARLY: Duration = Duration::from_millis(1067);
/// The longest that a client with an unchanged input goes without a message, and so holds back an
/// acknowledgement.
pub(crate) const MAX_QUIET: Duration = Duration::from_millis(60);
/// The most bytes that all of an actor's inputs for one tick may take, including each type's key and length bytes.
pub(crate) const MAX_INPUT_BYTES: usize = 110;
/// [`MAX_INPUT_BYTES`] plus room for a lag compensation `View`, and a lent actor's state.
const MAX_WITH_VIEW: usize = MAX_INPUT_BYTES + 4 + view::MAX_BYTES + super::loan::LOAN_BYTES;

/// A client's input message. It repeats unacknowledged inputs, so that a lost one needs no resend.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Inputs {
    /// The newest input's sequence number. Unlike the tick it never jumps, so it shows what is new.
    pub newest: Sequence,
    pub tick: Tick,
    /// Each actor's inputs on consecutive steps, up to the newest.
    pub actors: Vec<(ActorId, Vec<ExtraValues>)>,
}

impl Inputs {
    /// Leaves out the oldest inputs if they do not all fit in a datagram.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut most = MAX_TICKS;
        loop {
            let mut out = BitWriter::default();
            out.flag(true);
            out.bits(self.newest.0.into(), 16);
            out.bits(self.tick.get(), 32);
            out.number(self.actors.len() as u32, 1);
            for (id, ticks) in &self.actors {
                let ticks = &ticks[ticks.len().saturating_sub(most)..];
                id.write(&mut out);
                out.number(ticks.len() as u32, 3);
                ticks.iter().fold(&ExtraValues::default(), |before, next| {
                    if out.flag(next != before) {
                        next.write_changes(&mut out, before);
                    }
                    next
                });
            }
            if out.len() <= MAX_BYTES * 8 || most == 1 {
                return out.to_bytes();
            }
            most /= 2;
        }
    }

    fn read(input: &mut BitReader) -> Decoded<Self> {
        let (newest, tick) = (Sequence(input.bits(16)? as u16), Tick::new(input.bits(32)?));
        let mut actors = Vec::new();
        for _ in 0..input.number_to(1, MAX_CONTROLLED as u32)? {
            let (id, mut ticks, mut last) =
                (ActorId::read(input)?, Vec::new(), ExtraValues::default());
            for _ in 0..input.number_to(3, MAX_TICKS as u32)? {
                if let Some(changes) =
                    input.option(|input| ValueChanges::read(input, MAX_WITH_VIEW))?
                {
                    last = changes.applied_to(&last);
                }
                ticks.push(last.clone());
            }
            actors.push((id, ticks));
        }
        Ok(Self {
            newest,
            tick,
            actors,
        })
    }
}

/// A client's message. All kinds share a channel, and so a datagram. The first three bits tell them apart.
#[derive(Debug, PartialEq)]
pub(crate) enum Upstream {
    Ack(Ack),
    Inputs(Inputs),
    /// The slices of replicon's updates that have arrived.
    Receipt(Window),
    Inquiry(Box<Inquiry>),
}

impl Upstream {
    pub fn read(bytes: &[u8]) -> Decoded<Self> {
        if bytes.len() > MAX_BYTES {
            return Err(Malformed);
        }
        if let Some((&inquiry::KIND, rest)) = bytes.split_first() {
            return Ok(Self::Inquiry(Inquiry::read(rest)?.into()));
        }
        let mut input = BitReader::new(bytes);
        let message = match input.flag()? {
            true => Self::Inputs(Inputs::read(&mut input)?),
            false if !input.flag()? => Self::Ack(Ack::read(&mut input)?),
            false if !input.flag()? => Self::Receipt(Window::read(&mut input)?),
            false => return Err(Malformed),
        };
        input.finish().map(|()| message)
    }
}
