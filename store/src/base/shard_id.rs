//! Naming shards, one at a time and in sets.

use std::sync::atomic::{AtomicU64, Ordering::*};

use super::{KeyHash, SHARD_BITS};

/// Per database. So many that resizing or sweeping one is a small step, and threads rarely meet.
pub(crate) const SHARDS: usize = 1 << SHARD_BITS;

/// A shard of a database. Shards are locked in this order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShardId(u32);

impl ShardId {
    #[inline(always)]
    pub fn new(db: usize, index: usize) -> ShardId {
        ShardId((db * SHARDS + index) as u32)
    }

    #[inline(always)]
    pub fn of(db: usize, hash: KeyHash) -> ShardId {
        ShardId::new(db, hash.shard())
    }

    #[inline(always)]
    pub fn db(self) -> usize {
        self.number() / SHARDS
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.number() % SHARDS
    }

    #[inline(always)]
    pub fn number(self) -> usize {
        self.0 as usize
    }
}

/// A bit per shard, so that walks skip the shards that have nothing for them.
/// A bit changes only under its shard's lock, and may stay set after its reason is gone.
#[derive(Default)]
pub(crate) struct ShardBitmap([AtomicU64; SHARDS / 64]);

impl ShardBitmap {
    #[inline]
    pub fn set(&self, index: usize, marked: bool) {
        let (word, bit) = (&self.0[index / 64], 1 << (index % 64));
        if (word.load(Relaxed) & bit != 0) != marked {
            word.fetch_xor(bit, Relaxed);
        }
    }

    pub fn count(&self) -> u32 {
        self.0.iter().map(|word| word.load(Relaxed).count_ones()).sum()
    }

    /// The first marked shard at or after `from`.
    pub fn next(&self, from: usize) -> Option<usize> {
        (from / 64..self.0.len()).find_map(|word| {
            let skipped = from.saturating_sub(word * 64);
            let bits = self.0[word].load(Relaxed) >> skipped << skipped;
            (bits != 0).then(|| word * 64 + bits.trailing_zeros() as usize)
        })
    }

    /// Each marked shard once, starting at `from` and wrapping around.
    pub fn round(&self, from: usize) -> impl Iterator<Item = usize> {
        let starting_at = |start| std::iter::successors(self.next(start), |index| self.next(index + 1));
        starting_at(from).chain(starting_at(0).take_while(move |index| *index < from))
    }
}
