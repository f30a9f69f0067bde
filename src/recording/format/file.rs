//! The container: a preamble, and then compressed blocks with checksums. See `docs/file-format.md`.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::time::Duration;

use flate2::{Compression, read::DeflateDecoder, write::DeflateEncoder};

use super::segment::{MAX_STEPS, Segment};
use crate::recording::error::RecordingError::{self, Damaged};
use crate::recording::error::Result;

const MAGIC: [u8; 8] = *b"\x89ACTORS\n";
pub(crate) const VERSION: u32 = 2;
const PREAMBLE: u64 = 12;
const HEADER: usize = 21;
/// The most bytes in a block, before and after compression.
const MAX_BLOCK: u32 = 32 << 20;
const TOO_LARGE: RecordingError = RecordingError::TooLarge("32 MiB in a block");
/// The most segments in a file, and the highest step number. A million one-second segments are about twelve days.
const MAX_BLOCKS: usize = 1 << 20;
const MAX_STEP: u32 = 1 << 28;
/// The most segments between two keyframes.
pub(crate) const MAX_RUN: usize = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// Begins a recording, and holds the length of its steps.
    Start = 1,
    Segment,
    /// The whole state at the end of the segment before it.
    Keyframe,
    Mark,
    /// The only block of a saved world.
    Saved,
    /// Ends a recording that was not cut short.
    End,
}

const KINDS: [Kind; 6] = [
    Kind::Start,
    Kind::Segment,
    Kind::Keyframe,
    Kind::Mark,
    Kind::Saved,
    Kind::End,
];

pub(crate) fn write_preamble(out: &mut dyn Write) -> Result<()> {
    Ok(out.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?)
}

/// Writes a block about the steps from `first` to `last`.
pub(crate) fn write_block(
    out: &mut dyn Write,
    kind: Kind,
    [first, last]: [u32; 2],
    bytes: &[u8],
) -> Result<()> {
    if last > MAX_STEP {
        return Err(RecordingError::TooLarge("268 million steps"));
    }
    let mut packer = DeflateEncoder::new(Vec::new(), Compression::default());
    packer.write_all(bytes)?;
    let packed = packer.finish()?;
    if bytes.len().max(packed.len()) > MAX_BLOCK as usize {
        return Err(TOO_LARGE);
    }
    let mut block = vec![kind as u8];
    let fields = [first, last, packed.len() as u32, crc32fast::hash(&packed)];
    block.extend(fields.into_iter().flat_map(u32::to_le_bytes));
    block.extend(crc32fast::hash(&block).to_le_bytes());
    block.extend(packed);
    Ok(out.write_all(&block)?)
}

/// Up to `count` bytes. Fewer means that the file has ended.
fn read_up_to(input: &mut dyn Read, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    input.take(count).read_to_end(&mut bytes).map(|_| bytes)
}

pub(crate) fn read_preamble(input: &mut dyn Read) -> Result<()> {
    let bytes = read_up_to(input, PREAMBLE)?;
    let (magic, version) = bytes.split_at(bytes.len().min(MAGIC.len()));
    let written = magic.len() - magic.iter().rev().take_while(|&&byte| byte == 0).count();
    match version.try_into().map(u32::from_le_bytes) {
        Err(_) | Ok(0) if MAGIC.starts_with(&magic[..written]) => Err(RecordingError::CutShort),
        Ok(1..=VERSION) if magic == MAGIC => Ok(()),
        Ok(newer) if magic == MAGIC => Err(RecordingError::Newer(newer)),
        _ => Err(RecordingError::Foreign),
    }
}

const MISMATCH: &str = "a block does not match its checksum";

/// Classifies a checksum mismatch in `bytes`. Zeros from some byte to the end of the file mean a crash, and give
/// `Ok(None)`. Anything else is damage.
fn mismatch(input: &mut dyn Read, bytes: &[u8], damage: &'static str) -> Result<Option<Block>> {
    let mut is_cut = bytes.ends_with(&[0]);
    while is_cut && let rest @ [_, ..] = &read_up_to(input, 1 << 16)?[..] {
        is_cut = rest.iter().all(|&byte| byte == 0);
    }
    if is_cut {
        Ok(None)
    } else {
        Err(Damaged(damage))
    }
}

/// A block whose checksums are right.
pub(crate) struct Block {
    pub kind: Kind,
    pub first: u32,
    pub last: u32,
    packed: Vec<u8>,
}

impl Block {
    /// `None` where the file ends or was cut short.
    pub fn read(input: &mut dyn Read) -> Result<Option<Self>> {
        let header = read_up_to(input, HEADER as u64)?;
        if header.len() < HEADER {
            return Ok(None);
        }
        let (fields, _) = header[1..].as_chunks();
        let [first, last, length, checksum, own] =
            std::array::from_fn(|index| u32::from_le_bytes(fields[index]));
        if own != crc32fast::hash(&header[..HEADER - 4]) {
            return mismatch(
                input,
                &header,
                "a block's header does not match its checksum",
            );
        }
        let kind = KINDS.into_iter().find(|&kind| kind as u8 == header[0]);
        let is_in_range = first <= last && last - first < MAX_STEPS && last <= MAX_STEP;
        let kind = kind
            .filter(|_| is_in_range)
            .ok_or(Damaged("a block's header is out of range"))?;
        if length > MAX_BLOCK {
            return Err(TOO_LARGE);
        }
        let packed = read_up_to(input, length.into())?;
        if packed.len() < length as usize {
            return Ok(None);
        }
        match checksum == crc32fast::hash(&packed) {
            true => Ok(Some(Self {
                kind,
                first,
                last,
                packed,
            })),
            // An intact `End` block ends with a zero byte, so it counts as cut short only if its contents are all
            // zeros.
            false if kind == Kind::End && packed.iter().any(|&byte| byte != 0) => {
                Err(Damaged(MISMATCH))
            }
            false => mismatch(input, &packed, MISMATCH),
        }
    }

    /// Decompresses the block's contents, which may be up to `most` bytes.
    fn unpack(&self, most: u32) -> Result<Vec<u8>> {
        let bytes = read_up_to(
            &mut DeflateDecoder::new(&self.packed[..]),
            u64::from(most) + 1,
        )
        .map_err(|_| Damaged("a block cannot be decompressed"))?;
        match bytes.len() > most as usize {
            true if most == MAX_BLOCK => Err(TOO_LARGE),
            true => Err(Damaged("a block is too long for its kind")),
            false => Ok(bytes),
        }
    }

    pub fn segment(&self) -> Result<Segment> {
        Segment::read(self.first, self.last, &self.unpack(MAX_BLOCK)?)
    }
}

/// The most marks in a recording, and the most bytes in the name of one.
pub(crate) const MAX_MARKS: usize = 4096;
pub(crate) const MAX_MARK: usize = 256;

pub(crate) trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

/// Where a block is, and the last step that it covers.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Entry {
    offset: u64,
    pub last: u32,
}

/// A recording's table of contents.
#[derive(Debug, Default)]
pub(crate) struct Index {
    pub step: Duration,
    /// Never empty.
    pub segments: Vec<Entry>,
    /// The keyframes, each with the number of segments before it.
    pub keyframes: Vec<(Entry, usize)>,
    pub marks: Vec<(u32, String)>,
    pub is_complete: bool,
}

impl Index {
    /// Reads the whole file once, so that damage anywhere is found before it plays.
    pub fn read(input: &mut dyn Source) -> Result<Self> {
        read_preamble(input)?;
        let start = Block::read(input)?.ok_or(RecordingError::CutShort)?;
        let nanos = match start.kind {
            Kind::Start => start.unpack(8)?.try_into().map_or(0, u64::from_le_bytes),
            Kind::Saved => {
                return Err(RecordingError::OtherKind(
                    "saved world. Open it as a `SavedWorld`",
                ));
            }
            _ => 0,
        };
        if !(100_000..=10_000_000_000).contains(&nanos) {
            return Err(Damaged("it does not begin with the length of a step"));
        }
        let mut index = Self {
            step: Duration::from_nanos(nanos),
            ..Self::default()
        };
        let mut offset = input.stream_position()?;
        while !index.is_complete
            && let Some(block) = Block::read(input)?
        {
            index.add(&block, offset)?;
            offset += (HEADER + block.packed.len()) as u64;
        }
        if index.segments.is_empty() {
            Err(RecordingError::CutShort)
        } else {
            Ok(index)
        }
    }

    fn add(&mut self, block: &Block, offset: u64) -> Result<()> {
        let (entry, reached) = (
            Entry {
                offset,
                last: block.last,
            },
            self.segments.last().map(|entry| entry.last),
        );
        let run = self.segments.len() - self.keyframes.last().map_or(0, |&(_, before)| before);
        match block.kind {
            Kind::Segment if self.segments.len() == MAX_BLOCKS => {
                return Err(RecordingError::TooLarge("a million segments"));
            }
            Kind::Segment if block.first == reached.map_or(0, |last| last + 1) && run < MAX_RUN => {
                self.segments.push(entry)
            }
            Kind::Keyframe if run > 0 && [Some(block.first), Some(block.last)] == [reached; 2] => {
                self.keyframes.push((entry, self.segments.len()))
            }
            Kind::Mark if self.marks.len() < MAX_MARKS => {
                let name = block.unpack(MAX_MARK as u32)?;
                self.marks
                    .push((block.first, String::from_utf8_lossy(&name).into()));
            }
            Kind::End => self.is_complete = true,
            _ => return Err(Damaged("a block is out of place")),
        }
        Ok(())
    }

    pub fn last_step(&self) -> u32 {
        self.segments.last().map_or(0, |entry| entry.last)
    }
}

impl Entry {
    pub fn read(self, input: &mut dyn Source) -> Result<Segment> {
        input.seek(SeekFrom::Start(self.offset))?;
        let block = Block::read(input)?.filter(|block| block.last == self.last);
        block
            .ok_or(Damaged("it has changed since it was opened"))?
            .segment()
    }
}
