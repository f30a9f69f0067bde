//! A snapshot: one datagram with a header and the records of some actors.

use std::{ops::Range, time::Duration};

use super::bits::{self, BitReader, BitWriter, Decoded, Malformed};
use super::pace::{MAX_PACE_BYTES, Pace};
use super::{id::ActorId, record::Record, stamp::Stamp};
use crate::core::time::clock::Tick;

/// Keeps a snapshot inside one datagram, with room for a [`Pace`] and the transport's headers.
pub(crate) const MAX_BYTES: usize = 1140;
/// The most bytes that a header takes, with its count of records and without a [`Pace`].
pub(crate) const MAX_HEADER_BYTES: usize = 39;
/// How many earlier snapshots an acknowledgement covers, and so a header can ask about.
pub(crate) const WINDOW: u16 = 128;
/// The longest time between snapshots, even with nothing to send.
pub(crate) const HEARTBEAT: Duration = Duration::from_millis(300);

/// The exponential Golomb order for the gaps between actor ids.
const GAP_ORDER: u32 = 2;

/// The sequence number of a snapshot or an input. It wraps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Sequence(pub u16);

impl Sequence {
    pub fn since(self, earlier: Self) -> i32 {
        (self.0.wrapping_sub(earlier.0) as i16).into()
    }

    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Header {
    pub sequence: Sequence,
    pub tick: Tick,
    /// The server's fixed step, in whole microseconds.
    pub step: Duration,
    /// How much time had passed on the server since the tick.
    pub overstep: Duration,
    /// Ticks from one send tick to the next.
    pub interval: u8,
    /// The client's latest stamp, plus the time that the server has held it.
    pub echo: Option<Stamp>,
    /// How far a body may stray from its extrapolated path without an update, in millimetres.
    pub tolerance: u16,
    /// Set if no due record was left out: how many snapshots before this one the client must also
    /// have, before it may assume that an actor with no record is on its extrapolated path.
    pub complete_with: Option<u16>,
    /// Present if the client controls an actor.
    pub control: Option<ControlStatus>,
    /// The share of the client's budget that the last second used, in hundredths.
    pub budget_used: u8,
    /// Set while the world's time does not run at full speed, for a while afterwards, and when a change is scheduled.
    pub pace: Option<Pace>,
}

/// The server's feedback on a client's inputs.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct ControlStatus {
    /// The client's number, as in a record's `Meta::controller`.
    pub number: u32,
    /// The newest input that the server has received from the client.
    pub newest: Option<Sequence>,
    /// Counts the client's late inputs, and wraps.
    pub late: u8,
}

impl Header {
    fn write(&self, out: &mut BitWriter) {
        out.bits(self.sequence.0.into(), 16);
        out.bits(self.tick.get(), 32);
        out.number(self.step.as_micros() as u32, 15);
        out.number(Stamp::units(self.overstep).min(u16::MAX.into()), 4);
        out.number(self.interval.into(), 2);
        out.flag(self.echo.is_some());
        self.echo.inspect(|echo| out.bits(echo.0.into(), 16));
        out.number(self.tolerance.into(), 6);
        out.number(self.budget_used.min(100).into(), 2);
        if let (true, Some(control)) = (out.flag(self.control.is_some()), self.control) {
            out.number(control.number, 2);
            out.flag(control.newest.is_some());
            control.newest.inspect(|input| out.bits(input.0.into(), 16));
            out.bits(control.late.into(), 8);
        }
        out.flag(self.complete_with.is_some());
        self.complete_with
            .inspect(|&count| out.number(count.into(), 2));
        out.flag(self.pace.is_some());
        self.pace.inspect(|pace| pace.write(out));
    }

    fn read(input: &mut BitReader) -> Decoded<Self> {
        let short =
            |input: &mut BitReader, order| Ok(input.number_to(order, u16::MAX.into())? as u16);
        Ok(Self {
            sequence: Sequence(input.bits(16)? as u16),
            tick: Tick::new(input.bits(32)?),
            step: Duration::from_micros(input.number(15)?.into()),
            overstep: Stamp::UNIT * short(input, 4)?.into(),
            interval: input.number_to(2, u8::MAX.into())? as u8,
            echo: input.option(|input| Ok(Stamp(input.bits(16)? as u16)))?,
            tolerance: short(input, 6)?,
            budget_used: input.number_to(2, 100)? as u8,
            control: input.option(|input| {
                Ok(ControlStatus {
                    number: input.number(2)?,
                    newest: input.option(|input| Ok(Sequence(input.bits(16)? as u16)))?,
                    late: input.bits(8)? as u8,
                })
            })?,
            complete_with: input.option(|input| short(input, 2))?,
            pace: input.option(Pace::read)?,
        })
    }
}

/// The bits that an actor's id takes after a lower id, or first in a snapshot.
pub(crate) fn id_len(previous: Option<ActorId>, id: ActorId) -> usize {
    bits::number_len(
        gap(previous.filter(|&previous| previous < id), id),
        GAP_ORDER,
    )
}

fn gap(previous: Option<ActorId>, id: ActorId) -> u32 {
    id.0 - previous.map_or(0, |previous| previous.0 + 1)
}

/// Writes a snapshot from records already encoded in `pool`. Their ids must be ascending.
pub(crate) fn write(
    out: &mut BitWriter,
    header: &Header,
    pool: &BitWriter,
    records: impl ExactSizeIterator<Item = (ActorId, Range<usize>)>,
) {
    // The first bit is set in messages of relayed inputs, which share the channel.
    out.flag(false);
    header.write(out);
    out.number(records.len() as u32, 2);
    let mut previous = None;
    for (id, bits) in records {
        out.number(gap(previous.replace(id), id), GAP_ORDER);
        out.copy(pool, bits);
    }
}

#[derive(Debug)]
pub(crate) struct Snapshot {
    pub header: Header,
    pub records: Vec<(ActorId, Record)>,
}

impl Snapshot {
    pub fn read(bytes: &[u8]) -> Decoded<Self> {
        if bytes.len() > MAX_BYTES + MAX_PACE_BYTES {
            return Err(Malformed);
        }
        let mut input = BitReader::new(bytes);
        if input.flag()? {
            return Err(Malformed);
        }
        let header = Header::read(&mut input)?;
        let (mut records, mut next) = (Vec::new(), 0);
        for _ in 0..input.number(2)? {
            let id = next + input.number_to(GAP_ORDER, ActorId::LIMIT)?;
            if id >= ActorId::LIMIT {
                return Err(Malformed);
            }
            records.push((ActorId(id), Record::read(&mut input, header.tick)?));
            next = id + 1;
        }
        input.finish()?;
        Ok(Self { header, records })
    }
}
