//! A vector of byte strings that spends about four bytes on each.
//!
//! ```text
//! blocks: [ ends, bytes ][ ends, bytes ][ loose ] ...       16 records a block
//!                   |                       |
//!                   record record ...       one allocation each, if any is long
//! ```

use std::ops::Range;

use crate::allocation::{Buffer, allocation_size, total_len};

const BLOCK: usize = 16;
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

#[derive(Clone, Debug, Default)]
pub(super) struct Records {
    blocks: Vec<Block>,
    len: usize,
    block_memory: usize,
}

impl Records {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        allocation_size(self.blocks.capacity() * size_of::<Block>()) + self.block_memory
    }

    #[inline]
    pub fn get(&self, position: usize) -> &[u8] {
        self.blocks[position / BLOCK].get(position % BLOCK)
    }

    /// Makes the record at `position` the concatenation of `parts`.
    pub fn set(&mut self, position: usize, parts: &[&[u8]]) {
        let block = &mut self.blocks[position / BLOCK];
        self.block_memory -= block.memory();
        block.set(position % BLOCK, parts);
        self.block_memory += block.memory();
    }

    pub fn push(&mut self, parts: &[&[u8]]) {
        if self.len.is_multiple_of(BLOCK) {
            if self.blocks.len() == self.blocks.capacity() {
                self.blocks.reserve_exact(self.blocks.len() / 4 + 1);
            }
            self.blocks.push(Block::Packed { ends: [0; BLOCK], bytes: Buffer::default() });
        }
        self.len += 1;
        self.set(self.len - 1, parts);
    }

    /// Removes a record, and moves the last one into its place.
    pub fn swap_remove(&mut self, position: usize) {
        self.len -= 1;
        if position != self.len {
            let last = self.get(self.len).to_vec();
            self.set(position, &[&last]);
        }
        if !self.len.is_multiple_of(BLOCK) {
            return self.set(self.len, &[]);
        }
        self.block_memory -= self.blocks.pop().map_or(0, |block| block.memory());
        if self.blocks.len() < self.blocks.capacity() / 2 {
            self.blocks.shrink_to_fit();
        }
    }
}
