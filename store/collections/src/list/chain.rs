//! The large form of a list: a ring buffer of chunks, none of them empty.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::chunk::{Chunk, MAX_BYTES};
use crate::allocation::{allocation_size, shared_size};

#[derive(Clone, Debug)]
struct Link {
    /// The chunk's, kept here for a walk to an index.
    len: usize,
    /// Copies of the list share it.
    chunk: Arc<Chunk>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Chain {
    chunks: VecDeque<Link>,
    len: usize,
    chunk_memory: usize,
}

impl Chain {
    pub fn of(chunk: Chunk) -> Chain {
        let mut chain = Chain::default();
        chain.add_chunk(0, chunk);
        chain
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn memory(&self) -> usize {
        let ring = allocation_size(self.chunks.capacity() * size_of::<Link>());
        allocation_size(size_of::<Chain>())
            + ring
            + self.chunks.len() * shared_size::<Chunk>()
            + self.chunk_memory
    }

    /// Gives up the elements if they fill half a chunk at most. The margin keeps a list at the threshold
    /// from changing form with every push and pop.
    pub fn take_if_small(&mut self) -> Option<Chunk> {
        let is_small =
            self.chunks.len() <= 1 && self.chunks.iter().all(|link| link.chunk.size() <= MAX_BYTES / 2);
        let unshare = |link: Link| Arc::unwrap_or_clone(link.chunk);
        is_small.then(|| std::mem::take(self).chunks.pop_front().map(unshare).unwrap_or_default())
    }

    /// The chunk that holds `index`, and the index within it. The list's end belongs to the last chunk.
    fn locate(&self, index: usize) -> (usize, usize) {
        let (mut at, mut start) = (0, 0);
        if index < self.len / 2 {
            while start + self.chunks[at].len <= index {
                start += self.chunks[at].len;
                at += 1;
            }
        } else {
            (at, start) = (self.chunks.len(), self.len);
            while start > index || at == self.chunks.len() {
                at -= 1;
                start -= self.chunks[at].len;
            }
        }
        (at, index - start)
    }

    /// The elements at `indexes`, which must not be empty.
    pub fn range(&self, indexes: Range<usize>) -> impl DoubleEndedIterator<Item = &[u8]> {
        let ((first, start), (last, end)) = (self.locate(indexes.start), self.locate(indexes.end - 1));
        (first..last + 1).flat_map(move |at| {
            let chunk = &self.chunks[at].chunk;
            chunk.range(if at == first { start } else { 0 }..if at == last { end + 1 } else { chunk.len() })
        })
    }

    pub fn insert(&mut self, index: usize, element: &[u8]) {
        if self.chunks.is_empty() {
            return self.add_chunk(0, Chunk::of(element));
        }
        let (at, within) = self.locate(index);
        if self.chunks[at].chunk.has_room_for(element) {
            self.edit(at, |chunk| chunk.insert(within, element));
        } else if within == 0 {
            self.add_chunk(at, Chunk::of(element));
            self.merge(at.saturating_sub(1)..at);
        } else {
            let rest = self.edit(at, |chunk| chunk.split_off(within));
            self.add_chunk(at + 1, rest);
            self.add_chunk(at + 1, Chunk::of(element));
            self.merge(at.saturating_sub(1)..at + 3);
        }
    }

    /// Removes the elements at `indexes`, which must not be empty.
    pub fn remove(&mut self, indexes: Range<usize>) {
        let (first, mut start) = self.locate(indexes.start);
        let (mut at, mut left) = (first, indexes.len());
        while left > 0 {
            let count = left.min(self.chunks[at].len - start);
            if count == self.chunks[at].len {
                self.take_chunk(at);
            } else {
                self.edit(at, |chunk| chunk.remove(start..start + count));
                at += 1;
            }
            (start, left) = (0, left - count);
        }
        self.merge(first.saturating_sub(1)..first + 2);
        if self.chunks.len() < self.chunks.capacity() / 4 {
            self.chunks.shrink_to(self.chunks.len() * 2);
        }
    }

    /// Joins each of these chunks with its successor, where the two leave room to spare.
    fn merge(&mut self, chunks: Range<usize>) {
        for at in chunks.rev() {
            let Some(next) = self.chunks.get(at + 1) else { continue };
            if self.chunks[at].chunk.size() + next.chunk.size() <= MAX_BYTES * 3 / 4 {
                let next = self.take_chunk(at + 1);
                self.edit(at, |chunk| chunk.append(&next));
            }
        }
    }

    fn edit<T>(&mut self, at: usize, change: impl FnOnce(&mut Chunk) -> T) -> T {
        let link = &mut self.chunks[at];
        let chunk = Arc::make_mut(&mut link.chunk);
        self.len -= chunk.len();
        self.chunk_memory -= chunk.memory();
        let result = change(chunk);
        link.len = chunk.len();
        self.len += chunk.len();
        self.chunk_memory += chunk.memory();
        result
    }

    fn add_chunk(&mut self, at: usize, chunk: Chunk) {
        if chunk.len() > 0 {
            self.len += chunk.len();
            self.chunk_memory += chunk.memory();
            self.chunks.insert(at, Link { len: chunk.len(), chunk: Arc::new(chunk) });
        }
    }

    fn take_chunk(&mut self, at: usize) -> Arc<Chunk> {
        let chunk = self.chunks.remove(at).expect("a chunk within the chain").chunk;
        self.len -= chunk.len();
        self.chunk_memory -= chunk.memory();
        chunk
    }
}
