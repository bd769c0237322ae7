//! A run of a stream's entries in one buffer.
//!
//! ```text
//! starts: | 0 | 19 | 31 |     where each entry that is not deleted begins
//! bytes:  | ms | sequence | pairs | name | value | name | value |     the first entry
//!         | ms | sequence |   0   | value | value |                   one with the same names
//! ```
//!
//! Numbers take seven bits a byte, ids count from the block's first, and a string follows its length.
//! A deleted entry's bytes stay until the block goes.

use std::ops::Range;

use super::StreamId;
use crate::allocation::Buffer;

/// A start has two bytes.
const MAX_BYTES: usize = u16::MAX as usize;
/// In place of the count of pairs.
const SAME_NAMES: u64 = 0;

/// When a block is full; 0 sets no limit. Only a block of one entry is ever larger.
#[derive(Clone, Copy, Debug)]
pub struct BlockSize {
    pub entries: u64,
    pub bytes: u64,
}

impl Default for BlockSize {
    fn default() -> BlockSize {
        BlockSize { entries: 100, bytes: 4096 }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Block {
    bytes: Buffer,
    starts: Buffer,
    /// The id of the last entry that was written, deleted or not.
    pub last: StreamId,
    written: u16,
}

#[derive(Clone, Copy)]
struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    fn number(&mut self) -> u64 {
        let (mut number, mut shift) = (0, 0);
        loop {
            let byte = *self.0.split_off_first().expect("a whole entry");
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return number;
            }
            shift += 7;
        }
    }

    #[inline]
    fn string(&mut self) -> &'a [u8] {
        let len = self.number() as usize;
        self.0.split_off(..len).expect("a whole entry")
    }

    #[inline]
    fn id(&mut self, base: StreamId) -> StreamId {
        let (ms, sequence) = (self.number(), self.number());
        StreamId { ms: base.ms + ms, sequence: if ms == 0 { base.sequence + sequence } else { sequence } }
    }
}

#[inline]
fn push_number(bytes: &mut Buffer, mut number: u64) {
    while number >= 0x80 {
        bytes.append(&[number as u8 | 0x80]);
        number >>= 7;
    }
    bytes.append(&[number as u8]);
}

/// An entry's names and values.
#[derive(Clone)]
pub struct StreamFields<'a> {
    own: Cursor<'a>,
    /// The pairs of the block's first entry, if the names are theirs.
    shared: Option<Cursor<'a>>,
    left: usize,
}

impl<'a> Iterator for StreamFields<'a> {
    type Item = [&'a [u8]; 2];

    #[inline]
    fn next(&mut self) -> Option<[&'a [u8]; 2]> {
        self.left = self.left.checked_sub(1)?;
        let name = match &mut self.shared {
            Some(pairs) => (pairs.string(), pairs.string()).0,
            None => self.own.string(),
        };
        Some([name, self.own.string()])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.left, Some(self.left))
    }
}

impl ExactSizeIterator for StreamFields<'_> {}

#[derive(Clone)]
pub struct StreamEntry<'a> {
    pub id: StreamId,
    pub fields: StreamFields<'a>,
}

impl Block {
    /// A block whose base is `id`.
    pub fn of(id: StreamId, pairs: &[[&[u8]; 2]]) -> Block {
        let mut block = Block { bytes: Buffer::default(), starts: Buffer::default(), last: id, written: 0 };
        block.write(id, id, pairs, false);
        block
    }

    pub fn len(&self) -> usize {
        self.starts.len() / 2
    }

    pub fn memory(&self) -> usize {
        self.bytes.memory() + self.starts.memory()
    }

    /// Adds an entry if there is room, and says whether there was.
    pub fn push(&mut self, size: BlockSize, base: StreamId, id: StreamId, pairs: &[[&[u8]; 2]]) -> bool {
        let max_bytes = if size.bytes == 0 { MAX_BYTES } else { size.bytes.min(MAX_BYTES as u64) as usize };
        if (1..=self.written.into()).contains(&size.entries) || self.bytes.len() >= max_bytes {
            return false;
        }
        let first = self.first_fields();
        let same_names = first.len() == pairs.len() && first.zip(pairs).all(|(old, new)| old[0] == new[0]);
        let strings = pairs.iter().flat_map(|pair| &pair[usize::from(same_names)..]);
        let fits = self.bytes.len() + strings.map(|string| 1 + string.len()).sum::<usize>() < max_bytes;
        if fits {
            self.write(base, id, pairs, same_names);
        }
        fits
    }

    fn write(&mut self, base: StreamId, id: StreamId, pairs: &[[&[u8]; 2]], same_names: bool) {
        self.starts.append(&(self.bytes.len() as u16).to_ne_bytes());
        let sequence = if id.ms == base.ms { id.sequence - base.sequence } else { id.sequence };
        for number in [id.ms - base.ms, sequence, if same_names { SAME_NAMES } else { pairs.len() as u64 }] {
            push_number(&mut self.bytes, number);
        }
        for string in pairs.iter().flat_map(|pair| &pair[usize::from(same_names)..]) {
            push_number(&mut self.bytes, string.len() as u64);
            self.bytes.append(string);
        }
        (self.last, self.written) = (id, self.written + 1);
    }

    #[inline]
    fn first_fields(&self) -> StreamFields<'_> {
        // Its id is two zeros.
        let mut own = Cursor(&self.bytes[2..]);
        StreamFields { left: own.number() as usize, own, shared: None }
    }

    #[inline]
    fn starts(&self) -> &[[u8; 2]] {
        self.starts.as_chunks().0
    }

    #[inline]
    fn cursor(&self, start: [u8; 2]) -> Cursor<'_> {
        Cursor(&self.bytes[u16::from_ne_bytes(start).into()..])
    }

    #[inline]
    pub fn id(&self, base: StreamId, index: usize) -> StreamId {
        self.cursor(self.starts()[index]).id(base)
    }

    #[inline]
    pub fn entry(&self, base: StreamId, index: usize) -> StreamEntry<'_> {
        let mut own = self.cursor(self.starts()[index]);
        let id = own.id(base);
        let fields = match own.number() {
            SAME_NAMES => {
                let first = self.first_fields();
                StreamFields { own, shared: Some(first.own), left: first.left }
            }
            pairs => StreamFields { own, shared: None, left: pairs as usize },
        };
        StreamEntry { id, fields }
    }

    /// How many entries have an id below `id`.
    #[inline]
    pub fn count_below(&self, base: StreamId, id: StreamId) -> usize {
        match id {
            _ if id <= base => 0,
            _ if id > self.last => self.len(),
            _ => self.starts().partition_point(|start| self.cursor(*start).id(base) < id),
        }
    }

    pub fn remove(&mut self, indexes: Range<usize>) {
        self.starts.splice(2 * indexes.start..2 * indexes.end, &[]);
    }
}
