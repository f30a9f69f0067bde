//! The message that tells a client which body each of some actors has.
//!
//! A body is described in a few pieces. The client keeps each in a numbered slot, so a piece is sent once however many
//! actors share it. The numbers are chosen for each client, and so reveal nothing of the actors that it lacks.

use super::bits::{BitReader, BitWriter, Decoded, Malformed, number_len};
use super::id::ActorId;
use crate::core::time::clock::Tick;

/// The pieces of a description: the shape, the properties, and the child colliders that are switched off.
pub(crate) const PIECES: usize = 3;
/// The most bytes in one piece.
pub(crate) const MAX_PIECE: usize = 16 << 10;
/// How many pieces of each kind a client keeps.
pub(crate) const SLOTS: usize = 4096;
/// The first byte of an entry in the update stream that holds this message. No update of replicon's starts with it.
const MARK: u8 = 0;

/// One actor's body.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Entry {
    pub pieces: [Option<Slot>; PIECES],
    /// Whether the body differs from the one that the actor was spawned with.
    pub is_edited: bool,
    /// Whether the server has a `SmoothedMesh` for the actor, but sends none of the game's components to say what it is.
    pub is_anonymous: bool,
    /// The first tick that the server simulated with this body. `None` if the client has had no earlier one.
    pub since: Option<Tick>,
}

/// Names a piece that the client has, or gives it one to keep.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Slot {
    pub index: u16,
    pub bytes: Option<Vec<u8>>,
}

impl Entry {
    /// The same entry, for a client that has its pieces.
    fn repeated(&self) -> Self {
        let named = |slot: &Slot| Slot {
            index: slot.index,
            bytes: None,
        };
        Self {
            pieces: self.pieces.each_ref().map(|slot| slot.as_ref().map(named)),
            ..*self
        }
    }

    fn write(&self, out: &mut BitWriter) {
        for slot in &self.pieces {
            out.flag(slot.is_some());
            if let Some(Slot { index, bytes }) = slot {
                out.number((*index).into(), 2);
                out.flag(bytes.is_some());
                bytes.iter().for_each(|bytes| out.blob(bytes));
            }
        }
        out.flag(self.is_edited);
        out.flag(self.is_anonymous);
        out.flag(self.since.is_some());
        self.since.inspect(|tick| out.bits(tick.get(), 32));
    }

    fn read(input: &mut BitReader) -> Decoded<Self> {
        let mut slot = || {
            input.option(|input| {
                Ok(Slot {
                    index: input.number_to(2, SLOTS as u32 - 1)? as u16,
                    bytes: input.option(|input| input.blob(MAX_PIECE))?,
                })
            })
        };
        Ok(Self {
            pieces: [slot()?, slot()?, slot()?],
            is_edited: input.flag()?,
            is_anonymous: input.flag()?,
            since: input.option(|input| input.bits(32).map(Tick::new))?,
        })
    }
}

/// The start of an entry in the update stream, for actors in order of id. Replicon's update of the same tick follows it,
/// so that the client gets an actor and its body together.
pub(crate) fn write(entries: &[(ActorId, Entry)]) -> Vec<u8> {
    let mut out = BitWriter::default();
    out.bits(MARK.into(), 8);
    out.number(entries.len() as u32, 0);
    let nexts = [0]
        .into_iter()
        .chain(entries.iter().map(|(id, _)| id.0 + 1));
    let gaps = Vec::from_iter(entries.iter().zip(nexts).map(|((id, _), next)| id.0 - next));
    let length = |&order: &u32| {
        gaps.iter()
            .map(|&gap| number_len(gap, order))
            .sum::<usize>()
    };
    let order = (0..16).min_by_key(length).unwrap_or(0);
    out.bits(order, 4);
    gaps.iter().for_each(|&gap| out.number(gap, order));
    let mut rest = entries;
    while let [(_, entry), others @ ..] = rest {
        let repeated = entry.repeated();
        let like = others.iter().take_while(|own| own.1 == repeated).count();
        entry.write(&mut out);
        out.number(like as u32, 0);
        rest = &others[like..];
    }
    out.to_bytes()
}

/// Splits an entry of the update stream into its bodies, and replicon's update. Either may be empty.
pub(crate) fn read(bytes: &[u8]) -> Decoded<(Vec<(ActorId, Entry)>, &[u8])> {
    let mut input = BitReader::new(bytes);
    if input.bits(8) != Ok(MARK.into()) {
        return Ok((Vec::new(), bytes));
    }
    let (count, order) = (input.number_to(0, ActorId::LIMIT)?, input.bits(4)?);
    let (mut ids, mut next) = (Vec::new(), 0);
    for _ in 0..count {
        let id = next + input.number_to(order, ActorId::LIMIT)?;
        next = Some(id + 1)
            .filter(|_| id < ActorId::LIMIT)
            .ok_or(Malformed)?;
        ids.push(ActorId(id));
    }
    let (mut entries, mut ids) = (Vec::new(), ids.into_iter());
    while let Some(id) = ids.next() {
        let entry = Entry::read(&mut input)?;
        let (like, repeated) = (input.number_to(0, ids.len() as u32)?, entry.repeated());
        entries.push((id, entry));
        entries.extend((ids.by_ref().take(like as usize)).map(|id| (id, repeated.clone())));
    }
    Ok((entries, &bytes[input.bytes_read()..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(index: u16, bytes: Option<Vec<u8>>) -> Entry {
        Entry {
            pieces: [Some(Slot { index, bytes }), None, None],
            ..Entry::default()
        }
    }

    #[test]
    fn bodies_are_read_back_and_leave_the_update_that_follows() {
        let changed = Entry {
            is_edited: true,
            since: Some(Tick::new(u32::MAX)),
            ..entry(SLOTS as u16 - 1, Some(vec![7; MAX_PIECE]))
        };
        let entries = vec![
            (ActorId(0), Entry::default()),
            (ActorId(3), entry(0, Some(vec![1, 2]))),
            (ActorId(4), entry(0, None)),
            (ActorId(ActorId::LIMIT - 1), changed),
        ];
        let bytes = [write(&entries), vec![9, 8]].concat();

        assert_eq!(read(&bytes), Ok((entries, &[9, 8][..])));
        assert_eq!(read(&[9, 8]), Ok((Vec::new(), &[9, 8][..])));
        assert_eq!(read(&bytes[..100]), Err(Malformed));
    }

    #[test]
    fn a_run_of_like_actors_takes_one_bit_each() {
        let entries = Vec::from_iter((0..4096).map(|id| (ActorId(id), entry(5, None))));
        assert!(write(&entries).len() < 4096 / 8 + 12);
    }
}
