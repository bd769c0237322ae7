//! A run of list elements in one buffer, readable from both ends.
//!
//! ```text
//! | 3 | one | 3 |      | 255 | length: u32 | a long one | length: u32 | 255 |
//! ```

use std::ops::Range;

use crate::allocation::Buffer;

/// Redis's `list-max-listpack-size` of -2. Only a chunk of one element is ever larger.
pub(super) const MAX_BYTES: usize = 8192;
const LONG: u8 = u8::MAX;

/// The bytes that an element of `len` bytes takes in a chunk.
fn framed(len: usize) -> usize {
    len + if len < LONG.into() { 2 } else { 10 }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Chunk {
    bytes: Buffer,
    len: u16,
}

impl Chunk {
    pub fn of(element: &[u8]) -> Chunk {
        let mut chunk = Chunk::default();
        chunk.insert(0, element);
        chunk
    }

    pub fn len(&self) -> usize {
        self.len.into()
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.memory()
    }

    pub fn sample_block(&self) -> &[u8] {
        &self.bytes
    }

    pub fn has_room_for(&self, element: &[u8]) -> bool {
        self.size() + framed(element.len()) <= MAX_BYTES
    }

    /// Where the element at `index` starts, counted from the nearer end.
    fn offset(&self, index: usize) -> usize {
        let mut elements = Elements(&self.bytes);
        if index <= self.len() / 2 {
            elements.by_ref().take(index).for_each(drop);
            self.size() - elements.0.len()
        } else {
            elements.by_ref().rev().take(self.len() - index).for_each(drop);
            elements.0.len()
        }
    }

    fn span(&self, indexes: Range<usize>) -> Range<usize> {
        self.offset(indexes.start)..self.offset(indexes.end)
    }

    pub fn range(&self, indexes: Range<usize>) -> Elements<'_> {
        Elements(&self.bytes[self.span(indexes)])
    }

    pub fn insert(&mut self, index: usize, element: &[u8]) {
        let at = self.offset(index);
        if element.len() < LONG.into() {
            let len = [element.len() as u8];
            self.bytes.splice(at..at, &[&len, element, &len]);
        } else {
            let len = (element.len() as u32).to_le_bytes();
            self.bytes.splice(at..at, &[&[LONG], &len, element, &len, &[LONG]]);
        }
        self.len += 1;
    }

    pub fn remove(&mut self, indexes: Range<usize>) {
        self.bytes.splice(self.span(indexes.clone()), &[]);
        self.len -= indexes.len() as u16;
    }

    /// Takes the elements from `index` on.
    pub fn split_off(&mut self, index: usize) -> Chunk {
        let mut rest = Chunk { bytes: Buffer::default(), len: self.len - index as u16 };
        rest.bytes.splice(0..0, &[&self.bytes[self.offset(index)..]]);
        self.remove(index..self.len());
        rest
    }

    pub fn append(&mut self, other: &Chunk) {
        self.bytes.splice(self.size()..self.size(), &[&other.bytes]);
        self.len += other.len;
    }
}

#[derive(Default)]
pub(super) struct Elements<'a>(&'a [u8]);

impl<'a> Iterator for Elements<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (frame, len) = match *self.0 {
            [] => return None,
            [LONG, a, b, c, d, ..] => (5, u32::from_le_bytes([a, b, c, d]) as usize),
            [len, ..] => (1, len.into()),
        };
        let element = &self.0[frame..frame + len];
        self.0 = &self.0[len + 2 * frame..];
        Some(element)
    }
}

impl<'a> DoubleEndedIterator for Elements<'a> {
    #[inline]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let (frame, len) = match *self.0 {
            [] => return None,
            [.., a, b, c, d, LONG] => (5, u32::from_le_bytes([a, b, c, d]) as usize),
            [.., len] => (1, len.into()),
        };
        let (rest, last) = self.0.split_at(self.0.len() - len - 2 * frame);
        self.0 = rest;
        Some(&last[frame..frame + len])
    }
}
