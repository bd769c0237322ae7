//! A stream's entries in the order of their ids, and what is remembered of those that are gone.

use super::block::{Block, BlockSize};
use super::{StreamEntry, StreamId};
use crate::sorted_map::SortedMap;

/// What a stream remembers beyond its entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    /// Every new entry's id must be above this.
    pub last_id: StreamId,
    /// The highest id that was deleted by name. Trimming does not count.
    pub max_deleted_id: StreamId,
    /// How many entries there have ever been.
    pub entries_added: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Log {
    /// By the id of the first entry that each was given. None is empty.
    pub(super) blocks: SortedMap<StreamId, Block>,
    len: usize,
    block_memory: usize,
    pub(super) history: History,
}

impl Log {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(super) fn memory(&self) -> usize {
        self.blocks.memory() + self.block_memory
    }

    pub fn history(&self) -> History {
        self.history
    }

    /// The id of the oldest entry.
    pub fn oldest(&self) -> Option<StreamId> {
        self.blocks.first().map(|(base, block)| block.id(*base, 0))
    }

    /// The id of the newest entry.
    pub fn newest(&self) -> Option<StreamId> {
        self.blocks.last().map(|(base, block)| block.id(*base, block.len() - 1))
    }

    pub fn get(&self, id: StreamId) -> Option<StreamEntry<'_>> {
        self.find(id).map(|(base, block, index)| block.entry(base, index))
    }

    /// The entry's block with its base, and its index there.
    pub(super) fn find(&self, id: StreamId) -> Option<(StreamId, &Block, usize)> {
        let (base, block) = self.blocks.after(|(_, block)| block.last < id).next()?;
        let index = block.count_below(*base, id);
        (index < block.len() && block.id(*base, index) == id).then_some((*base, block, index))
    }

    /// The entries from `start` up.
    pub fn ascending(&self, start: StreamId) -> impl Iterator<Item = StreamEntry<'_>> {
        self.blocks.after(move |(_, block)| block.last < start).flat_map(move |(base, block)| {
            (block.count_below(*base, start)..block.len()).map(|index| block.entry(*base, index))
        })
    }

    /// The entries from `end` down.
    pub fn descending(&self, end: StreamId) -> impl Iterator<Item = StreamEntry<'_>> {
        self.blocks.before(move |(base, _)| *base <= end).flat_map(move |(base, block)| {
            let count = end.next().map_or(block.len(), |next| block.count_below(*base, next));
            (0..count).rev().map(|index| block.entry(*base, index))
        })
    }

    /// How many runs of entries there are.
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The runs of entries from the one at `index` on.
    pub fn blocks_at(
        &self,
        index: usize,
    ) -> impl Iterator<Item = impl ExactSizeIterator<Item = StreamEntry<'_>>> {
        self.blocks
            .iter_at(index)
            .map(|(base, block)| (0..block.len()).map(|index| block.entry(*base, index)))
    }

    pub(super) fn push(&mut self, size: BlockSize, id: StreamId, pairs: &[[&[u8]; 2]]) {
        let grown = self.blocks.last_mut().and_then(|(base, block)| {
            let before = block.memory();
            // `XSETID` can go back below entries that were deleted.
            (id > block.last && block.push(size, *base, id, pairs)).then(|| block.memory() - before)
        });
        self.block_memory += grown.unwrap_or_else(|| {
            self.forget_deleted_tail();
            let block = Block::of(id, pairs);
            let memory = block.memory();
            self.blocks.insert(id, block);
            memory
        });
        self.len += 1;
        self.history.last_id = id;
        self.history.entries_added = self.history.entries_added.saturating_add(1);
    }

    /// Keeps the last block's end below the next block's start.
    fn forget_deleted_tail(&mut self) {
        if let Some((_, block)) = self.blocks.last_mut() {
            block.last = block.last.min(self.history.last_id);
        }
    }

    /// Lets `remove` take entries out of the block at `base`, and returns how many it took.
    pub(super) fn remove_in(&mut self, base: StreamId, remove: impl FnOnce(&mut Block)) -> usize {
        let (_, block) = self.blocks.get_mut(&base).expect("a block's base");
        let before = block.len();
        self.block_memory -= block.memory();
        remove(block);
        let removed = before - block.len();
        if removed == before {
            self.blocks.remove(&base);
        } else {
            self.block_memory += block.memory();
        }
        self.len -= removed;
        removed
    }

    /// Whether an entry at or after `id` may have been deleted.
    pub(super) fn has_gap_from(&self, id: StreamId) -> bool {
        let deleted = self.history.max_deleted_id;
        !self.is_empty() && deleted != StreamId::MIN && deleted >= id
    }

    /// How many entries were ever added up to `id`, if deletions leave that knowable.
    pub fn added_up_to(&self, id: StreamId) -> Option<u64> {
        let History { last_id, max_deleted_id, entries_added } = self.history;
        let Some(oldest) = self.oldest().filter(|_| entries_added > 0) else {
            return (entries_added == 0 || id <= last_id).then_some(entries_added);
        };
        if id != StreamId::MIN && id < max_deleted_id {
            return None;
        }
        let trimmed = entries_added.saturating_sub(self.len as u64);
        match id {
            _ if id == last_id => Some(entries_added),
            _ if id <= oldest && max_deleted_id < oldest => Some(trimmed + u64::from(id == oldest)),
            _ => None,
        }
    }
}
