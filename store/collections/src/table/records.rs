//! A vector of byte strings that spends about four bytes on each.
//!
//! ```text
//! blocks: [ ends, bytes ][ ends, bytes ][ loose ] ...       16 records a block
//!                   |                       |
//!                   record record ...       one allocation each, if any is long
//! ```

use std::ops::Range;
use std::sync::Arc;

use crate::allocation::{Buffer, allocation_size, shared_size, total_len};

const BLOCK: usize = 16;
/// In blocks. With its counts of references, a segment fills a size class of 7 KB.
const SEGMENT: usize = 127;
/// Longer records get their own allocation, so that a write never moves more than 4 KB.
const MAX_PACKED: usize = 256;

/// Slots past the vector's end hold empty records.
#[derive(Clone, Debug)]
enum Block {
    Packed { ends: [u16; BLOCK], bytes: Buffer },
    Loose(Box<[Box<[u8]>; BLOCK]>),
}

#[inline]
fn span(ends: &[u16; BLOCK], slot: usize) -> Range<usize> {
    let start = if slot == 0 { 0 } else { ends[slot - 1] };
    start.into()..ends[slot].into()
}

impl Block {
    #[inline]
    fn get(&self, slot: usize) -> &[u8] {
        match self {
            Block::Packed { ends, bytes } => &bytes[span(ends, slot)],
            Block::Loose(records) => &records[slot],
        }
    }

    fn set(&mut self, slot: usize, parts: &[&[u8]]) {
        let len = total_len(parts);
        match self {
            Block::Packed { ends, bytes } if len <= MAX_PACKED => {
                let old = span(ends, slot);
                let old_len = old.len() as u16;
                bytes.splice(old, parts);
                ends[slot..].iter_mut().for_each(|end| *end = *end - old_len + len as u16);
            }
            Block::Packed { .. } => {
                *self = Block::Loose(Box::new(std::array::from_fn(|slot| self.get(slot).into())));
                self.set(slot, parts);
            }
            Block::Loose(records) => records[slot] = parts.concat().into(),
        }
    }

    fn memory(&self) -> usize {
        match self {
            Block::Packed { bytes, .. } => bytes.memory(),
            Block::Loose(records) => {
                let contents: usize = records.iter().map(|record| allocation_size(record.len())).sum();
                allocation_size(size_of_val(&**records)) + contents
            }
        }
    }
}

type Segment = [Block; SEGMENT];

#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    /// The first blocks of a large vector. Its copies share them.
    segments: Vec<Arc<Segment>>,
    /// The others: up to two segments' worth, so that no length makes each write move blocks.
    tail: Vec<Block>,
    len: usize,
    block_memory: usize,
}

impl Records {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        let segments = allocation_size(self.segments.capacity() * size_of::<Arc<Segment>>())
            + self.segments.len() * shared_size::<Segment>();
        segments + allocation_size(self.tail.capacity() * size_of::<Block>()) + self.block_memory
    }

    pub fn sample_block(&self) -> &[u8] {
        match self.tail.get(self.tail.len().saturating_sub(1) / 2) {
            Some(Block::Packed { bytes, .. }) => bytes,
            Some(Block::Loose(records)) => &records[0],
            None => &[],
        }
    }

    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        let index = position / BLOCK;
        let block = match index.checked_sub(self.segments.len() * SEGMENT) {
            Some(index) => &self.tail[index],
            None => &self.segments[index / SEGMENT][index % SEGMENT],
        };
        block.get(position % BLOCK)
    }

    /// Makes the record at `position` the concatenation of `parts`.
    pub fn set(&mut self, position: usize, parts: &[&[u8]]) {
        let index = position / BLOCK;
        let block = match index.checked_sub(self.segments.len() * SEGMENT) {
            Some(index) => &mut self.tail[index],
            None => &mut Arc::make_mut(&mut self.segments[index / SEGMENT])[index % SEGMENT],
        };
        self.block_memory -= block.memory();
        block.set(position % BLOCK, parts);
        self.block_memory += block.memory();
    }

    pub fn push(&mut self, parts: &[&[u8]]) {
        if self.len.is_multiple_of(BLOCK) {
            if self.tail.len() == 2 * SEGMENT {
                let mut first = self.tail.drain(..SEGMENT);
                self.segments
                    .push(Arc::new(std::array::from_fn(|_| first.next().expect("a segment's worth"))));
            }
            if self.tail.len() == self.tail.capacity() {
                self.tail.reserve_exact((self.tail.len() / 4 + 1).min(2 * SEGMENT - self.tail.len()));
            }
            self.tail.push(Block::Packed { ends: [0; BLOCK], bytes: Buffer::default() });
        }
        self.len += 1;
        self.set(self.len - 1, parts);
    }

    /// Removes a record, and moves the last one into its place.
    pub fn swap_remove(&mut self, position: usize) {
        if position != self.len - 1 {
            let last = self.get(self.len - 1).to_vec();
            self.set(position, &[&last]);
        }
        self.truncate(self.len - 1);
    }

    /// Keeps the first `len` records.
    pub fn truncate(&mut self, len: usize) {
        (len..self.len.min(len.next_multiple_of(BLOCK))).for_each(|position| self.set(position, &[]));
        for _ in len.div_ceil(BLOCK)..self.len.div_ceil(BLOCK) {
            if self.tail.is_empty() {
                self.tail = self.segments.pop().map(Arc::unwrap_or_clone).map(Vec::from).unwrap_or_default();
                if self.segments.len() <= self.segments.capacity() / 4 {
                    self.segments.shrink_to_fit();
                }
            }
            self.block_memory -= self.tail.pop().map_or(0, |block| block.memory());
        }
        self.len = len;
        if self.tail.len() < self.tail.capacity() / 2 {
            self.tail.shrink_to_fit();
        }
    }
}
